/* Attention as matrix products, and our kernels for it. C and CUDA C++ both include this. */
#ifndef DPT_BACKEND_CUDA_ATTENTION_PRODUCTS_H
#define DPT_BACKEND_CUDA_ATTENTION_PRODUCTS_H

#include "backend/cuda/card.h"

#ifdef __cplusplus
extern "C" {
#endif

/* attention_products.c. As in dpt_kernels, for any shape and either type. */
dpt_status dpt_cuda_attend_by_products(const dpt_attention *attention);
dpt_status dpt_cuda_attend_backward_by_products(const dpt_attention *attention,
                                                const dpt_tensor *dy, const dpt_tensor *dqkv);

/* Consecutive heads, counted through the batch, each of which gets dense matrices of its own. Their
 * sides are padded with zeros to multiples of DPT_HEAD_PADDING, as tensor cores want. */
enum { DPT_HEAD_PADDING = 8 };
typedef struct dpt_head_group {
    const dpt_attention *attention;
    int64_t first, count;
    int64_t tokens, size; /* padded */
} dpt_head_group;

/* One of the sections of a tensor that is [batch, tokens, sections, heads, head_size]. */
typedef struct dpt_head_section {
    const dpt_tensor *packed;
    int64_t index, sections;
} dpt_head_section;

/* kernels/attention.cu. `dense` is [count, tokens, size], and the rest [count, tokens, tokens]. All
 * those come from the pool, and so are aligned. */
dpt_status dpt_cuda_split_heads(const dpt_head_group *group, dpt_head_section from,
                                const dpt_tensor *dense);
dpt_status dpt_cuda_merge_heads(const dpt_head_group *group, const dpt_tensor *dense,
                                dpt_head_section to);

/* The softmax of scaled f32 scores, in the activations' type. It writes the group's log sums. */
dpt_status dpt_cuda_weigh_scores(const dpt_head_group *group, const dpt_tensor *scores,
                                 const dpt_tensor *weights);

typedef struct dpt_score_gradient {
    const dpt_tensor *scores, *dweights; /* read; f32 */
    const dpt_tensor *weights, *dscores; /* written; of the activations' type */
} dpt_score_gradient;

dpt_status dpt_cuda_weigh_scores_backward(const dpt_head_group *group,
                                          const dpt_score_gradient *gradient);

#ifdef __cplusplus
}
#endif

#endif
