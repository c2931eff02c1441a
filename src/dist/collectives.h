/* Collectives over host buffers. All are harmless on one rank.
 *
 * MPI would hang or return garbage if the ranks disagreed, so each begins by comparing `call`, a
 * description such as "allreduce(f32 {2, 3}, sum)" that must cover all that has to match. */
#ifndef DPT_DIST_COLLECTIVES_H
#define DPT_DIST_COLLECTIVES_H

#include "dist/dist.h"

typedef enum dpt_wire_type {
    DPT_WIRE_U8,
    DPT_WIRE_I32,
    DPT_WIRE_F32,
    DPT_WIRE_I64,
    DPT_WIRE_F64,
} dpt_wire_type;

typedef struct dpt_wire_buffer {
    void *data;
    int64_t count;
    dpt_wire_type type;
} dpt_wire_buffer;

typedef enum dpt_combine { DPT_COMBINE_SUM, DPT_COMBINE_MIN, DPT_COMBINE_MAX } dpt_combine;

dpt_status dpt_dist_barrier(const char *call);

/* Both work in place. */
dpt_status dpt_dist_allreduce(const char *call, dpt_wire_buffer buffer, dpt_combine combine);
dpt_status dpt_dist_broadcast(const char *call, dpt_wire_buffer buffer, int root);

/* Joins every rank's buffer into `all`. Rank r gives counts[r] elements or, if `counts` is NULL,
 * as many as this one. */
dpt_status dpt_dist_allgather(const char *call, dpt_wire_buffer mine, const int64_t *counts,
                              void *all);

#endif
