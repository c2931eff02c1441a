/* Vectors of DPT_SIMD_LANES channels. `lanes` is that constant, but for a row's last few. */
#ifndef DPT_BACKEND_CPU_SIMD_VECTOR_H
#define DPT_BACKEND_CPU_SIMD_VECTOR_H

#include <string.h>
#if DPT_SIMD_LANES > 4
#include <immintrin.h>
#endif

#include "backend/cpu/simd/simd.h"

enum { LANES = DPT_SIMD_LANES };

typedef float vector __attribute__((vector_size(LANES * sizeof(float))));
typedef int32_t integer_vector __attribute__((vector_size(LANES * sizeof(int32_t))));
typedef uint32_t bit_vector __attribute__((vector_size(sizeof(vector))));
typedef float unaligned_vector __attribute__((vector_size(sizeof(vector)), aligned(sizeof(float))));

#define UNROLLED _Pragma("GCC unroll 6")
#define FULLY_UNROLLED _Pragma("GCC unroll 16")

#if DPT_SIMD_LANES == 16
#define FIRST_LANES(count) ((__mmask16)((1U << (count)) - 1))
#define LOAD_FIRST(from, count) _mm512_maskz_loadu_ps(FIRST_LANES(count), from)
#define STORE_FIRST(to, value, count) _mm512_mask_storeu_ps(to, FIRST_LANES(count), value)
#elif DPT_SIMD_LANES == 8
#define FIRST_LANES(count) ((__m256i)((integer_vector){0, 1, 2, 3, 4, 5, 6, 7} < (int32_t)(count)))
#define LOAD_FIRST(from, count) _mm256_maskload_ps(from, FIRST_LANES(count))
#define STORE_FIRST(to, value, count) _mm256_maskstore_ps(to, FIRST_LANES(count), value)
#endif

DPT_ALWAYS_INLINE vector load(const float *from, int64_t lanes) {
    if (lanes == LANES) {
        return *(const unaligned_vector *)from;
    }
#ifdef LOAD_FIRST
    return LOAD_FIRST(from, lanes);
#else
    vector value = {0};
    memcpy(&value, from, lanes * sizeof *from);
    return value;
#endif
}

DPT_ALWAYS_INLINE void store(float *to, vector value, int64_t lanes) {
    if (lanes == LANES) {
        *(unaligned_vector *)to = value;
        return;
    }
#ifdef STORE_FIRST
    STORE_FIRST(to, value, lanes);
#else
    memcpy(to, &value, lanes * sizeof *to);
#endif
}

/* `mask` is the result of a comparison. */
DPT_ALWAYS_INLINE integer_vector choose(integer_vector mask, integer_vector yes,
                                        integer_vector no) {
    return (mask & yes) | (~mask & no);
}

DPT_ALWAYS_INLINE vector pick(integer_vector mask, vector yes, vector no) {
    return (vector)choose(mask, (integer_vector)yes, (integer_vector)no);
}

/* e^x for x up to 88, within 2 units in the last place. What would be subnormal is 0. */
DPT_ALWAYS_INLINE vector exponential(vector x) {
    const float lowest = -87;
    const float rounder = 0x1.8p23F; /* a sum with it has a whole number in its low bits */
    const vector shifted = x * (float)M_LOG2E + rounder;
    const vector twos = shifted - rounder;
    /* ln 2 in two parts, the first short enough to multiply exactly. */
    const vector rest = x - twos * 0x1.62e4p-1F - twos * 0x1.7f7d1cp-20F;
    vector series = rest * 0.00137514079F + 0.00836891634F;
    series = series * rest + 0.0416695331F;
    series = series * rest + 0.166665185F;
    series = series * rest + 0.499999886F;
    series = series * rest * rest + rest + 1;
    const vector power = (vector)(((bit_vector)shifted + (FLT_MAX_EXP - 1)) << (FLT_MANT_DIG - 1));
    return pick(x < lowest, (vector){0}, series * power);
}

#endif
