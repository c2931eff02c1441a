/* TFRecord shards of tf.Examples. Any record can be read alone, so they shuffle as files do. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "data/progress.h"
#include "data/sources.h"
#include "io/example.h"
#include "io/tfrecord.h"

enum { INPUT, TARGET, KEYS };
enum { PROBED_RECORDS = 16 };

/* ImageNet's keys, and those of TensorFlow Datasets. */
static const char *const usual_keys[KEYS][2] = {{"image/encoded", "image"},
                                                {"image/class/label", "label"}};

typedef struct record_source {
    dpt_source base;
    dpt_catalog catalog;
    dpt_input **shards;
    char *keys[KEYS];
} record_source;

static dpt_status add_records(dpt_catalog *catalog, dpt_input *shard) {
    dpt_tfrecord_index index;
    DPT_TRY(dpt_tfrecord_scan(shard, &index));
    dpt_status status = DPT_OK;
    for (int64_t record = 0; status == DPT_OK && record < index.count; record++) {
        const uint64_t offset = index.offsets[record];
        const dpt_entry entry = {.container = (int32_t)catalog->containers.count,
                                 .record = {(uint32_t)(index.offsets[record + 1] - offset),
                                            {(uint32_t)offset, (uint32_t)(offset >> 32)}}};
        status = dpt_catalog_add(catalog, entry);
    }
    dpt_tfrecord_index_release(&index);
    return status == DPT_OK ? dpt_names_add(&catalog->containers, dpt_input_path(shard)) : status;
}

dpt_status dpt_catalog_scan_records(const char *const *paths, int64_t count, dpt_catalog *catalog) {
    for (int64_t index = 0; index < count; index++) {
        dpt_input *shard = NULL;
        DPT_TRY(dpt_input_open(&shard, paths[index]));
        const dpt_status status = add_records(catalog, shard);
        dpt_input_close(shard);
        DPT_TRY(status);
        dpt_progress_note(index + 1, count, "shards");
    }
    return catalog->count > 0 ? DPT_OK : DPT_FAIL(DPT_BAD_FILE, "%s holds no records", paths[0]);
}

static int64_t offset_of(const dpt_entry *entry) {
    return (int64_t)((uint64_t)entry->record.offset[1] << 32 | entry->record.offset[0]);
}

static void name_sample(const dpt_source *base, int64_t index, dpt_sample_name *name) {
    const dpt_catalog *catalog = &((const record_source *)base)->catalog;
    const dpt_entry *entry = dpt_catalog_at(catalog, index);
    snprintf(name->text, sizeof name->text, "%s: the record at offset %" PRId64,
             dpt_names_at(&catalog->containers, entry->container), offset_of(entry));
}

static dpt_status read_example(const record_source *source, int64_t index, dpt_buffer *scratch,
                               dpt_bytes *example) {
    const dpt_entry *entry = dpt_catalog_at(&source->catalog, index);
    DPT_TRY(dpt_buffer_reserve(scratch, entry->record.bytes));
    *example = (dpt_bytes){dpt_tfrecord_payload(scratch->data),
                           dpt_tfrecord_payload_size(entry->record.bytes)};
    return dpt_tfrecord_read(source->shards[entry->container], offset_of(entry),
                             entry->record.bytes, scratch->data);
}

static dpt_feature_kind kind_of(const dpt_field *field) {
    if (field->dtype == DPT_F32) {
        return DPT_FEATURE_FLOATS;
    }
    return field->dtype == DPT_U8 ? DPT_FEATURE_BYTES : DPT_FEATURE_INTEGERS;
}

static dpt_status store(const dpt_feature *feature, int position, const dpt_sample *sample) {
    void *to = sample->values[position];
    if (feature->kind == DPT_FEATURE_BYTES && sample->picture) {
        dpt_bytes image;
        dpt_feature_bytes(feature, &image, 1);
        sample->picture->encoded = image.bytes;
        sample->picture->encoded_bytes = image.size;
    } else if (feature->kind == DPT_FEATURE_FLOATS && to) {
        dpt_feature_floats(feature, to, feature->count);
    } else if (feature->kind == DPT_FEATURE_INTEGERS && to) {
        int64_t label = 0;
        dpt_feature_integers(feature, &label, 1);
        if (label < INT32_MIN || label > INT32_MAX) {
            return DPT_FAIL(DPT_BAD_FILE, "the label %" PRId64 " is too large", label);
        }
        *(int32_t *)to = (int32_t)label;
    }
    return DPT_OK;
}

static dpt_status unpack(const record_source *source, dpt_bytes example, const dpt_sample *sample) {
    const dpt_layout *layout = &source->base.layout;
    dpt_feature features[KEYS];
    DPT_TRY(dpt_example_find(example, (const char *const *)source->keys, dpt_layout_count(layout),
                             features));
    for (int position = 0; position < dpt_layout_count(layout); position++) {
        const dpt_field *field = &layout->fields[position];
        const int64_t count = field->dtype == DPT_F32 ? dpt_shape_count(&field->shape) : 1;
        if (features[position].kind != kind_of(field) || features[position].count != count) {
            return DPT_FAIL(DPT_BAD_FILE,
                            "expected \"%s\" (%" PRId64
                            " %s), as in the first record, but it has %s",
                            source->keys[position], count, dpt_feature_kind_name(kind_of(field)),
                            dpt_example_list(example).text);
        }
        DPT_TRY(store(&features[position], position, sample));
    }
    return DPT_OK;
}

