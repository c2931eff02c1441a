/* One table of inner loops. The build defines DPT_SIMD_TABLE (such as dpt_simd_avx2),
 * DPT_SIMD_NAME and DPT_SIMD_LANES, and turns on the instructions to match. */
#include "backend/cpu/simd/attention_rows.h"
#include "backend/cpu/simd/dropout_span.h"
#include "backend/cpu/simd/first_layer_line.h"
#include "backend/cpu/simd/gelu_span.h"
#include "backend/cpu/simd/layer_norm_rows.h"
#include "backend/cpu/simd/max_pool_pixels.h"
#include "backend/cpu/simd/norm_rows.h"
#include "backend/cpu/simd/unfold_rows.h"
#include "backend/cpu/simd/update_span.h"
#include "backend/cpu/simd/winograd_tiles.h"

#if DPT_SIMD_LANES >= 8
#include "backend/cpu/simd/gemm_tiles.h"
#endif

const dpt_simd DPT_SIMD_TABLE = {
    .name = DPT_SIMD_NAME,
#if DPT_SIMD_LANES >= 8
    .multiply = multiply_matrices,
#endif
    .input_to_planes = input_to_planes,
    .planes_to_output = planes_to_output,
    .gradient_to_planes = gradient_to_planes,
    .planes_add_to_input = planes_add_to_input,
    .filter_to_planes = filter_to_planes,
    .planes_add_to_filter = planes_add_to_filter,
    .norm_moment_rows = norm_moment_rows,
    .norm_gradient_rows = norm_gradient_rows,
    .norm_apply_job = norm_apply_job,
    .norm_backward_job = norm_backward_job,
    .layer_norm_job = layer_norm_job,
    .layer_norm_backward_job = layer_norm_backward_job,
    .layer_norm_gradient_rows = layer_norm_gradient_rows,
    .weigh_scores = weigh_scores,
    .weigh_scores_backward = weigh_scores_backward,
    .gelu = gelu_span,
    .dropout = dropout_span,
    .first_layer = first_layer,
    .first_layer_backward = first_layer_backward,
    .unfold = unfold,
    .fold = fold,
    .max_pool_job = max_pool_job,
    .max_pool_backward_job = max_pool_backward_job,
    .update_span = update_span,
};
