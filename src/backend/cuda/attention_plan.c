/* Forward is one operation of cuDNN's. Backward is a graph of plain ones, which its engines know by
 * their pattern, so even the product with 1 and the order of the operands must stay. */
#include "backend/cuda/attention_plan.h"

#include "backend/kernels.h"

/* Before it, backward needs a padding mask unless the tokens are a multiple of 128. */
#define OLDEST_CUDNN 91600

enum {
    DIMENSIONS = 4,
    /* Enough for padded f32 copies of the tensors, but not for all the scores of a large batch. */
    WORKSPACE_PER_OUTPUT = 32,
    SPARE_WORKSPACE = 256 << 20,
};

/* What never leaves an engine's kernels. A name in _T is a transpose. */
enum {
    NONE = -1,
    MEAN_TERMS = DPT_FUSED_ROLES,
    UNSCALED_MEANS,
    SCORES,
    SCALED_SCORES,
    LOG_WEIGHTS,
    WEIGHTS,
    WEIGHTS_T,
    DWEIGHTS,
    CENTRED_DWEIGHTS,
    DSCALED_SCORES,
    DSCORES,
    DSCORES_T,
    KEY_BY_TOKEN,
    TENSORS,
};

_Static_assert((int)TENSORS <= DPT_FUSED_MOST_TENSORS, "a plan holds every tensor");

typedef enum layout { PACKED, BY_TOKEN, BY_HEAD, SQUARE, PER_QUERY, SCALAR } layout;

static const struct tensor_form {
    layout layout;
    bool is_bf16;
    bool is_transposed; /* in backward, where alone it matters */
} forms[TENSORS] = {
    [DPT_FUSED_QUERY] = {PACKED, true, false},
    [DPT_FUSED_KEY] = {PACKED, true, true},
    [DPT_FUSED_VALUE] = {PACKED, true, true},
    [DPT_FUSED_Y] = {BY_TOKEN, true, false},
    [DPT_FUSED_LOG_SUMS] = {PER_QUERY, false, false},
    [DPT_FUSED_SCALE] = {SCALAR, false, false},
    [DPT_FUSED_ONE] = {SCALAR, false, false},
    [DPT_FUSED_DY] = {BY_TOKEN, true, false},
    [DPT_FUSED_DQUERY] = {PACKED, true, false},
    [DPT_FUSED_DKEY] = {PACKED, true, false},
    [DPT_FUSED_DVALUE] = {PACKED, true, false},
    [DPT_FUSED_MEANS] = {PER_QUERY, false, false},
    [DPT_FUSED_DQUERY_SUMS] = {BY_HEAD, false, false},
    [MEAN_TERMS] = {BY_HEAD, false, false},
    [UNSCALED_MEANS] = {PER_QUERY, false, false},
    [SCORES] = {SQUARE, false, false},
    [SCALED_SCORES] = {SQUARE, false, false},
    [LOG_WEIGHTS] = {SQUARE, false, false},
    [WEIGHTS] = {SQUARE, false, false},
    [WEIGHTS_T] = {SQUARE, true, true},
    [DWEIGHTS] = {SQUARE, false, false},
    [CENTRED_DWEIGHTS] = {SQUARE, false, false},
    [DSCALED_SCORES] = {SQUARE, false, false},
    [DSCORES] = {SQUARE, false, false},
    [DSCORES_T] = {SQUARE, true, true},
    [KEY_BY_TOKEN] = {PACKED, true, false},
};

/* cuDNN lists dimensions as batch, heads, rows, columns whatever the layout. */
typedef struct geometry {
    int64_t sizes[DIMENSIONS], strides[DIMENSIONS];
} geometry;

static geometry geometry_of(const dpt_fused_problem *problem, layout layout) {
    const int64_t heads = problem->heads;
    const int64_t tokens = problem->tokens;
    const int64_t size = problem->head_size;
    if (layout == SCALAR) {
        return (geometry){{1, 1, 1, 1}, {1, 1, 1, 1}};
    }
    if (layout == PACKED || layout == BY_TOKEN) {
        const int64_t row = (layout == PACKED ? DPT_QKV_SECTIONS : 1) * heads * size;
        return (geometry){{problem->batch, heads, tokens, size}, {tokens * row, size, row, 1}};
    }
    const int64_t row = layout == SQUARE ? tokens : layout == BY_HEAD ? size : 1;
    return (geometry){{problem->batch, heads, tokens, row},
                      {heads * tokens * row, tokens * row, row, 1}};
}

