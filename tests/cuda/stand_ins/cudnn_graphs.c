#include "cudnn_graphs.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "schedule.h"

enum { WORKSPACE_BYTES = 4096, WORKSPACE_ALIGNMENT = 16 };
enum { WORKING, NO_ENGINE, NO_NVRTC, NO_LAUNCH };

static int condition(void) {
    static const char *const choices[] = {"working", "no_engine", "no_nvrtc", "no_launch", NULL};
    return stand_in_choice("STAND_IN_ATTENTION", choices);
}

stand_in_action stand_in_action_of(cudnnBackendDescriptorType_t kind) {
    switch (kind) {
    case CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR:
    case CUDNN_BACKEND_MATMUL_DESCRIPTOR:
        return STAND_IN_MATMUL;
    case CUDNN_BACKEND_OPERATION_RESHAPE_DESCRIPTOR:
        return STAND_IN_RESHAPE;
#if CUDNN_VERSION >= 91300
    case CUDNN_BACKEND_OPERATION_SDPA_FWD_DESCRIPTOR:
        return STAND_IN_ATTEND;
#endif
    default:
        return STAND_IN_NO_ACTION;
    }
}

static stand_in_action pointwise_action(cudnnPointwiseMode_t mode) {
    switch (mode) {
    case CUDNN_POINTWISE_MUL:
        return STAND_IN_MULTIPLY;
    case CUDNN_POINTWISE_SUB:
        return STAND_IN_SUBTRACT;
    case CUDNN_POINTWISE_EXP:
        return STAND_IN_EXPONENTIAL;
    case CUDNN_POINTWISE_IDENTITY:
        return STAND_IN_IDENTITY;
    default:
        stand_in_fail("cuDNN: pointwise mode %d is not modelled", mode);
    }
}

bool stand_in_node_take_value(stand_in_node *node, cudnnBackendAttributeName_t name,
                              const void *value) {
    switch (name) {
    case CUDNN_ATTR_POINTWISE_MODE:
        node->action = pointwise_action(*(const cudnnPointwiseMode_t *)value);
        return true;
    case CUDNN_ATTR_REDUCTION_OPERATOR:
        STAND_IN_REQUIRE(*(const cudnnReduceTensorOp_t *)value == CUDNN_REDUCE_TENSOR_ADD,
                         "cuDNN: reductions other than sums are not modelled");
        node->action = STAND_IN_SUM;
        return true;
    case CUDNN_ATTR_POINTWISE_MATH_PREC:
    case CUDNN_ATTR_REDUCTION_COMP_TYPE:
    case CUDNN_ATTR_MATMUL_COMP_TYPE:
        STAND_IN_REQUIRE(*(const cudnnDataType_t *)value == CUDNN_DATA_FLOAT,
                         "cuDNN: attention computes in CUDNN_DATA_FLOAT");
        return true;
    default:
        return false;
    }
}

