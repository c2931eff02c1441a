/* A direct 3x3 convolution and its 2x2 max pooling, across filters. */
#ifndef DPT_BACKEND_CPU_SIMD_FIRST_LAYER_LINE_H
#define DPT_BACKEND_CPU_SIMD_FIRST_LAYER_LINE_H

#include "backend/cpu/simd/winners.h"

enum {
    FIRST_SIDE = 3,
    FIRST_COLORS = 3,
    FIRST_PIXELS = DPT_FIRST_LAYER_PIXELS,
    /* The rows of the kernel whose gradients the registers can hold. */
    FIRST_ROWS_AT_ONCE = LANES == 16 ? FIRST_SIDE : 1,
};

/* Hides where a pointer points. GCC would otherwise keep the inputs that taps share, or an address
 * for each tap, and run out of registers. */
DPT_ALWAYS_INLINE const float *opaque(const float *pointer) {
    __asm__ volatile("" : "+r"(pointer));
    return pointer;
}

DPT_ALWAYS_INLINE void first_layer_pixels(const dpt_first_layer_line *line, int channels,
                                          int64_t first, int64_t filter, int64_t lanes) {
    const int64_t run = (int64_t)FIRST_SIDE * channels;
    vector sums[FIRST_PIXELS][POOL_CELLS] = {0};
    const float *weights = line->weights + filter;
    _Pragma("GCC unroll 1") for (int64_t row = 0; row < FIRST_SIDE; row++) {
        const float *x = line->rows + row * line->row_stride + first * DPT_POOLED_SIDE * channels;
        for (int64_t tap = 0; tap < run; tap++) {
            const float *inputs[DPT_POOLED_SIDE] = {opaque(x + tap),
                                                    opaque(x + tap + line->row_stride)};
            const vector weight = load(weights, lanes);
            weights += line->filters;
            UNROLLED for (int64_t pixel = 0; pixel < FIRST_PIXELS; pixel++) {
                UNROLLED for (int cell = 0; cell < POOL_CELLS; cell++) {
                    const int64_t column = pixel * DPT_POOLED_SIDE + cell % DPT_POOLED_SIDE;
                    sums[pixel][cell] += inputs[cell / DPT_POOLED_SIDE][column * channels] * weight;
                }
            }
        }
    }
    const vector bias = line->bias ? load(line->bias + filter, lanes) : (vector){0};
    UNROLLED for (int pixel = 0; pixel < FIRST_PIXELS; pixel++) {
        UNROLLED for (int cell = 0; cell < POOL_CELLS; cell++) {
            sums[pixel][cell] += bias;
        }
        if (first + pixel < line->pixels) {
            store_pooled(sums[pixel], line->values, line->winners,
                         (first + pixel) * line->filters + filter, lanes);
        }
    }
}

DPT_ALWAYS_INLINE void first_layer_gradients(const dpt_first_layer_line *line, int channels,
                                             int64_t top, int64_t filter, int64_t lanes) {
    const int64_t run = (int64_t)FIRST_SIDE * channels;
    vector sums[FIRST_ROWS_AT_ONCE][FIRST_SIDE * FIRST_COLORS] = {0};
    for (int64_t pixel = 0; pixel < line->pixels; pixel++) {
        const vector dy = load(line->values + pixel * line->filters + filter, lanes);
        const integer_vector winner =
            load_winners(line->winners + pixel * line->filters + filter, lanes);
        UNROLLED for (int cell = 0; cell < POOL_CELLS; cell++) {
            const vector gradient = pick(winner == cell, dy, (vector){0});
            const float *x = line->rows + (top + cell / DPT_POOLED_SIDE) * line->row_stride +
                             (pixel * DPT_POOLED_SIDE + cell % DPT_POOLED_SIDE) * channels;
            UNROLLED for (int row = 0; row < FIRST_ROWS_AT_ONCE; row++) {
                const float *inputs = opaque(x + row * line->row_stride);
                FULLY_UNROLLED for (int64_t tap = 0; tap < run; tap++) {
                    sums[row][tap] += inputs[tap] * gradient;
                }
            }
        }
    }
    UNROLLED for (int row = 0; row < FIRST_ROWS_AT_ONCE; row++) {
        FULLY_UNROLLED for (int64_t tap = 0; tap < run; tap++) {
            float *total = line->weights + ((top + row) * run + tap) * line->filters + filter;
            store(total, load(total, lanes) + sums[row][tap], lanes);
        }
    }
}

DPT_ALWAYS_INLINE void first_layer_lanes(const dpt_first_layer_line *line, int channels,
                                         bool is_backward, int64_t filter, int64_t lanes) {
    for (int64_t top = 0; is_backward && top < FIRST_SIDE; top += FIRST_ROWS_AT_ONCE) {
        first_layer_gradients(line, channels, top, filter, lanes);
    }
    for (int64_t first = 0; !is_backward && first < line->pixels; first += FIRST_PIXELS) {
        first_layer_pixels(line, channels, first, filter, lanes);
    }
}

DPT_ALWAYS_INLINE void first_layer_filters(dpt_first_layer_line line, int channels,
                                           bool is_backward) {
    int64_t filter = 0;
    for (; filter + LANES <= line.filters; filter += LANES) {
        first_layer_lanes(&line, channels, is_backward, filter, LANES);
    }
    if (filter < line.filters) {
        first_layer_lanes(&line, channels, is_backward, filter, line.filters - filter);
    }
}

static void first_layer(const dpt_first_layer_line *line) {
    if (line->channels == 1) {
        first_layer_filters(*line, 1, false);
    } else {
        first_layer_filters(*line, FIRST_COLORS, false);
    }
}

static void first_layer_backward(const dpt_first_layer_line *line) {
    if (line->channels == 1) {
        first_layer_filters(*line, 1, true);
    } else {
        first_layer_filters(*line, FIRST_COLORS, true);
    }
}

#endif
