/* Dropout, with the generator run on many counters at once. */
#ifndef DPT_BACKEND_CPU_SIMD_DROPOUT_SPAN_H
#define DPT_BACKEND_CPU_SIMD_DROPOUT_SPAN_H

#include "backend/cpu/simd/simd.h"

/* The same mask as dpt_mask_factor gives. */
__attribute__((flatten)) static void dropout_span(const dpt_mask *mask, const float *x, float *y,
                                                  dpt_range range) {
    enum { BLOCKS = 64, RUN = BLOCKS * DPT_RANDOM_WORDS };
    const dpt_mask own = *mask;
    for (int64_t start = range.begin; start < range.end;) {
        const int64_t first = (own.offset + start) / DPT_RANDOM_WORDS;
        const int64_t skipped = (own.offset + start) % DPT_RANDOM_WORDS;
        uint32_t words[RUN];
        for (int64_t index = 0; index < BLOCKS; index++) {
            const dpt_random_block block = dpt_random_philox(own.key, first + index, 0);
            for (int word = 0; word < DPT_RANDOM_WORDS; word++) {
                words[index * DPT_RANDOM_WORDS + word] = block.words[word];
            }
        }
        const int64_t length = dpt_min(RUN - skipped, range.end - start);
#pragma omp simd
        for (int64_t i = 0; i < length; i++) {
            y[start + i] =
                x[start + i] * dpt_mask_factor_at(own.rate, dpt_random_unit(words[skipped + i]));
        }
        start += length;
    }
}

#endif