static void swap_last_two(int64_t values[DIMENSIONS]) {
    const int64_t last = values[DIMENSIONS - 1];
    values[DIMENSIONS - 1] = values[DIMENSIONS - 2];
    values[DIMENSIONS - 2] = last;
}

/* It does nothing for NONE, or for a tensor that is built already. */
static dpt_status build_tensor(const dpt_fused_problem *problem, int role, dpt_fused_plan *plan) {
    if (role == NONE || plan->tensors[role]) {
        return DPT_OK;
    }
    const struct tensor_form *form = &forms[role];
    geometry shape = geometry_of(problem, form->layout);
    if (form->is_transposed && problem->pass == DPT_FUSED_BACKWARD) {
        swap_last_two(shape.sizes);
        swap_last_two(shape.strides);
    }
    const dpt_engine_tensor described = {.role = role,
                                         .is_bf16 = form->is_bf16,
                                         .is_virtual = role >= DPT_FUSED_ROLES,
                                         .is_on_host = form->layout == SCALAR,
                                         .sizes = shape.sizes,
                                         .strides = shape.strides};
    return dpt_engine_build_tensor(&described, &plan->tensors[role]);
}

typedef struct port {
    cudnnBackendAttributeName_t name;
    int role;
} port;

enum { MOST_PORTS = 6 };

typedef struct operation {
    cudnnBackendDescriptorType_t type;
    int port_count;
    port ports[MOST_PORTS];
    cudnnBackendAttributeName_t setting; /* where the plan's setting goes, if there is one */
} operation;

static dpt_status build_operation(const dpt_fused_problem *problem, const operation *operation,
                                  int index, dpt_fused_plan *plan) {
    dpt_attribute attributes[MOST_PORTS + 1];
    int count = 0;
    for (const port *port = operation->ports; port < operation->ports + operation->port_count;
         port++) {
        if (port->role != NONE) {
            DPT_TRY(build_tensor(problem, port->role, plan));
            attributes[count++] = (dpt_attribute){port->name, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1,
                                                  &plan->tensors[port->role]};
        }
    }
    if (plan->settings[index]) {
        attributes[count++] = (dpt_attribute){operation->setting, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1,
                                              &plan->settings[index]};
    }
    return dpt_cudnn_check(
        dpt_descriptor_build(&plan->operations[index], operation->type, attributes, count),
        "describing an operation of attention");
}

static dpt_status build_forward(dpt_engine_card card, const dpt_fused_problem *problem,
                                dpt_fused_plan *plan) {
#if CUDNN_VERSION >= OLDEST_CUDNN
    static const operation whole = {
        CUDNN_BACKEND_OPERATION_SDPA_FWD_DESCRIPTOR, MOST_PORTS,
        .ports = {
            {CUDNN_ATTR_OPERATION_SDPA_FWD_QDESC, DPT_FUSED_QUERY},
            {CUDNN_ATTR_OPERATION_SDPA_FWD_KDESC, DPT_FUSED_KEY},
            {CUDNN_ATTR_OPERATION_SDPA_FWD_VDESC, DPT_FUSED_VALUE},
            {CUDNN_ATTR_OPERATION_SDPA_FWD_ODESC, DPT_FUSED_Y},
            {CUDNN_ATTR_OPERATION_SDPA_FWD_STATSDESC, DPT_FUSED_LOG_SUMS},
            {CUDNN_ATTR_OPERATION_SDPA_FWD_SCALEDESC, DPT_FUSED_SCALE},
        }};
    DPT_TRY(build_operation(problem, &whole, 0, plan));
#else
    (void)problem; /* dpt_fused_plan_create has refused */
#endif
    return dpt_engine_describe(card, plan->operations, 1, &plan->engine);
}

typedef enum action { TIMES, MINUS, EXP, COPY, SUM_ROWS, MATMUL, TRANSPOSE } action;

