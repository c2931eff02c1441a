/* Passes that treat rows and columns apart. Each row of the result is blended down the image first,
 * which vectorises fully, and then across. It is rounded only once. */
#include <math.h>
#include <string.h>

#include "data/passes.h"
#include "data/pixel_loops.h"

/* Keeps a position that is whole on paper from falling to the wrong side. */
static const double SLACK = 1e-7;

/* Pixel i of the result blends `count` neighbours from `first[i]` on. */
typedef struct taps {
    int64_t count;
    int32_t *first;
    float *weights; /* `count` for each pixel; their sum is below 1 in and beside padding */
} taps;

typedef struct sample_point {
    double centre, gain;
} sample_point;

/* Follows a pixel's centre back through the moves. Holding it inside the input of each one keeps
 * what a crop has cut off from bleeding into a later resize. */
static sample_point trace(const dpt_pass *pass, dpt_image_axis axis, int64_t pixel) {
    sample_point point = {(double)pixel + 0.5, 1};
    for (const dpt_move *move = pass->moves + pass->count; move-- > pass->moves;) {
        double wanted = move->axes[axis].origin + move->axes[axis].step * point.centre;
        if (move->kind == DPT_MOVE_NEAREST) {
            wanted = floor(wanted + SLACK) + 0.5;
        }
        if (pass->kinds & DPT_MOVE_BICUBIC && move->kind != DPT_MOVE_PAD) {
            point.centre = wanted; /* a cubic goes on changing beyond the last centre */
            continue;
        }
        const double last = (double)move->axes[axis].input - 0.5;
        point.centre = wanted < 0.5 ? 0.5 : wanted;
        point.centre = point.centre > last ? last : point.centre;
        if (move->kind == DPT_MOVE_PAD) {
            point.gain *= fmax(1 - fabs(wanted - point.centre), 0);
        }
    }
    return point;
}

/* The positions that a filter may reach. Antialiasing sees only what earlier crops have left, and
 * that may end within a pixel of an image that was decoded at a smaller scale. */
static dpt_reach visible_span(const dpt_pass *pass, dpt_image_axis axis) {
    int index = pass->count - 1;
    while (index > 0 && !(pass->moves[index].kind & DPT_MOVES_AVERAGING)) {
        index--;
    }
    double low = 0;
    double high = (double)pass->moves[index].axes[axis].input;
    while (index-- > 0) {
        const dpt_axis_move *move = &pass->moves[index].axes[axis];
        const double from = move->origin + move->step * low;
        const double to = move->origin + move->step * high;
        low = fmax(fmin(from, to), 0);
        high = fmin(fmax(from, to), (double)move->input);
    }
    return (dpt_reach){low, high};
}

static double share_visible(dpt_reach visible, double left) {
    const double low = left > visible.low ? left : visible.low;
    const double high = left + 1 < visible.high ? left + 1 : visible.high;
    return high - low;
}

static int64_t count_taps(const dpt_pass *pass, dpt_image_axis axis) {
    if (!(pass->kinds & (DPT_MOVE_BILINEAR | DPT_MOVES_AVERAGING))) {
        return 1;
    }
    return dpt_min((int64_t)ceil(2 * dpt_pass_radius(pass, axis)), pass->moves[0].axes[axis].input);
}

/* Pillow's filters, up to a factor: a triangle, which with a radius of 1 is bilinear interpolation,
 * or the Catmull-Rom cubic. */
static double filter_weight(const dpt_pass *pass, double radius, double distance) {
    if (!(pass->kinds & DPT_MOVE_BICUBIC) || distance >= radius) {
        return fmax(radius - distance, 0);
    }
    const double x = 2 * distance / radius;
    return x < 1 ? (3 * x - 5) * x * x + 2 : ((5 - x) * x - 8) * x + 4;
}

