/* Choosing one of cuDNN's engines for a graph. */
#ifndef DPT_BACKEND_CUDA_ENGINE_H
#define DPT_BACKEND_CUDA_ENGINE_H

#include "backend/cuda/descriptor.h"
#include "core/device.h"

/* What plans assume of every address; the engines that use tensor cores need it. */
enum { DPT_ENGINE_ALIGNMENT = 16 };

/* The card to plan for; set one member. Only a plan made with a handle may be executed. */
typedef struct dpt_engine_card {
    cudnnHandle_t handle;
    dpt_descriptor description; /* a DEVICEPROP descriptor, which needs no card */
} dpt_engine_card;

typedef struct dpt_engine {
    dpt_descriptor execution; /* NULL until one is chosen */
    size_t workspace_bytes;
    dpt_descriptor graph, configuration; /* what `execution` was made from, and may refer to */
} dpt_engine;

typedef struct dpt_engine_search {
    dpt_engine_card card;
    dpt_arithmetic arithmetic; /* strict only if the operands are f32 */
    size_t most_workspace;
    bool needs_tensor_cores;
    cudnnStatus_t failure; /* the last that means more than an engine not suiting the problem */
} dpt_engine_search;

enum { DPT_ENGINE_DIMENSIONS = 4 };

typedef struct dpt_engine_tensor {
    int role; /* its number in the graph, from 0 */
    bool is_bf16, is_virtual, is_on_host;
    const int64_t *sizes, *strides; /* DPT_ENGINE_DIMENSIONS of each */
} dpt_engine_tensor;

/* How an execution names the tensor in that role. */
static inline int64_t dpt_engine_id(int role) {
    return role + 1;
}

dpt_status dpt_engine_build_tensor(const dpt_engine_tensor *tensor, dpt_descriptor *built);

/* Gives the engine its graph. */
dpt_status dpt_engine_describe(dpt_engine_card card, const dpt_descriptor *operations, int count,
                               dpt_engine *engine);

/* Takes the first of the heuristic's engines that will do, if there is one. */
void dpt_engine_choose(dpt_engine_search *search, cudnnBackendHeurMode_t mode, dpt_engine *engine);

void dpt_engine_release(dpt_engine *engine);

#endif
