#include "backend/cuda/kernels/families.cuh"

dpt_kernels dpt_cuda_own_kernels(void) {
    dpt_kernels table = {};
    dpt::add_elementwise_kernels(&table);
    dpt::add_layer_norm_kernels(&table);
    dpt::add_norm_kernels(&table);
    dpt::add_penalty_kernels(&table);
    dpt::add_pooling_kernels(&table);
    dpt::add_reduce_kernels(&table);
    dpt::add_scoring_kernels(&table);
    dpt::add_softmax_kernels(&table);
    dpt::add_strided_kernels(&table);
    dpt::add_update_kernels(&table);
    return table;
}
