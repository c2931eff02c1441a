/* Running cuDNN's plans on the compute stream. */
#ifndef DPT_BACKEND_CUDA_EXECUTION_H
#define DPT_BACKEND_CUDA_EXECUTION_H

#include "backend/cuda/card.h"
#include "backend/cuda/engine.h"

/* The open card, to plan for. It starts cuDNN at the first call, and never stops it. */
dpt_status dpt_execution_card(dpt_engine_card *card);

typedef struct dpt_execution {
    const char *what; /* for messages */
    int count;
    const int64_t *ids; /* of the graph's tensors */
    void *const *addresses;
    void *workspace;
} dpt_execution;

dpt_status dpt_execution_queue(const dpt_engine *engine, const dpt_execution *execution);

static inline bool dpt_execution_is_aligned(const dpt_tensor *tensor) {
    return (uintptr_t)dpt_tensor_data(tensor) % DPT_ENGINE_ALIGNMENT == 0;
}

#endif