bool stand_in_node_take_part(stand_in_node *node, cudnnBackendAttributeName_t name,
                             const stand_in_tensor *tensor, const stand_in_node *settings) {
    static const struct {
        cudnnBackendAttributeName_t name;
        int port;
    } ports[] = {
        {CUDNN_ATTR_OPERATION_POINTWISE_XDESC, STAND_IN_FIRST},
        {CUDNN_ATTR_OPERATION_POINTWISE_BDESC, STAND_IN_SECOND},
        {CUDNN_ATTR_OPERATION_POINTWISE_YDESC, STAND_IN_RESULT},
        {CUDNN_ATTR_OPERATION_REDUCTION_XDESC, STAND_IN_FIRST},
        {CUDNN_ATTR_OPERATION_REDUCTION_YDESC, STAND_IN_RESULT},
        {CUDNN_ATTR_OPERATION_MATMUL_ADESC, STAND_IN_FIRST},
        {CUDNN_ATTR_OPERATION_MATMUL_BDESC, STAND_IN_SECOND},
        {CUDNN_ATTR_OPERATION_MATMUL_CDESC, STAND_IN_RESULT},
        {CUDNN_ATTR_OPERATION_RESHAPE_XDESC, STAND_IN_FIRST},
        {CUDNN_ATTR_OPERATION_RESHAPE_YDESC, STAND_IN_RESULT},
#if CUDNN_VERSION >= 91300
        {CUDNN_ATTR_OPERATION_SDPA_FWD_QDESC, STAND_IN_FIRST},
        {CUDNN_ATTR_OPERATION_SDPA_FWD_KDESC, STAND_IN_SECOND},
        {CUDNN_ATTR_OPERATION_SDPA_FWD_VDESC, STAND_IN_THIRD},
        {CUDNN_ATTR_OPERATION_SDPA_FWD_SCALEDESC, STAND_IN_FOURTH},
        {CUDNN_ATTR_OPERATION_SDPA_FWD_ODESC, STAND_IN_RESULT},
        {CUDNN_ATTR_OPERATION_SDPA_FWD_STATSDESC, STAND_IN_SECOND_RESULT},
#endif
    };
    if (name == CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR ||
        name == CUDNN_ATTR_OPERATION_REDUCTION_DESC || name == CUDNN_ATTR_OPERATION_MATMUL_DESC) {
        node->action = settings->action;
        return true;
    }
    for (size_t index = 0; index < sizeof ports / sizeof *ports; index++) {
        if (ports[index].name == name) {
            node->ports[ports[index].port] = *tensor;
            return true;
        }
    }
    return false;
}

stand_in_graph *stand_in_graph_create(void) {
    static struct kept {
        struct kept *next;
        stand_in_graph graph;
    } * all;
    struct kept *made = stand_in_allocate(sizeof *made);
    made->next = all;
    all = made;
    return &made->graph;
}

/* Blocks add their shares of such a product with atomics. */
static bool sums_into_f32_memory(const stand_in_graph *graph) {
    for (const stand_in_node *node = graph->nodes; node < graph->nodes + graph->count; node++) {
        const stand_in_tensor *result = &node->ports[STAND_IN_RESULT];
        if (node->action == STAND_IN_MATMUL && !result->is_virtual && !result->view.is_bf16) {
            return true;
        }
    }
    return false;
}

