/* Sums a flat buffer of gradients across ranks, piece by piece, while the rest is being computed.
 *
 * Buckets are cut from the end of the buffer, which backward fills first, and every rank launches
 * them in that order. Only where dpt_link_is_needed. */
#ifndef DPT_DIST_BUCKETS_H
#define DPT_DIST_BUCKETS_H

#include "core/tensor.h"

typedef struct dpt_buckets dpt_buckets;

/* For buckets made from now on. The same on every rank. */
typedef struct dpt_bucket_settings {
    int64_t bytes;      /* of f32 gradients in each; 0 for what suits the route */
    bool is_compressed; /* they travel as bf16 */
} dpt_bucket_settings;

/* Returns what it replaces. */
dpt_bucket_settings dpt_buckets_configure(dpt_bucket_settings settings);

/* Collective. Item i is the elements of `flat` from offsets[i] up to offsets[i + 1]. They must
 * outlive the buckets. */
dpt_status dpt_buckets_create(dpt_buckets **buckets, const dpt_tensor *flat, const int64_t *offsets,
                              int items);
void dpt_buckets_destroy(dpt_buckets *buckets);

/* A round: begin, expect each item that will be written, mark it ready when it has been, advance
 * now and then, and finish. `own_squares` is optional and borrowed for the round: this rank's
 * gradients are squared and added to it, before the sums hide whose they were. */
void dpt_buckets_begin(dpt_buckets *buckets, const dpt_tensor *own_squares);
void dpt_buckets_expect(dpt_buckets *buckets, int item);
void dpt_buckets_mark_ready(dpt_buckets *buckets, int item);

/* Launches what is ready, and lets MPI work, which it does only when asked. */
dpt_status dpt_buckets_advance(dpt_buckets *buckets, bool *all_launched);

/* Every expected item must be ready. Kernels queued after this see the sums. */
dpt_status dpt_buckets_finish(dpt_buckets *buckets);

/* Gives up a round. MPI may still write to the data, so it must never be freed, and all later
 * collectives fail. */
void dpt_buckets_abandon(void);

#endif