static void fill_taps(const dpt_pass *pass, dpt_image_axis axis, int64_t length,
                      const taps *table) {
    const double radius = dpt_pass_radius(pass, axis);
    const dpt_reach visible = visible_span(pass, axis);
    const int64_t last_start = pass->moves[0].axes[axis].input - table->count;
    for (int64_t pixel = 0; pixel < length; pixel++) {
        const sample_point point = trace(pass, axis, pixel);
        const int64_t nearest =
            dpt_max((int64_t)(point.centre - radius + 0.5), (int64_t)visible.low);
        const int64_t first = dpt_min(nearest, last_start);
        float *weights = table->weights + pixel * table->count;
        double sum = 0;
        for (int64_t tap = 0; tap < table->count; tap++) {
            const double left = (double)(first + tap);
            const double weight = filter_weight(pass, radius, fabs(left + 0.5 - point.centre));
            const double share = share_visible(visible, left);
            weights[tap] = share > 0 ? (float)(weight * share) : 0;
            sum += weights[tap];
        }
        const double factor = point.gain / sum;
        for (int64_t tap = 0; tap < table->count; tap++) {
            weights[tap] = (float)(weights[tap] * factor);
        }
        table->first[pixel] = (int32_t)first;
    }
}

typedef struct resampling {
    dpt_image image;
    dpt_size size; /* of the result */
    taps rows, columns;
    bool overshoots; /* some weights are negative */
    float *line;     /* as wide as the image */
    float *finished; /* as wide as the result */
} resampling;

DPT_PIXEL_LOOP void pick(const resampling *job, int channels, uint8_t *output) {
    const taps columns = job->columns;
    const int64_t width = job->size.width;
    for (int64_t y = 0; y < job->size.height; y++) {
        const uint8_t *from =
            job->image.pixels + job->rows.first[y] * job->image.size.width * channels;
        const bool is_black = job->rows.weights[y] == 0;
        for (int64_t x = 0; x < width; x++, output += channels) {
            if (is_black || columns.weights[x] == 0) {
                memset(output, 0, channels);
            } else {
                memcpy(output, from + (int64_t)columns.first[x] * channels, channels);
            }
        }
    }
}

enum { ROWS_AT_ONCE = 4 };

DPT_PIXEL_LOOP void add_rows(const uint8_t *restrict rows, int64_t stride, const float *weights,
                             int count, bool is_first, dpt_range part, float *restrict line) {
    for (int64_t index = part.begin; index < part.end; index++) {
        float sum = weights[0] * (float)rows[index];
        for (int row = 1; row < count; row++) {
            sum += weights[row] * (float)rows[row * stride + index];
        }
        line[index] = is_first ? sum : line[index] + sum;
    }
}

DPT_PIXEL_LOOP void blend_down(const resampling *job, int64_t y, dpt_range part) {
    const int64_t stride = job->image.size.width * job->image.channels;
    const uint8_t *rows = job->image.pixels + job->rows.first[y] * stride;
    const float *weights = job->rows.weights + y * job->rows.count;
    int64_t count = job->rows.count;
    while (count > 1 && weights[count - 1] == 0) {
        count--;
    }
    int64_t done = (count - 1) % ROWS_AT_ONCE + 1;
    if (done == 1) {
        add_rows(rows, stride, weights, 1, true, part, job->line);
    } else if (done == 2) {
        add_rows(rows, stride, weights, 2, true, part, job->line);
    } else if (done == 3) {
        add_rows(rows, stride, weights, 3, true, part, job->line);
    } else {
        add_rows(rows, stride, weights, ROWS_AT_ONCE, true, part, job->line);
    }
    for (; done < count; done += ROWS_AT_ONCE) {
        add_rows(rows + done * stride, stride, weights + done, ROWS_AT_ONCE, false, part,
                 job->line);
    }
}

DPT_PIXEL_LOOP void blend_across(const resampling *job, int64_t channels, int64_t count) {
    const int64_t width = job->size.width;
    const int32_t *first = job->columns.first;
    const float *weights = job->columns.weights;
    const float *line = job->line;
    float *to = job->finished;
#pragma GCC unroll 4
    for (int64_t x = 0; x < width; x++, weights += count, to += channels) {
        const float *from = line + first[x] * channels;
        dpt_pixel sum = weights[0] * *(const dpt_pixel *)from;
        for (int64_t tap = 1; tap < count; tap++) {
            sum += weights[tap] * *(const dpt_pixel *)(from + tap * channels);
        }
        *(dpt_pixel *)to = sum;
    }
}

