/* GELU without a call to erfc, which the C library computes one element at a time. */
#ifndef DPT_BACKEND_CPU_SIMD_GELU_SPAN_H
#define DPT_BACKEND_CPU_SIMD_GELU_SPAN_H

#include "backend/cpu/simd/vector.h"

/* The normal distribution's mass beyond |x|, over exp(-x^2 / 2). The polynomial is a minimax fit,
 * with a relative error of 1.6e-7 for as long as that exponential is above 0. */
DPT_ALWAYS_INLINE vector scaled_tail(vector x) {
    const vector t = 1 / (1 + 0.3F * pick(x < 0, -x, x));
    vector series = t * 0.036437839F - 0.160268328F;
    series = series * t + 0.211432062F;
    series = series * t - 0.058166899F;
    series = series * t + 0.130831552F;
    series = series * t + 0.0992562117F;
    series = series * t + 0.120854534F;
    series = series * t + 0.11962303F;
    return series * t;
}

DPT_ALWAYS_INLINE void gelu_lanes(const float *from, const float *dy, float *result, int64_t index,
                                  int64_t lanes) {
    const vector x = load(from + index, lanes);
    const vector bell = exponential(-0.5F * x * x);
    const vector tail = bell * scaled_tail(x);
    const vector below = pick(x < 0, tail, 1 - tail);
    store(result + index,
          dy ? load(dy + index, lanes) * (below + x * bell * DPT_NORMAL_PEAK) : x * below, lanes);
}

static void gelu_span(const float *x, const float *dy, float *result, dpt_range range) {
    int64_t index = range.begin;
    for (; index + LANES <= range.end; index += LANES) {
        gelu_lanes(x, dy, result, index, LANES);
    }
    if (index < range.end) {
        gelu_lanes(x, dy, result, index, range.end - index);
    }
}

#endif
