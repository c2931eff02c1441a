/* Planning a convolution with cuDNN's graph API. */
#ifndef DPT_BACKEND_CUDA_CONV_PLAN_H
#define DPT_BACKEND_CUDA_CONV_PLAN_H

#include "backend/cuda/engine.h"
#include "backend/kernels.h"

/* A convolution's tensors, or their gradients. A tensor's id in the graph is its role plus 1. */
typedef enum dpt_conv_role {
    DPT_CONV_X,
    DPT_CONV_WEIGHT,
    DPT_CONV_Y,
    DPT_CONV_ROLES
} dpt_conv_role;

typedef struct dpt_conv_problem {
    dpt_window window;    /* with at least one image */
    dpt_conv_role result; /* y is the forward pass; the others are their gradients */
    dpt_dtype dtype;      /* of all three tensors: f32 or bf16 */
    bool accumulate;
    dpt_arithmetic arithmetic;
} dpt_conv_problem;

typedef struct dpt_conv_plan {
    dpt_engine engine;
    /* What its graph was made from, and may refer to. */
    dpt_descriptor tensors[DPT_CONV_ROLES], convolution, operation;
} dpt_conv_plan;

/* Refuses a cuDNN that is too old to plan in this way. */
dpt_status dpt_conv_check_library(void);

/* Takes the first engine of the heuristics that keeps to the problem's arithmetic and needs at most
 * `most_workspace` bytes. Without groups, those that use tensor cores come first. One whose
 * workspace is out of proportion to the tensors is a last resort. `card` must outlive the plan. */
dpt_status dpt_conv_plan_create(dpt_engine_card card, const dpt_conv_problem *problem,
                                size_t most_workspace, dpt_conv_plan **plan);

void dpt_conv_plan_destroy(dpt_conv_plan *plan);

#endif