DPT_PIXEL_LOOP void blend(const resampling *job, int64_t channels, uint8_t *output) {
    const int64_t count = job->columns.count;
    const int64_t left = job->columns.first[0];
    const int64_t right = job->columns.first[job->size.width - 1];
    const dpt_range part = {dpt_min(left, right) * channels,
                            (dpt_max(left, right) + count) * channels};
    memset(job->line + part.end, 0, sizeof(dpt_pixel));
    const int64_t length = job->size.width * channels;
    for (int64_t y = 0; y < job->size.height; y++) {
        blend_down(job, y, part);
        /* Constants unroll the usual cases. */
        if (count == 2) {
            blend_across(job, channels, 2);
        } else if (count == 3) {
            blend_across(job, channels, 3);
        } else if (count == 4) {
            blend_across(job, channels, 4);
        } else if (count == 5) {
            blend_across(job, channels, 5);
        } else {
            blend_across(job, channels, count);
        }
        for (int64_t index = 0; job->overshoots && index < length; index++) {
            const float value = job->finished[index] < 0 ? 0 : job->finished[index];
            job->finished[index] = value > UINT8_MAX ? UINT8_MAX : value;
        }
        dpt_round_to_bytes(job->finished, length, output + y * length);
    }
}

DPT_WIDE_VECTORS static void blend_wide(const resampling *job, uint8_t *output) {
    if (job->image.channels == DPT_RGB_CHANNELS) {
        blend(job, DPT_RGB_CHANNELS, output);
    } else {
        blend(job, job->image.channels, output);
    }
}

size_t dpt_separable_scratch_bytes(const dpt_pass *pass, int channels) {
    const dpt_size size = pass->output;
    const int64_t lines =
        (pass->moves[0].axes[DPT_COLUMNS].input + size.width) * channels + 2L * DPT_PIXEL_LANES;
    const int64_t weights =
        size.height * count_taps(pass, DPT_ROWS) + size.width * count_taps(pass, DPT_COLUMNS);
    return (lines + weights) * sizeof(float) + (size.height + size.width) * sizeof(int32_t);
}

static void lay_out(resampling *job, void *scratch) {
    const dpt_size size = job->size;
    job->line = scratch;
    job->finished = job->line + job->image.size.width * job->image.channels + DPT_PIXEL_LANES;
    job->rows.weights = job->finished + size.width * job->image.channels + DPT_PIXEL_LANES;
    job->columns.weights = job->rows.weights + size.height * job->rows.count;
    job->rows.first = (int32_t *)(job->columns.weights + size.width * job->columns.count);
    job->columns.first = job->rows.first + size.height;
}

void dpt_separable_apply(const dpt_image *image, const dpt_pass *pass, void *scratch,
                         uint8_t *output) {
    resampling job = {*image, pass->output, .rows.count = count_taps(pass, DPT_ROWS),
                      .columns.count = count_taps(pass, DPT_COLUMNS),
                      .overshoots = pass->kinds & DPT_MOVE_BICUBIC};
    lay_out(&job, scratch);
    fill_taps(pass, DPT_ROWS, job.size.height, &job.rows);
    fill_taps(pass, DPT_COLUMNS, job.size.width, &job.columns);

    const bool picks = !(pass->kinds & (DPT_MOVE_BILINEAR | DPT_MOVES_AVERAGING));
    if (picks && image->channels == 1) {
        pick(&job, 1, output);
    } else if (picks && image->channels == DPT_RGB_CHANNELS) {
        pick(&job, DPT_RGB_CHANNELS, output);
    } else if (picks) {
        pick(&job, image->channels, output);
    } else if (DPT_HAS_WIDE_VECTORS()) {
        blend_wide(&job, output);
    } else {
        blend(&job, image->channels, output);
    }
}
