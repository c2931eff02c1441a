/* cuDNN's fused attention: running a plan, and the trial that it must pass first. */
#ifndef DPT_BACKEND_CUDA_ATTENTION_FUSED_H
#define DPT_BACKEND_CUDA_ATTENTION_FUSED_H

#include "backend/cuda/attention_plan.h"
#include "backend/cuda/attention_products.h"

/* attention_fused.c. As in dpt_kernels, for aligned tensors of the plan's shape. */
dpt_status dpt_fused_attend(const dpt_fused_plan *plan, const dpt_attention *attention);
dpt_status dpt_fused_attend_backward(const dpt_fused_plan *plan, const dpt_attention *attention,
                                     const dpt_tensor *dy, const dpt_tensor *dqkv);

/* attention_trial.c. Fails unless the plan agrees with the matrix products on random inputs of its
 * own shape. It waits for the card. */
dpt_status dpt_fused_try(const dpt_fused_plan *plan, const dpt_fused_problem *problem);

#endif
