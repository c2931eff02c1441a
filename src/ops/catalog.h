/* The ops, each declared in the file of its family. */
#ifndef DPT_OPS_CATALOG_H
#define DPT_OPS_CATALOG_H

#include "ops/op.h"

extern const dpt_op dpt_op_add, dpt_op_sub, dpt_op_mul, dpt_op_div, dpt_op_pow, dpt_op_maximum,
    dpt_op_minimum, dpt_op_eq, dpt_op_ne, dpt_op_lt, dpt_op_le, dpt_op_gt, dpt_op_ge, dpt_op_neg,
    dpt_op_abs, dpt_op_exp, dpt_op_log, dpt_op_sqrt, dpt_op_relu, dpt_op_sigmoid, dpt_op_tanh,
    dpt_op_clamp, dpt_op_sum, dpt_op_mean, dpt_op_max, dpt_op_min, dpt_op_argmax, dpt_op_argmin,
    dpt_op_reshape, dpt_op_permute, dpt_op_slice, dpt_op_concat, dpt_op_matmul, dpt_op_dense,
    dpt_op_conv2d, dpt_op_batch_norm, dpt_op_max_pool, dpt_op_avg_pool, dpt_op_global_avg_pool,
    dpt_op_dropout, dpt_op_softmax, dpt_op_gelu, dpt_op_silu, dpt_op_elu, dpt_op_leaky_relu,
    dpt_op_layer_norm, dpt_op_self_attention;

/* Scripts reach these only through the library, so they may change. */
extern const dpt_op dpt_op_conversion, dpt_op_cross_entropy, dpt_op_binary_cross_entropy,
    dpt_op_accuracy, dpt_op_binary_accuracy, dpt_op_top_k, dpt_op_penalty;

/* Those of them that Lua calls, ended by NULL. */
extern const dpt_op *const dpt_private_ops[];

#endif
