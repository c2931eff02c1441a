/* The open card, as the plug-in's files share it. C and CUDA C++ both include this.
 *
 * The plug-in defines dpt_error_set, dpt_error_message, dpt_tensor_create and dpt_tensor_release
 * over the core's services, so DPT_FAIL and DPT_SCOPED work here. No other function of the core is
 * in reach, apart from the inline ones. */
#ifndef DPT_BACKEND_CUDA_CARD_H
#define DPT_BACKEND_CUDA_CARD_H

#include <cuda_runtime_api.h>

#ifdef __cplusplus
#include <math.h>
#include <string.h>
extern "C" {
#endif

#include "backend/kernels.h"

/* The first bad label that a kernel has met since the host last looked. */
typedef struct dpt_label_fault {
    int32_t is_set;
    int32_t label;
    int64_t row; /* from 0 */
    int64_t classes;
} dpt_label_fault;

dpt_device *dpt_cuda_device(void);
cudaStream_t dpt_cuda_stream(dpt_stream stream);
int dpt_cuda_multiprocessors(void);

/* Turns a failure into a message that names `what`. */
dpt_status dpt_cuda_check(cudaError_t result, const char *what);

/* Device memory from the pool, aligned to 256 bytes. It may be released once its last user is
 * queued on the compute stream. */
dpt_status dpt_cuda_scratch(dpt_tensor *scratch, size_t bytes);

/* Device memory for a kernel that is about to check labels. The next synchronisation of the compute
 * stream reports it, and clears it. */
dpt_label_fault *dpt_cuda_label_fault(void);

/* Our own kernels: the table with every entry but those of products, convolutions and attention. */
dpt_kernels dpt_cuda_own_kernels(void);

/* y[row, channel] += bias[channel], for f32 or bf16 y and an f32 bias. */
dpt_status dpt_cuda_add_bias(const dpt_tensor *bias, const dpt_tensor *y);

#ifdef __cplusplus
}
#endif

#endif
