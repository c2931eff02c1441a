/* Which cell of a window holds its maximum, for a vector of channels. */
#ifndef DPT_BACKEND_CPU_SIMD_WINNERS_H
#define DPT_BACKEND_CPU_SIMD_WINNERS_H

#include "backend/cpu/simd/vector.h"

enum { POOL_CELLS = DPT_POOLED_SIDE * DPT_POOLED_SIDE };

typedef uint8_t byte_vector __attribute__((vector_size(LANES)));

/* As dpt_outranks: only NaN fails to be at most infinity. */
DPT_ALWAYS_INLINE integer_vector outranks(vector value, vector best) {
    return ~(value <= best) & (best <= INFINITY);
}

/* Left to itself, GCC 12 converts the bytes one at a time. */
DPT_ALWAYS_INLINE integer_vector load_winners(const uint8_t *from, int64_t lanes) {
    byte_vector bytes = {0};
    memcpy(&bytes, from, lanes);
#if DPT_SIMD_LANES == 16
    return (integer_vector)_mm512_cvtepu8_epi32((__m128i)bytes);
#elif DPT_SIMD_LANES == 8
    return (integer_vector)_mm256_cvtepu8_epi32(_mm_cvtsi64_si128((int64_t)bytes));
#else
    return __builtin_convertvector(bytes, integer_vector);
#endif
}

DPT_ALWAYS_INLINE void store_winners(uint8_t *to, integer_vector winners, int64_t lanes) {
#if DPT_SIMD_LANES == 16
    const __m128i bytes = _mm512_cvtepi32_epi8((__m512i)winners);
#elif DPT_SIMD_LANES == 8
    const __m128i halves = _mm_packus_epi32(_mm256_castsi256_si128((__m256i)winners),
                                            _mm256_extracti128_si256((__m256i)winners, 1));
    const __m128i bytes = _mm_packus_epi16(halves, halves);
#else
    const byte_vector bytes = __builtin_convertvector(winners, byte_vector);
#endif
    memcpy(to, &bytes, lanes);
}

/* Stores the maximum of a 2x2 window at `offset`. `winners` may be NULL. */
DPT_ALWAYS_INLINE void store_pooled(const vector cells[POOL_CELLS], float *y, uint8_t *winners,
                                    int64_t offset, int64_t lanes) {
    vector best = cells[0];
    integer_vector winner = {0};
    UNROLLED for (int cell = 1; cell < POOL_CELLS; cell++) {
        const integer_vector wins = outranks(cells[cell], best);
        best = pick(wins, cells[cell], best);
        winner = choose(wins, (integer_vector){0} + cell, winner);
    }
    store(y + offset, best, lanes);
    if (winners) {
        store_winners(winners + offset, winner, lanes);
    }
}

#endif
