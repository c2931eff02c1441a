#include "backend/cuda/engine.h"

enum {
    MOST_CONFIGURATIONS = 128,
    MOST_NOTES = 32, /* with room for those of later versions */
};

dpt_status dpt_engine_build_tensor(const dpt_engine_tensor *tensor, dpt_descriptor *built) {
    const cudnnDataType_t type = tensor->is_bf16 ? CUDNN_DATA_BFLOAT16 : CUDNN_DATA_FLOAT;
    const int64_t id = dpt_engine_id(tensor->role);
    const int64_t alignment = DPT_ENGINE_ALIGNMENT;
    const dpt_attribute attributes[] = {
        {CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, 1, &type},
        {CUDNN_ATTR_TENSOR_DIMENSIONS, CUDNN_TYPE_INT64, DPT_ENGINE_DIMENSIONS, tensor->sizes},
        {CUDNN_ATTR_TENSOR_STRIDES, CUDNN_TYPE_INT64, DPT_ENGINE_DIMENSIONS, tensor->strides},
        {CUDNN_ATTR_TENSOR_UNIQUE_ID, CUDNN_TYPE_INT64, 1, &id},
        {CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, CUDNN_TYPE_INT64, 1, &alignment},
        {CUDNN_ATTR_TENSOR_IS_VIRTUAL, CUDNN_TYPE_BOOLEAN, 1, &tensor->is_virtual},
        {CUDNN_ATTR_TENSOR_IS_BY_VALUE, CUDNN_TYPE_BOOLEAN, 1, &tensor->is_on_host},
    };
    return dpt_cudnn_check(dpt_descriptor_build(built, CUDNN_BACKEND_TENSOR_DESCRIPTOR, attributes,
                                                DPT_COUNT_OF(attributes)),
                           "describing a tensor");
}

dpt_status dpt_engine_describe(dpt_engine_card card, const dpt_descriptor *operations, int count,
                               dpt_engine *engine) {
    const dpt_attribute members[] = {
        {CUDNN_ATTR_OPERATIONGRAPH_OPS, CUDNN_TYPE_BACKEND_DESCRIPTOR, count, operations},
        /* Only if there is one. */
        {CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, 1, &card.handle},
    };
    return dpt_cudnn_check(dpt_descriptor_build(&engine->graph,
                                                CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR, members,
                                                card.handle ? 2 : 1),
                           "describing a graph");
}

static bool succeeded(dpt_engine_search *search, cudnnStatus_t result) {
    if (result != CUDNN_STATUS_SUCCESS &&
        CUDNN_STATUS_CATEGORY(result) != CUDNN_STATUS_NOT_SUPPORTED) {
        search->failure = result;
    }
    return result == CUDNN_STATUS_SUCCESS;
}

static bool is_forbidden(dpt_arithmetic arithmetic, cudnnBackendNumericalNote_t note) {
    switch (note) {
    case CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS:
    case CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION:
        return true;
    case CUDNN_NUMERICAL_NOTE_TENSOR_CORE: /* with f32 it means TF32 */
        return arithmetic.is_strict;
    case CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC:
        return arithmetic.is_deterministic;
    default:
        return false;
    }
}

static bool has_suitable_notes(dpt_engine_search *search, dpt_descriptor configuration) {
    DPT_SCOPED_DESCRIPTOR engine = NULL;
    cudnnBackendNumericalNote_t notes[MOST_NOTES];
    int64_t count = 0;
    if (!succeeded(search,
                   cudnnBackendCreateDescriptor(CUDNN_BACKEND_ENGINE_DESCRIPTOR, &engine)) ||
        !succeeded(search,
                   cudnnBackendGetAttribute(configuration, CUDNN_ATTR_ENGINECFG_ENGINE,
                                            CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &count, &engine)) ||
        !succeeded(search, cudnnBackendGetAttribute(engine, CUDNN_ATTR_ENGINE_NUMERICAL_NOTE,
                                                    CUDNN_TYPE_NUMERICAL_NOTE, MOST_NOTES, &count,
                                                    notes))) {
        return false;
    }
    bool has_tensor_cores = false;
    for (int64_t index = 0; index < dpt_min(count, MOST_NOTES); index++) {
        if (is_forbidden(search->arithmetic, notes[index])) {
            return false;
        }
        has_tensor_cores |= notes[index] == CUDNN_NUMERICAL_NOTE_TENSOR_CORE;
    }
    return has_tensor_cores || !search->needs_tensor_cores;
}

/* Completes the engine if the configuration will do, and then takes it. */
static void try_configuration(dpt_engine_search *search, dpt_descriptor *configuration,
                              dpt_engine *engine) {
    const dpt_attribute source = {CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG,
                                  CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, configuration};
    int64_t workspace = 0;
    int64_t count = 0;
    if (has_suitable_notes(search, *configuration) &&
        succeeded(search,
                  dpt_descriptor_build(&engine->execution, CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR,
                                       &source, 1)) &&
        succeeded(search, cudnnBackendGetAttribute(engine->execution,
                                                   CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE,
                                                   CUDNN_TYPE_INT64, 1, &count, &workspace)) &&
        (size_t)workspace <= search->most_workspace) {
        engine->workspace_bytes = workspace;
        engine->configuration = *configuration;
        *configuration = NULL;
    } else {
        dpt_descriptor_release(&engine->execution);
    }
}

void dpt_engine_choose(dpt_engine_search *search, cudnnBackendHeurMode_t mode, dpt_engine *engine) {
    const dpt_attribute attributes[] = {
        {CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &engine->graph},
        {CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, 1, &mode},
        {CUDNN_ATTR_ENGINEHEUR_DEVICEPROP, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1,
         &search->card.description},
    };
    /* With a handle, the graph already names the card. */
    const int count = DPT_COUNT_OF(attributes) - (search->card.handle ? 1 : 0);
    DPT_SCOPED_DESCRIPTOR heuristics = NULL;
    int64_t offered = 0;
    if (!succeeded(search, dpt_descriptor_build(&heuristics, CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR,
                                                attributes, count)) ||
        !succeeded(search,
                   cudnnBackendGetAttribute(heuristics, CUDNN_ATTR_ENGINEHEUR_RESULTS,
                                            CUDNN_TYPE_BACKEND_DESCRIPTOR, 0, &offered, NULL))) {
        return;
    }
    dpt_descriptor configurations[MOST_CONFIGURATIONS] = {0};
    int64_t created = 0;
    while (created < dpt_min(offered, MOST_CONFIGURATIONS) &&
           succeeded(search, cudnnBackendCreateDescriptor(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR,
                                                          &configurations[created]))) {
        created++;
    }
    if (created > 0 &&
        succeeded(search, cudnnBackendGetAttribute(heuristics, CUDNN_ATTR_ENGINEHEUR_RESULTS,
                                                   CUDNN_TYPE_BACKEND_DESCRIPTOR, created, &offered,
                                                   configurations))) {
        for (int64_t index = 0; index < dpt_min(offered, created) && !engine->execution; index++) {
            try_configuration(search, &configurations[index], engine);
        }
    }
    for (int64_t index = 0; index < created; index++) {
        dpt_descriptor_release(&configurations[index]);
    }
}

void dpt_engine_release(dpt_engine *engine) {
    dpt_descriptor_release(&engine->execution);
    dpt_descriptor_release(&engine->configuration);
    dpt_descriptor_release(&engine->graph);
}
