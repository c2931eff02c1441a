#include "data/survey.h"

#include <math.h>

#include "core/threads.h"
#include "data/dataset.h"

/* Enough that a job's scratch is reused, and that threads seldom wait for the same block. */
enum { SAMPLES_PER_JOB = 64 };

typedef struct survey_scratch {
    dpt_dataset_scratch reading;
    dpt_buffer values[DPT_MAX_FIELDS];
} survey_scratch;

static int32_t hot_position(const dpt_field *field, const float *row) {
    if (field->shape.rank != 1) {
        return -1;
    }
    int32_t hot = -1;
    for (int32_t position = 0; position < field->shape.dims[0]; position++) {
        if (row[position] == 1 && hot < 0) {
            hot = position;
        } else if (row[position] != 0) {
            return -1;
        }
    }
    return hot;
}

static dpt_status check_finite(const dpt_layout *layout, const dpt_sample *sample) {
    for (int position = 0; position < dpt_layout_count(layout); position++) {
        const dpt_field *field = &layout->fields[position];
        const int64_t count = field->dtype == DPT_F32 ? dpt_shape_count(&field->shape) : 0;
        const float *values = sample->values[position];
        for (int64_t index = 0; values && index < count; index++) {
            if (!isfinite(values[index])) {
                return DPT_FAIL(DPT_BAD_FILE, "holds %s",
                                isnan(values[index]) ? "a NaN" : "an infinity");
            }
        }
    }
    return DPT_OK;
}

static dpt_status examine(const dpt_survey *survey, const dpt_sample *sample,
                          dpt_render_scratch *scratch, dpt_size *size) {
    static const dpt_transforms none = {0};
    if (survey->depth == DPT_SURVEY_ALL) {
        DPT_TRY(check_finite(&survey->source->layout, sample));
        if (sample->picture) {
            return dpt_picture_check(sample->picture, scratch, size);
        }
    }
    return sample->picture ? dpt_render_size(sample->picture, &none, scratch, size) : DPT_OK;
}

static dpt_status look_at(const dpt_survey *survey, int64_t index, survey_scratch *scratch,
                          dpt_finding *finding) {
    const dpt_source *source = survey->source;
    const dpt_layout *layout = &source->layout;
    dpt_picture picture = {0};
    dpt_sample sample = {.scratch = &scratch->reading.source};
    for (int position = 0; position < dpt_layout_count(layout); position++) {
        const dpt_field *field = &layout->fields[position];
        if (field->dtype == DPT_U8) {
            sample.picture = survey->depth > DPT_SURVEY_LABELS ? &picture : NULL;
        } else if (position == layout->inputs || survey->depth == DPT_SURVEY_ALL) {
            DPT_TRY(dpt_buffer_reserve(&scratch->values[position], dpt_field_bytes(field)));
            sample.values[position] = scratch->values[position].data;
        }
    }
    DPT_TRY(source->table->read(source, index, &sample));
    const void *target = layout->targets == 1 ? sample.values[layout->inputs] : NULL;
    if (target) {
        const dpt_field *field = &layout->fields[layout->inputs];
        finding->label =
            field->dtype == DPT_I32 ? *(const int32_t *)target : hot_position(field, target);
    }
    return dpt_source_blame(source, index,
                            examine(survey, &sample, &scratch->reading.render, &finding->size));
}

static void look_at_some(const void *task, dpt_job job) {
    const dpt_survey *survey = task;
    survey_scratch scratch = {0};
    for (int64_t position = job.range.begin; position < job.range.end; position++) {
        dpt_finding *finding = &survey->findings[position];
        *finding = (dpt_finding){.label = -1};
        finding->status = look_at(survey, survey->samples.begin + position, &scratch, finding);
    }
    dpt_dataset_scratch_release(&scratch.reading);
    for (int field = 0; field < DPT_MAX_FIELDS; field++) {
        dpt_buffer_release(&scratch.values[field]);
    }
}

void dpt_survey_run(const dpt_survey *survey) {
    const int64_t count = survey->samples.end - survey->samples.begin;
    if (count == 1 || survey->source->calls_lua) {
        look_at_some(survey, (dpt_job){.range = {0, count}});
    } else {
        dpt_threads_run(look_at_some, survey, count, SAMPLES_PER_JOB);
    }
}
