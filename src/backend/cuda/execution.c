#include "backend/cuda/execution.h"

static cudnnHandle_t handle;

dpt_status dpt_execution_card(dpt_engine_card *card) {
    if (!handle) {
        cudnnHandle_t created = NULL;
        DPT_TRY(dpt_cudnn_check(cudnnCreate(&created), "cudnnCreate"));
        handle = created;
    }
    *card = (dpt_engine_card){.handle = handle};
    return dpt_cudnn_check(cudnnSetStream(handle, dpt_cuda_stream(DPT_STREAM_COMPUTE)),
                           "cudnnSetStream");
}

dpt_status dpt_execution_queue(const dpt_engine *engine, const dpt_execution *execution) {
    const dpt_attribute attributes[] = {
        {CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, CUDNN_TYPE_INT64, execution->count, execution->ids},
        {CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, execution->count,
         execution->addresses},
        {CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, 1, &execution->workspace},
    };
    DPT_SCOPED_DESCRIPTOR pack = NULL;
    DPT_TRY(dpt_cudnn_check(dpt_descriptor_build(&pack, CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR,
                                                 attributes, DPT_COUNT_OF(attributes)),
                            execution->what));
    return dpt_cudnn_check(cudnnBackendExecute(handle, engine->execution, pack), execution->what);
}