typedef struct step {
    int result;
    action action;
    int first, second;
} step;

static const step backward_steps[DPT_FUSED_MOST_OPERATIONS] = {
    {MEAN_TERMS, TIMES, DPT_FUSED_DY, DPT_FUSED_Y},
    {UNSCALED_MEANS, SUM_ROWS, MEAN_TERMS, NONE},
    {DPT_FUSED_MEANS, TIMES, UNSCALED_MEANS, DPT_FUSED_ONE},

    {SCORES, MATMUL, DPT_FUSED_QUERY, DPT_FUSED_KEY},
    {SCALED_SCORES, TIMES, SCORES, DPT_FUSED_SCALE},
    {LOG_WEIGHTS, MINUS, SCALED_SCORES, DPT_FUSED_LOG_SUMS},
    {WEIGHTS, EXP, LOG_WEIGHTS, NONE},
    {WEIGHTS_T, TRANSPOSE, WEIGHTS, NONE},
    {DPT_FUSED_DVALUE, MATMUL, WEIGHTS_T, DPT_FUSED_DY},

    {DWEIGHTS, MATMUL, DPT_FUSED_DY, DPT_FUSED_VALUE},
    {CENTRED_DWEIGHTS, MINUS, DWEIGHTS, DPT_FUSED_MEANS},
    {DSCALED_SCORES, TIMES, CENTRED_DWEIGHTS, WEIGHTS},
    {DSCORES, TIMES, DSCALED_SCORES, DPT_FUSED_SCALE},
    {DSCORES_T, TRANSPOSE, DSCORES, NONE},
    {DPT_FUSED_DKEY, MATMUL, DSCORES_T, DPT_FUSED_QUERY},

    {KEY_BY_TOKEN, TRANSPOSE, DPT_FUSED_KEY, NONE},
    {DPT_FUSED_DQUERY_SUMS, MATMUL, DSCORES, KEY_BY_TOKEN},
    {DPT_FUSED_DQUERY, COPY, DPT_FUSED_DQUERY_SUMS, NONE},
};

static cudnnStatus_t build_setting(action action, dpt_descriptor *setting) {
    static const cudnnPointwiseMode_t modes[] = {[TIMES] = CUDNN_POINTWISE_MUL,
                                                 [MINUS] = CUDNN_POINTWISE_SUB,
                                                 [EXP] = CUDNN_POINTWISE_EXP,
                                                 [COPY] = CUDNN_POINTWISE_IDENTITY};
    const cudnnDataType_t f32 = CUDNN_DATA_FLOAT;
    const cudnnReduceTensorOp_t sum = CUDNN_REDUCE_TENSOR_ADD;
    switch (action) {
    case TRANSPOSE:
        return CUDNN_STATUS_SUCCESS;
    case MATMUL:
        return dpt_descriptor_build(
            setting, CUDNN_BACKEND_MATMUL_DESCRIPTOR,
            &(dpt_attribute){CUDNN_ATTR_MATMUL_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, 1, &f32}, 1);
    case SUM_ROWS:
        return dpt_descriptor_build(
            setting, CUDNN_BACKEND_REDUCTION_DESCRIPTOR,
            (dpt_attribute[]){
                {CUDNN_ATTR_REDUCTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, 1, &f32},
                {CUDNN_ATTR_REDUCTION_OPERATOR, CUDNN_TYPE_REDUCTION_OPERATOR_TYPE, 1, &sum}},
            2);
    default:
        return dpt_descriptor_build(
            setting, CUDNN_BACKEND_POINTWISE_DESCRIPTOR,
            (dpt_attribute[]){
                {CUDNN_ATTR_POINTWISE_MATH_PREC, CUDNN_TYPE_DATA_TYPE, 1, &f32},
                {CUDNN_ATTR_POINTWISE_MODE, CUDNN_TYPE_POINTWISE_MODE, 1, &modes[action]}},
            2);
    }
}