cudnnStatus_t stand_in_engine_finalize(cudnnBackendDescriptorType_t kind,
                                       stand_in_operation *operation) {
    if (kind != CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR) {
        return CUDNN_STATUS_SUCCESS;
    }
    stand_in_trace("compile");
    operation->is_nondeterministic = sums_into_f32_memory(operation->graph);
    return condition() == NO_NVRTC ? CUDNN_STATUS_NOT_SUPPORTED_RUNTIME_PREREQUISITE_MISSING
                                   : CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t stand_in_engine_get(const stand_in_operation *operation,
                                  cudnnBackendAttributeName_t name, int64_t *count, void *values) {
    *count = 1;
    switch (name) {
    case CUDNN_ATTR_ENGINEHEUR_RESULTS:
        *count = condition() == NO_ENGINE ? 0 : 1;
        return CUDNN_STATUS_SUCCESS;
    case CUDNN_ATTR_ENGINECFG_ENGINE:
        return CUDNN_STATUS_SUCCESS;
    case CUDNN_ATTR_ENGINE_NUMERICAL_NOTE:
        *(cudnnBackendNumericalNote_t *)values = sums_into_f32_memory(operation->graph)
                                                     ? CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC
                                                     : CUDNN_NUMERICAL_NOTE_TENSOR_CORE;
        return CUDNN_STATUS_SUCCESS;
    case CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE:
        *(int64_t *)values = WORKSPACE_BYTES;
        return CUDNN_STATUS_SUCCESS;
    default:
        stand_in_fail("cuDNN: attribute %d of attention's engine is not modelled", name);
    }
}

typedef struct execution {
    stand_in_graph graph;
    void *workspace;
} execution;

static void run_execution(void *closure) {
    execution *job = closure;
    stand_in_scribble(job->workspace, WORKSPACE_BYTES);
    stand_in_graph_run(&job->graph);
    free(job);
}

static const char *const CALL = "cudnnBackendExecute";

/* The tensors that are in memory, each once. */
typedef struct bindings {
    int64_t count;
    size_t bytes_moved; /* a result that the graph reads back counts twice */
    struct binding {
        int64_t uid;
        stand_in_range range; /* empty for a value on the host */
        bool is_written;
    } of[STAND_IN_MAX_PACKED];
} bindings;

static void bind(stand_in_tensor *tensor, bool is_written, const stand_in_pack *pack,
                 bindings *bound) {
    void *pointer = stand_in_pack_pointer(pack, tensor->uid);
    struct binding binding = {.uid = tensor->uid, .is_written = is_written};
    if (tensor->is_by_value) {
        STAND_IN_REQUIRE(pointer && !stand_in_memory_is_device(pointer) && !tensor->view.is_bf16,
                         "%s: a tensor by value must be a float on the host", CALL);
        tensor->value = *(const float *)pointer;
    } else {
        tensor->view.data = pointer;
        binding.range = stand_in_view_range(&tensor->view, is_written ? "a result" : "an operand");
        stand_in_memory_check(CALL, binding.range, tensor->alignment);
        STAND_IN_REQUIRE(!is_written || !stand_in_view_overlaps_itself(&tensor->view),
                         "%s: a result's strides make its elements overlap", CALL);
    }
    const size_t bytes = tensor->is_by_value ? 0 : stand_in_view_bytes(&tensor->view);
    for (int64_t index = 0; index < bound->count; index++) {
        if (bound->of[index].uid == tensor->uid) {
            STAND_IN_REQUIRE(!is_written, "%s: UID %" PRId64 " is written after its use", CALL,
                             tensor->uid);
            bound->bytes_moved += bound->of[index].is_written ? bytes : 0;
            return;
        }
    }
    bound->of[bound->count++] = binding;
    bound->bytes_moved += bytes;
}

/* Results may lie interleaved, so only their distance from the rest is checked. */
static void check_apart(const bindings *bound, stand_in_range workspace) {
    const struct binding *end = bound->of + bound->count;
    for (const struct binding *one = bound->of; one < end; one++) {
        stand_in_memory_check_apart(CALL, one->range, workspace);
        for (const struct binding *other = bound->of; other < end; other++) {
            if (one->is_written && !other->is_written) {
                stand_in_memory_check_apart(CALL, one->range, other->range);
            }
        }
    }
}

cudnnStatus_t stand_in_engine_execute(const stand_in_operation *operation,
                                      const stand_in_pack *pack, cudaStream_t stream) {
    if (condition() == NO_LAUNCH) {
        return CUDNN_STATUS_EXECUTION_FAILED_CUDA_DRIVER;
    }
    execution *job = stand_in_allocate(sizeof *job);
    job->graph = *operation->graph;
    job->workspace = pack->workspace;
    bindings bound = {0};
    for (int64_t node = 0; node < job->graph.count; node++) {
        for (int port = 0; port < STAND_IN_PORTS; port++) {
            stand_in_tensor *tensor = &job->graph.nodes[node].ports[port];
            if (tensor->alignment && !tensor->is_virtual) {
                bind(tensor, port >= STAND_IN_RESULT, pack, &bound);
            }
        }
    }
    STAND_IN_REQUIRE(pack->uid_count == bound.count && pack->pointer_count == bound.count,
                     "%s: the pack must have the graph's real tensors, and no others", CALL);
    const stand_in_range workspace = {"the workspace", pack->workspace, WORKSPACE_BYTES};
    stand_in_memory_check(CALL, workspace, WORKSPACE_ALIGNMENT);
    check_apart(&bound, workspace);
    stand_in_trace("attention");
    stand_in_enqueue_call(stream, "attention", bound.bytes_moved,
                          (stand_in_work){.run = run_execution, .closure = job});
    return CUDNN_STATUS_SUCCESS;
}
