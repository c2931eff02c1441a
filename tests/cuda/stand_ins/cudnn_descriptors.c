#include "cudnn_descriptors.h"

#include <stdlib.h>
#include <string.h>

#include "cudnn_graphs.h"

/* The linker's --wrap sends callers to `watched`, and `real` to the library. */
#define WRAPPED(call, real, watched)                                                               \
    __typeof__(call)(real) __asm__("__real_" #call);                                               \
    __typeof__(call)(watched) __asm__("__wrap_" #call)

WRAPPED(cudnnBackendCreateDescriptor, real_create, stand_in_cudnn_create);
WRAPPED(cudnnBackendDestroyDescriptor, real_destroy, stand_in_cudnn_destroy);
WRAPPED(cudnnBackendSetAttribute, real_set, stand_in_cudnn_set);
WRAPPED(cudnnBackendGetAttribute, real_get, stand_in_cudnn_get);
WRAPPED(cudnnBackendFinalize, real_finalize, stand_in_cudnn_finalize);

/* An H100, in the form that cuDNN serialises device properties. */
static const char described_card[] =
    "{\"deviceVer\":900,\"multiProcessorCount\":132,\"warpSize\":32,"
    "\"maxSharedMemoryPerBlock\":49152,\"maxSharedMemoryPerBlockOptin\":232448,"
    "\"reservedSharedMemoryPerBlock\":1024,\"maxRegistersPerSM\":65536,\"maxCtasPerSM\":32,"
    "\"maxThreadsPerBlock\":1024,\"maxThreadsPerSM\":2048,\"regsPerBlock\":65536,"
    "\"totalGlobalMem\":85000000000,\"smClockRateKHz\":1980000,\"l2CacheSize\":52428800,"
    "\"maxBlockSize\":[1024,1024,64],\"memClockRateKHz\":2619000,"
    "\"maxGridSize\":[2147483647,65535,65535],\"supportCoopLaunch\":1,\"pciDeviceId\":0,"
    "\"isTccDriver\":0,\"cudaDeviceId\":0,\"driverVer\":13000,\"deviceName\":\"stand-in\"}";

typedef struct shadow {
    struct shadow *next;
    cudnnBackendDescriptor_t descriptor;
    cudnnBackendDescriptorType_t kind;
    bool is_final;
    stand_in_tensor tensor;
    stand_in_operation operation; /* a convolution descriptor fills in its own part */
    stand_in_node node;           /* so does that of a pointwise operation or a reduction */
    stand_in_pack pack;
} shadow;

enum { BUCKETS = 1021 };
static shadow *shadows[BUCKETS];

static shadow **link_to(cudnnBackendDescriptor_t descriptor) {
    shadow **link = &shadows[(uintptr_t)descriptor % BUCKETS];
    while (*link && (*link)->descriptor != descriptor) {
        link = &(*link)->next;
    }
    return link;
}

static shadow *shadow_of(cudnnBackendDescriptor_t descriptor) {
    shadow *found = *link_to(descriptor);
    STAND_IN_REQUIRE(found, "cuDNN: descriptor %p was never made, or is destroyed", descriptor);
    return found;
}

static const shadow *final_shadow(cudnnBackendDescriptor_t descriptor,
                                  cudnnBackendDescriptorType_t kind, const char *name) {
    const shadow *found = shadow_of(descriptor);
    STAND_IN_REQUIRE(found->kind == kind && found->is_final, "cuDNN: expected a finalised %s",
                     name);
    return found;
}

const stand_in_operation *stand_in_plan_operation(cudnnBackendDescriptor_t plan) {
    const shadow *found = final_shadow(plan, CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR, "plan");
    STAND_IN_REQUIRE(found->operation.exists, "cuDNN: the plan's operation is not modelled");
    return &found->operation;
}

const stand_in_pack *stand_in_variant_pack(cudnnBackendDescriptor_t pack) {
    return &final_shadow(pack, CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR, "variant pack")->pack;
}

cudnnStatus_t stand_in_cudnn_create(cudnnBackendDescriptorType_t kind,
                                    cudnnBackendDescriptor_t *descriptor) {
    STAND_IN_LOCKED;
    const cudnnStatus_t status = real_create(kind, descriptor);
    if (status == CUDNN_STATUS_SUCCESS) {
        const shadow made = {.descriptor = *descriptor,
                             .kind = kind,
                             .node.action = stand_in_action_of(kind),
                             .operation.convolution = {.alpha = 1, .precision = STAND_IN_F32}};
        *link_to(*descriptor) = stand_in_duplicate(&made, sizeof made);
    }
    return status;
}

cudnnStatus_t stand_in_cudnn_destroy(cudnnBackendDescriptor_t descriptor) {
    STAND_IN_LOCKED;
    if (descriptor) {
        shadow *found = shadow_of(descriptor);
        *link_to(descriptor) = found->next;
        free(found);
    }
    return real_destroy(descriptor);
}

/* A setting that the real library has accepted, so `values` has the attribute's type. */
typedef struct setting {
    cudnnBackendAttributeName_t name;
    cudnnBackendAttributeType_t type;
    int64_t count;
    const void *values;
} setting;

static void take_integers(int64_t *to, int64_t count, setting given) {
    STAND_IN_REQUIRE(given.count == count, "cuDNN: only 2-D convolutions of 4-D tensors are "
                                           "modelled");
    memcpy(to, given.values, count * sizeof *to);
}

static const shadow *given_descriptor(setting given) {
    STAND_IN_REQUIRE(given.count == 1, "cuDNN: only graphs of one convolution are modelled");
    return shadow_of(*(const cudnnBackendDescriptor_t *)given.values);
}

static void set_on_tensor(stand_in_tensor *tensor, setting given) {
    switch (given.name) {
    case CUDNN_ATTR_TENSOR_DATA_TYPE: {
        const cudnnDataType_t type = *(const cudnnDataType_t *)given.values;
        STAND_IN_REQUIRE(type == CUDNN_DATA_FLOAT || type == CUDNN_DATA_BFLOAT16,
                         "cuDNN: data type %d is not modelled", type);
        tensor->view.is_bf16 = type == CUDNN_DATA_BFLOAT16;
        return;
    }
    case CUDNN_ATTR_TENSOR_DIMENSIONS:
        take_integers(tensor->view.sizes, STAND_IN_AXES, given);
        return;
    case CUDNN_ATTR_TENSOR_STRIDES:
        take_integers(tensor->view.strides, STAND_IN_AXES, given);
        return;
    case CUDNN_ATTR_TENSOR_UNIQUE_ID:
        take_integers(&tensor->uid, 1, given);
        return;
    case CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT:
        take_integers(&tensor->alignment, 1, given);
        return;
    case CUDNN_ATTR_TENSOR_IS_VIRTUAL:
        tensor->is_virtual = *(const bool *)given.values;
        return;
    case CUDNN_ATTR_TENSOR_IS_BY_VALUE:
        tensor->is_by_value = *(const bool *)given.values;
        return;
    default:
        stand_in_fail("cuDNN: tensor attribute %d is not modelled", given.name);
    }
}

static void set_on_convolution(stand_in_convolution *convolution, setting given) {
    switch (given.name) {
    case CUDNN_ATTR_CONVOLUTION_COMP_TYPE:
        STAND_IN_REQUIRE(*(const cudnnDataType_t *)given.values == CUDNN_DATA_FLOAT,
                         "cuDNN: f32 and bf16 convolutions compute in CUDNN_DATA_FLOAT");
        return;
    case CUDNN_ATTR_CONVOLUTION_CONV_MODE:
        convolution->flips_filter =
            *(const cudnnConvolutionMode_t *)given.values == CUDNN_CONVOLUTION;
        return;
    case CUDNN_ATTR_CONVOLUTION_DILATIONS:
        take_integers(convolution->dilations, 2, given);
        return;
    case CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES:
        take_integers(convolution->strides, 2, given);
        return;
    case CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS:
        take_integers(convolution->before, 2, given);
        return;
    case CUDNN_ATTR_CONVOLUTION_POST_PADDINGS:
        take_integers(convolution->after, 2, given);
        return;
    default:
        return;
    }
}

static void take_tensor(stand_in_operation *operation, stand_in_role role, setting given) {
    const stand_in_tensor *tensor = &given_descriptor(given)->tensor;
    operation->convolution.tensors[role] = tensor->view;
    operation->uids[role] = tensor->uid;
    operation->alignments[role] = tensor->alignment;
}

static double take_scale(setting given) {
    return given.type == CUDNN_TYPE_DOUBLE ? *(const double *)given.values
                                           : *(const float *)given.values;
}

static void take_geometry(stand_in_convolution *convolution, setting given) {
    const stand_in_convolution *from = &given_descriptor(given)->operation.convolution;
    convolution->flips_filter = from->flips_filter;
    for (int axis = 0; axis < 2; axis++) {
        convolution->strides[axis] = from->strides[axis];
        convolution->dilations[axis] = from->dilations[axis];
        convolution->before[axis] = from->before[axis];
        convolution->after[axis] = from->after[axis];
    }
}

static void set_on_operation(stand_in_operation *operation, stand_in_role result, setting given) {
    operation->exists = true;
    operation->convolution.result = result;
    switch (given.name) {
    case CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X:
    case CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX:
    case CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X:
        take_tensor(operation, STAND_IN_X, given);
        return;
    case CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W:
    case CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W:
    case CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW:
        take_tensor(operation, STAND_IN_W, given);
        return;
    case CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y:
    case CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY:
    case CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY:
        take_tensor(operation, STAND_IN_Y, given);
        return;
    case CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA:
    case CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA:
    case CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA:
        operation->convolution.alpha = take_scale(given);
        return;
    case CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA:
    case CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA:
    case CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA:
        operation->convolution.beta = take_scale(given);
        return;
    case CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC:
    case CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC:
    case CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC:
        take_geometry(&operation->convolution, given);
        return;
    default:
        stand_in_fail("cuDNN: operation attribute %d is not modelled", given.name);
    }
}

static void set_on_pack(stand_in_pack *pack, setting given) {
    STAND_IN_REQUIRE(given.count <= STAND_IN_MAX_PACKED, "cuDNN: the variant pack is too long");
    switch (given.name) {
    case CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS:
        pack->uid_count = given.count;
        memcpy(pack->uids, given.values, given.count * sizeof *pack->uids);
        return;
    case CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS:
        pack->pointer_count = given.count;
        memcpy(pack->pointers, given.values, given.count * sizeof *pack->pointers);
        return;
    case CUDNN_ATTR_VARIANT_PACK_WORKSPACE:
        pack->workspace = *(void *const *)given.values;
        return;
    default:
        stand_in_fail("cuDNN: variant pack attribute %d is not modelled", given.name);
    }
}

/* Asks the real library how the configuration's engine computes. */
static void take_notes(stand_in_operation *operation, cudnnBackendDescriptor_t configuration) {
    cudnnBackendDescriptor_t engine = NULL;
    cudnnBackendNumericalNote_t notes[CUDNN_NUMERICAL_NOTE_TYPE_COUNT];
    int64_t count = 0;
    const bool has_failed =
        real_create(CUDNN_BACKEND_ENGINE_DESCRIPTOR, &engine) ||
        real_get(configuration, CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1,
                 &count, &engine) ||
        real_get(engine, CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE,
                 CUDNN_NUMERICAL_NOTE_TYPE_COUNT, &count, notes);
    STAND_IN_REQUIRE(!has_failed, "cuDNN: cannot read the notes of a plan's engine");
    real_destroy(engine);
    stand_in_precision *precision = &operation->convolution.precision;
    for (int64_t index = 0; index < count; index++) {
        if (notes[index] == CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS) {
            *precision = STAND_IN_BF16;
        } else if (notes[index] == CUDNN_NUMERICAL_NOTE_TENSOR_CORE && *precision == STAND_IN_F32) {
            *precision = STAND_IN_TF32;
        } else if (notes[index] == CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC) {
            operation->is_nondeterministic = true;
        }
    }
}

static stand_in_operation gather_operations(setting given) {
    const cudnnBackendDescriptor_t *members = given.values;
    if (shadow_of(members[0])->operation.exists) {
        return given_descriptor(given)->operation;
    }
    STAND_IN_REQUIRE(given.count <= STAND_IN_MAX_NODES, "cuDNN: the graph is too long");
    stand_in_graph *graph = stand_in_graph_create();
    for (; graph->count < given.count; graph->count++) {
        graph->nodes[graph->count] = shadow_of(members[graph->count])->node;
        STAND_IN_REQUIRE(graph->nodes[graph->count].action != STAND_IN_NO_ACTION,
                         "cuDNN: an operation of the graph is not modelled");
    }
    return (stand_in_operation){.exists = true, .graph = graph};
}

static bool set_on_node(stand_in_node *node, setting given) {
    if (given.type != CUDNN_TYPE_BACKEND_DESCRIPTOR) {
        return stand_in_node_take_value(node, given.name, given.values);
    }
    const shadow *part = *link_to(*(const cudnnBackendDescriptor_t *)given.values);
    return part && stand_in_node_take_part(node, given.name, &part->tensor, &part->node);
}

static void hand_on(shadow *to, setting given) {
    switch (given.name) {
    case CUDNN_ATTR_OPERATIONGRAPH_OPS: {
        const bool has_handle = to->operation.has_handle;
        to->operation = gather_operations(given);
        to->operation.has_handle = has_handle;
        return;
    }
    case CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH:
    case CUDNN_ATTR_ENGINE_OPERATION_GRAPH:
    case CUDNN_ATTR_ENGINECFG_ENGINE:
        to->operation = given_descriptor(given)->operation;
        return;
    case CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG:
        to->operation = given_descriptor(given)->operation;
        take_notes(&to->operation, given_descriptor(given)->descriptor);
        return;
    default:
        return;
    }
}

static void remember(shadow *target, setting given) {
    switch (target->kind) {
    case CUDNN_BACKEND_TENSOR_DESCRIPTOR:
        set_on_tensor(&target->tensor, given);
        return;
    case CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR:
        set_on_convolution(&target->operation.convolution, given);
        return;
    case CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR:
        set_on_operation(&target->operation, STAND_IN_Y, given);
        return;
    case CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR:
        set_on_operation(&target->operation, STAND_IN_X, given);
        return;
    case CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR:
        set_on_operation(&target->operation, STAND_IN_W, given);
        return;
    case CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR:
        set_on_pack(&target->pack, given);
        return;
    default:
        if (!set_on_node(&target->node, given)) {
            hand_on(target, given);
        }
    }
}

/* The handle is the stand-ins' own, so the real library must not see it. */
static cudnnStatus_t take_handle(shadow *graph, setting given) {
    STAND_IN_REQUIRE(given.name == CUDNN_ATTR_OPERATIONGRAPH_HANDLE &&
                         graph->kind == CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR,
                     "cuDNN: only the handle of an operation graph is modelled");
    STAND_IN_REQUIRE(given.type == CUDNN_TYPE_HANDLE && given.count == 1 && !graph->is_final,
                     "cuDNN: a graph takes one CUDNN_TYPE_HANDLE, before it is finalised");
    stand_in_cudnn_check_handle(*(const cudnnHandle_t *)given.values, "cudnnBackendSetAttribute");
    graph->operation.has_handle = true;
    return CUDNN_STATUS_SUCCESS;
}

cudnnBackendDescriptor_t stand_in_cudnn_described_card(void) {
    static cudnnBackendDescriptor_t card;
    if (!card) {
        const bool has_failed = real_create(CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR, &card) ||
                                real_set(card, CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION,
                                         CUDNN_TYPE_CHAR, sizeof described_card, described_card) ||
                                real_finalize(card);
        STAND_IN_REQUIRE(!has_failed, "cuDNN: the card's description was refused");
    }
    return card;
}

/* Tells the heuristics what a real handle would have. */
static void supply_card(cudnnBackendDescriptor_t heuristics) {
    cudnnBackendDescriptor_t card = stand_in_cudnn_described_card();
    const cudnnStatus_t status = real_set(heuristics, CUDNN_ATTR_ENGINEHEUR_DEVICEPROP,
                                          CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &card);
    STAND_IN_REQUIRE(status == CUDNN_STATUS_SUCCESS, "cuDNN: the heuristics refused the card");
}

cudnnStatus_t stand_in_cudnn_set(cudnnBackendDescriptor_t descriptor,
                                 cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type,
                                 int64_t count, const void *values) {
    STAND_IN_LOCKED;
    shadow *target = shadow_of(descriptor);
    const setting given = {name, type, count, values};
    if (type == CUDNN_TYPE_HANDLE || name == CUDNN_ATTR_OPERATIONGRAPH_HANDLE) {
        return take_handle(target, given);
    }
    if (name == CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG &&
        given_descriptor(given)->operation.graph) {
        target->operation = given_descriptor(given)->operation;
        return CUDNN_STATUS_SUCCESS;
    }
    const cudnnStatus_t status = real_set(descriptor, name, type, count, values);
    if (status == CUDNN_STATUS_SUCCESS) {
        remember(target, given);
    }
    return status;
}

static bool has_made_up_engine(const shadow *described) {
    return described->operation.graph && described->kind != CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR;
}

cudnnStatus_t stand_in_cudnn_get(cudnnBackendDescriptor_t descriptor,
                                 cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type,
                                 int64_t room, int64_t *count, void *values) {
    STAND_IN_LOCKED;
    const shadow *source = shadow_of(descriptor);
    const cudnnStatus_t status =
        has_made_up_engine(source)
            ? stand_in_engine_get(&source->operation, name, count ? count : &(int64_t){0}, values)
            : real_get(descriptor, name, type, room, count, values);
    if (status == CUDNN_STATUS_SUCCESS && values &&
        (name == CUDNN_ATTR_ENGINEHEUR_RESULTS || name == CUDNN_ATTR_ENGINECFG_ENGINE)) {
        const cudnnBackendDescriptor_t *filled = values;
        for (int64_t index = 0; index < room && (!count || index < *count); index++) {
            shadow_of(filled[index])->operation = source->operation;
        }
    }
    return status;
}

cudnnStatus_t stand_in_cudnn_finalize(cudnnBackendDescriptor_t descriptor) {
    STAND_IN_LOCKED;
    shadow *target = shadow_of(descriptor);
    if (has_made_up_engine(target)) {
        const cudnnStatus_t outcome = stand_in_engine_finalize(target->kind, &target->operation);
        target->is_final = outcome == CUDNN_STATUS_SUCCESS;
        return outcome;
    }
    if (target->kind == CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR && target->operation.has_handle) {
        supply_card(descriptor);
    }
    const cudnnStatus_t status = real_finalize(descriptor);
    if (status != CUDNN_STATUS_SUCCESS) {
        return status;
    }
    target->is_final = true;
    if (target->kind == CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR) {
        int64_t count = 0;
        return real_get(descriptor, CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64, 1,
                        &count, &target->operation.workspace_bytes);
    }
    return status;
}