static operation operation_of(step step) {
    switch (step.action) {
    case TRANSPOSE:
        return (operation){CUDNN_BACKEND_OPERATION_RESHAPE_DESCRIPTOR, 2,
                           .ports = {{CUDNN_ATTR_OPERATION_RESHAPE_XDESC, step.first},
                                     {CUDNN_ATTR_OPERATION_RESHAPE_YDESC, step.result}}};
    case MATMUL:
        return (operation){CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR,
                           3,
                           {{CUDNN_ATTR_OPERATION_MATMUL_ADESC, step.first},
                            {CUDNN_ATTR_OPERATION_MATMUL_BDESC, step.second},
                            {CUDNN_ATTR_OPERATION_MATMUL_CDESC, step.result}},
                           CUDNN_ATTR_OPERATION_MATMUL_DESC};
    case SUM_ROWS:
        return (operation){CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR,
                           2,
                           {{CUDNN_ATTR_OPERATION_REDUCTION_XDESC, step.first},
                            {CUDNN_ATTR_OPERATION_REDUCTION_YDESC, step.result}},
                           CUDNN_ATTR_OPERATION_REDUCTION_DESC};
    default:
        return (operation){CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR,
                           3,
                           {{CUDNN_ATTR_OPERATION_POINTWISE_XDESC, step.first},
                            {CUDNN_ATTR_OPERATION_POINTWISE_BDESC, step.second},
                            {CUDNN_ATTR_OPERATION_POINTWISE_YDESC, step.result}},
                           CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR};
    }
}

/* Engines add into the queries' f32 sums in any order. Without those they keep to one order. */
static dpt_status build_backward(dpt_engine_card card, const dpt_fused_problem *problem,
                                 dpt_fused_plan *plan) {
    const int count = DPT_COUNT_OF(backward_steps) - (problem->is_deterministic ? 1 : 0);
    for (int index = 0; index < count; index++) {
        step step = backward_steps[index];
        if (index == count - 1) {
            step.result = DPT_FUSED_DQUERY;
        }
        DPT_TRY(dpt_cudnn_check(build_setting(step.action, &plan->settings[index]),
                                "describing an operation of attention"));
        const operation operation = operation_of(step);
        DPT_TRY(build_operation(problem, &operation, index, plan));
    }
    return dpt_engine_describe(card, plan->operations, count, &plan->engine);
}

dpt_status dpt_fused_plan_create(dpt_engine_card card, const dpt_fused_problem *problem,
                                 dpt_fused_plan *plan) {
    DPT_REQUIRE(CUDNN_VERSION >= OLDEST_CUDNN && cudnnGetVersion() >= OLDEST_CUDNN,
                "the fused form needs cuDNN %d.%d, both to build and to run", OLDEST_CUDNN / 10000,
                OLDEST_CUDNN / 100 % 100);
    DPT_TRY(problem->pass == DPT_FUSED_FORWARD ? build_forward(card, problem, plan)
                                               : build_backward(card, problem, plan));
    const size_t outputs = problem->batch * problem->tokens * problem->heads * problem->head_size;
    dpt_engine_search search = {.card = card,
                                .arithmetic.is_deterministic = problem->is_deterministic,
                                .most_workspace = WORKSPACE_PER_OUTPUT * outputs + SPARE_WORKSPACE};
    dpt_engine_choose(&search, CUDNN_HEUR_MODE_A, &plan->engine);
    if (!plan->engine.execution) {
        dpt_engine_choose(&search, CUDNN_HEUR_MODE_FALLBACK, &plan->engine);
    }
    if (plan->engine.execution) {
        return DPT_OK;
    }
    DPT_TRY(dpt_cudnn_check(search.failure, "planning attention"));
    return DPT_FAIL(DPT_INVALID, "cuDNN has no %sfused engine for the shape, or no NVRTC",
                    problem->is_deterministic ? "deterministic " : "");
}

void dpt_fused_plan_release(dpt_fused_plan *plan) {
    dpt_engine_release(&plan->engine);
    for (int index = 0; index < DPT_FUSED_MOST_OPERATIONS; index++) {
        dpt_descriptor_release(&plan->operations[index]);
        dpt_descriptor_release(&plan->settings[index]);
    }
    for (int role = 0; role < TENSORS; role++) {
        dpt_descriptor_release(&plan->tensors[role]);
    }
    *plan = (dpt_fused_plan){0};
}