static dpt_status read_sample(const dpt_source *base, int64_t index, const dpt_sample *sample) {
    const record_source *source = (const record_source *)base;
    dpt_bytes example;
    DPT_TRY(read_example(source, index, sample->scratch, &example));
    return dpt_source_blame(base, index, unpack(source, example, sample));
}

static void destroy(dpt_source *base) {
    record_source *source = (record_source *)base;
    for (int64_t index = 0; source->shards && index < source->catalog.containers.count; index++) {
        dpt_input_close(source->shards[index]);
    }
    free(source->shards);
    free(source->keys[INPUT]);
    free(source->keys[TARGET]);
    dpt_catalog_release(&source->catalog);
}

static const dpt_source_table table = {
    .read = read_sample, .name = name_sample, .destroy = destroy};

/* Bytes are an image file, one integer is a label, and floats are themselves. */
static dpt_status add_field(record_source *source, int role, const char *key,
                            const dpt_feature *feature) {
    dpt_layout *layout = &source->base.layout;
    source->keys[role] = strdup(key);
    if (!source->keys[role]) {
        return DPT_FAIL_NO_MEMORY();
    }
    if (feature->kind == DPT_FEATURE_FLOATS) {
        return dpt_layout_add(layout, role == TARGET, DPT_F32, &(dpt_shape){1, {feature->count}});
    }
    const dpt_feature_kind kind = role == INPUT ? DPT_FEATURE_BYTES : DPT_FEATURE_INTEGERS;
    DPT_REQUIRE(feature->kind == kind && feature->count == 1,
                "\"%s\" has %" PRId64 " %s, but must have floats or %s", key, feature->count,
                dpt_feature_kind_name(feature->kind), role == INPUT ? "one image" : "one label");
    const dpt_layout pictures = dpt_layout_of_pictures((dpt_size){0}, DPT_RGB_CHANNELS);
    layout->fields[role] = pictures.fields[role];
    *(role == INPUT ? &layout->inputs : &layout->targets) = 1;
    return DPT_OK;
}

static dpt_status choose_key(record_source *source, dpt_bytes example, int role,
                             const char *given) {
    const char *const *keys = given ? &given : usual_keys[role];
    const int count = given ? 1 : DPT_COUNT_OF(usual_keys[role]);
    dpt_feature features[DPT_COUNT_OF(usual_keys[role])];
    DPT_TRY(dpt_example_find(example, keys, count, features));
    for (int index = 0; index < count; index++) {
        if (features[index].kind != DPT_FEATURE_ABSENT) {
            return add_field(source, role, keys[index], &features[index]);
        }
    }
    DPT_REQUIRE(role == TARGET && !given, "there is no feature \"%s\"; give --%s one of %s",
                keys[0], role == INPUT ? "features-name" : "labels-name",
                dpt_example_list(example).text);
    return DPT_OK;
}

static dpt_status choose_keys(record_source *source, const char *const *given,
                              dpt_buffer *scratch) {
    dpt_bytes example;
    /* A damaged record is an error when it is read as a sample, where it can be skipped. */
    int64_t first = 0;
    const int64_t last = dpt_min(source->base.count, PROBED_RECORDS) - 1;
    while (first < last && read_example(source, first, scratch, &example) != DPT_OK) {
        first++;
    }
    DPT_TRY(read_example(source, first, scratch, &example));
    for (int role = 0; role < KEYS; role++) {
        DPT_TRY(
            dpt_source_blame(&source->base, first, choose_key(source, example, role, given[role])));
    }
    return DPT_OK;
}

dpt_status dpt_source_create_records(dpt_catalog *catalog, const char *input_key,
                                     const char *target_key, dpt_source **source) {
    DPT_TRY(dpt_source_allocate(&table, sizeof(record_source), source));
    record_source *records = (record_source *)*source;
    records->catalog = *catalog;
    *catalog = (dpt_catalog){0};
    records->base.count = records->catalog.count;
    const dpt_names *paths = &records->catalog.containers;
    records->shards = calloc(paths->count, sizeof(dpt_input *));
    if (!records->shards) {
        return DPT_FAIL_NO_MEMORY();
    }
    for (int64_t index = 0; index < paths->count; index++) {
        DPT_TRY(dpt_input_open(&records->shards[index], dpt_names_at(paths, index)));
    }
    dpt_buffer scratch = {0};
    const dpt_status status =
        choose_keys(records, (const char *[]){input_key, target_key}, &scratch);
    dpt_buffer_release(&scratch);
    return status;
}

const char *dpt_source_records_target_key(const dpt_source *source) {
    return ((const record_source *)source)->keys[TARGET];
}
