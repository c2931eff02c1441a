/* The plug-in's one exported symbol, and the core's functions as its services provide them. */
#include <cublasLt.h>
#include <cudnn.h>
#include <nccl.h>
#include <stdarg.h>
#include <stdio.h>

#include "backend/cuda/parts.h"
#include "backend/plugin.h"

static const dpt_plugin_services *core;

void dpt_error_set(const char *format, ...) {
    char text[DPT_MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    core->error_set(text);
}

const char *dpt_error_message(void) {
    return core->error_message();
}

dpt_status dpt_tensor_create(dpt_tensor *tensor, dpt_device *device, dpt_dtype dtype,
                             const dpt_shape *shape) {
    return core->tensor_create(tensor, device, dtype, shape);
}

void dpt_tensor_release(dpt_tensor *tensor) {
    core->tensor_release(tensor);
}

typedef struct version_text {
    char text[32];
} version_text;

/* cuDNN, cuBLASLt and NCCL all give 10000 major + 100 minor + patch. */
static version_text library_version(size_t version) {
    version_text result;
    snprintf(result.text, sizeof result.text, "%zu.%zu.%zu", version / 10000, version / 100 % 100,
             version % 100);
    return result;
}

/* Once attention has run, further lines say how. */
static const char *describe(void) {
    static char line[768];
    char driver_text[48] = "no driver";
    int driver = 0;
    if (cudaDriverGetVersion(&driver) == cudaSuccess && driver > 0) {
        snprintf(driver_text, sizeof driver_text, "a driver for CUDA %d.%d", driver / 1000,
                 driver % 1000 / 10);
    }
    int nccl = 0;
    ncclGetVersion(&nccl);
    snprintf(line, sizeof line, "CUDA %d.%d, cuDNN %s, cuBLASLt %s, NCCL %s, %s",
             CUDART_VERSION / 1000, CUDART_VERSION % 1000 / 10,
             library_version(cudnnGetVersion()).text, library_version(cublasLtGetVersion()).text,
             library_version(nccl).text, driver_text);
    dpt_cuda_describe_attention(line, sizeof line);
    return line;
}

__attribute__((visibility("default"))) dpt_plugin_entry dpt_plugin_open;

const dpt_plugin *dpt_plugin_open(const dpt_plugin_services *services) {
    static const dpt_plugin plugin = {
        .version = DPT_PLUGIN_VERSION,
        .describe = describe,
        .count_cards = dpt_cuda_count_cards,
        .describe_card = dpt_cuda_describe_card,
        .open_card = dpt_cuda_open_card,
        .close_card = dpt_cuda_close_card,
    };
    core = services;
    return &plugin;
}
