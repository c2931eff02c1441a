/* Each file of kernels fills in its own entries of the table. */
#ifndef DPT_BACKEND_CUDA_KERNELS_FAMILIES_CUH
#define DPT_BACKEND_CUDA_KERNELS_FAMILIES_CUH

#include "backend/cuda/card.h"

namespace dpt {

void add_elementwise_kernels(dpt_kernels *table);
void add_layer_norm_kernels(dpt_kernels *table);
void add_norm_kernels(dpt_kernels *table);
void add_penalty_kernels(dpt_kernels *table);
void add_pooling_kernels(dpt_kernels *table);
void add_reduce_kernels(dpt_kernels *table);
void add_scoring_kernels(dpt_kernels *table);
void add_softmax_kernels(dpt_kernels *table);
void add_strided_kernels(dpt_kernels *table);
void add_update_kernels(dpt_kernels *table);

} // namespace dpt

#endif
