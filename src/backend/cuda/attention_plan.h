/* Planning cuDNN's fused attention, in bf16. */
#ifndef DPT_BACKEND_CUDA_ATTENTION_PLAN_H
#define DPT_BACKEND_CUDA_ATTENTION_PLAN_H

#include "backend/cuda/engine.h"

typedef enum dpt_fused_pass {
    DPT_FUSED_FORWARD,
    DPT_FUSED_BACKWARD,
    DPT_FUSED_PASSES
} dpt_fused_pass;

/* The tensors that a plan may need the address of. An id in the graph is the role plus 1. */
typedef enum dpt_fused_role {
    DPT_FUSED_QUERY, /* these three lie packed, as in dpt_attention, and so do their gradients */
    DPT_FUSED_KEY,
    DPT_FUSED_VALUE,
    DPT_FUSED_Y,
    DPT_FUSED_LOG_SUMS,
    DPT_FUSED_SCALE, /* a float on the host */
    DPT_FUSED_ONE,   /* another, which holds 1 */
    DPT_FUSED_DY,
    DPT_FUSED_DQUERY,
    DPT_FUSED_DKEY,
    DPT_FUSED_DVALUE,
    DPT_FUSED_MEANS,       /* scratch: a float for each log sum */
    DPT_FUSED_DQUERY_SUMS, /* scratch: a float for each element of y */
    DPT_FUSED_ROLES,
} dpt_fused_role;

typedef struct dpt_fused_problem {
    int64_t batch, tokens, heads, head_size; /* all above 0 */
    dpt_fused_pass pass;
    bool is_deterministic;
} dpt_fused_problem;

enum { DPT_FUSED_MOST_TENSORS = 32, DPT_FUSED_MOST_OPERATIONS = 18 };

typedef struct dpt_fused_plan {
    dpt_engine engine;
    /* What the graph was made from, and may refer to. Tensors are by role, and NULL if unused. */
    dpt_descriptor tensors[DPT_FUSED_MOST_TENSORS];
    dpt_descriptor settings[DPT_FUSED_MOST_OPERATIONS], operations[DPT_FUSED_MOST_OPERATIONS];
} dpt_fused_plan;

/* Fills a zeroed plan, which must be released even after a failure. The engine is compiled here, so
 * it takes a card and NVRTC to succeed. */
dpt_status dpt_fused_plan_create(dpt_engine_card card, const dpt_fused_problem *problem,
                                 dpt_fused_plan *plan);

/* Leaves it zeroed. */
void dpt_fused_plan_release(dpt_fused_plan *plan);

#endif
