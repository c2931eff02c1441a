#include "backend/cuda/conv_plan.h"

#include <inttypes.h>
#include <stdlib.h>

enum {
    OLDEST_CUDNN = 90800, /* the first with DEVICEPROP descriptors */
    DIMENSIONS = 4,
    SIDES = 2,
    /* Enough for an engine to keep a padded copy of each tensor, or partial sums of a small one. */
    WORKSPACE_PER_TENSOR_BYTE = 2,
    SPARE_WORKSPACE = 128 << 20,
};

/* How cuDNN names the parts of the operation that gives each result. */
static const struct operation_names {
    const char *text;
    cudnnBackendDescriptorType_t type;
    cudnnBackendAttributeName_t alpha, beta, convolution, tensors[DPT_CONV_ROLES];
} operations[DPT_CONV_ROLES] = {
    [DPT_CONV_X] = {"input gradient",
                    CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR,
                    CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA,
                    CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA,
                    CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC,
                    {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX,
                     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W,
                     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY}},
    [DPT_CONV_WEIGHT] = {"weight gradient",
                         CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR,
                         CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA,
                         CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA,
                         CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC,
                         {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X,
                          CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW,
                          CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY}},
    [DPT_CONV_Y] = {"forward pass",
                    CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR,
                    CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA,
                    CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA,
                    CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC,
                    {CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X,
                     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W,
                     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y}},
};

dpt_status dpt_conv_check_library(void) {
    const size_t version = cudnnGetVersion();
    DPT_REQUIRE(version >= OLDEST_CUDNN,
                "cuDNN %zu.%zu is too old: the CUDA back end needs %d.%d or later; "
                "DPTLUA_CUDA_LIBS can name the folder of another",
                version / 10000, version / 100 % 100, OLDEST_CUDNN / 10000,
                OLDEST_CUDNN / 100 % 100);
    return DPT_OK;
}

/* As the tensor lies in memory: NHWC, or KRSC for weights. */
static dpt_shape shape_of(const dpt_window *window, dpt_conv_role role) {
    const dpt_extent *height = &window->height;
    const dpt_extent *width = &window->width;
    const dpt_shape shapes[DPT_CONV_ROLES] = {
        [DPT_CONV_X] = {DIMENSIONS, {window->batch, height->input, width->input, window->channels}},
        [DPT_CONV_WEIGHT] = {DIMENSIONS,
                             {window->filters, height->kernel, width->kernel,
                              window->channels / window->groups}},
        [DPT_CONV_Y] = {DIMENSIONS,
                        {window->batch, height->output, width->output, window->filters}},
    };
    return shapes[role];
}

/* cuDNN lists dimensions as N, C, H, W whatever the layout, and infers groups from the weights. */
static dpt_status build_tensor(const dpt_conv_problem *problem, dpt_conv_role role,
                               dpt_descriptor *tensor) {
    const dpt_shape shape = shape_of(&problem->window, role);
    const int64_t dimensions[] = {shape.dims[0], shape.dims[3], shape.dims[1], shape.dims[2]};
    const int64_t strides[] = {dpt_shape_product(&shape, 1, DIMENSIONS), 1,
                               dpt_shape_product(&shape, 2, DIMENSIONS), shape.dims[3]};
    const dpt_engine_tensor described = {.role = role,
                                         .is_bf16 = problem->dtype == DPT_BF16,
                                         .sizes = dimensions,
                                         .strides = strides};
    return dpt_engine_build_tensor(&described, tensor);
}

/* Cells that no window reaches change nothing, so prefer equal padding, which more engines take. */
static int64_t pad_after(const dpt_extent *side) {
    const int64_t reach = (side->output - 1) * side->stride + (side->kernel - 1) * side->dilation;
    const int64_t needed = reach + 1 - side->pad_before - side->input;
    const bool can_be_equal =
        needed <= side->pad_before && side->pad_before < needed + side->stride;
    return can_be_equal ? side->pad_before : dpt_max(needed, 0);
}

static dpt_status build_convolution(const dpt_window *window, dpt_descriptor *convolution) {
    const dpt_extent *height = &window->height;
    const dpt_extent *width = &window->width;
    const cudnnDataType_t arithmetic = CUDNN_DATA_FLOAT;
    const cudnnConvolutionMode_t mode = CUDNN_CROSS_CORRELATION;
    const int64_t sides = SIDES;
    const int64_t dilations[] = {height->dilation, width->dilation};
    const int64_t strides[] = {height->stride, width->stride};
    const int64_t before[] = {height->pad_before, width->pad_before};
    const int64_t after[] = {pad_after(height), pad_after(width)};
    const dpt_attribute attributes[] = {
        {CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, 1, &arithmetic},
        {CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE, 1, &mode},
        {CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, CUDNN_TYPE_INT64, 1, &sides},
        {CUDNN_ATTR_CONVOLUTION_DILATIONS, CUDNN_TYPE_INT64, SIDES, dilations},
        {CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, CUDNN_TYPE_INT64, SIDES, strides},
        {CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, CUDNN_TYPE_INT64, SIDES, before},
        {CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, CUDNN_TYPE_INT64, SIDES, after},
    };
    return dpt_cudnn_check(dpt_descriptor_build(convolution, CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR,
                                                attributes, DPT_COUNT_OF(attributes)),
                           "describing a convolution");
}

static dpt_status build_graph(dpt_engine_card card, const dpt_conv_problem *problem,
                              dpt_conv_plan *plan) {
    for (dpt_conv_role role = 0; role < DPT_CONV_ROLES; role++) {
        DPT_TRY(build_tensor(problem, role, &plan->tensors[role]));
    }
    DPT_TRY(build_convolution(&problem->window, &plan->convolution));
    const struct operation_names *names = &operations[problem->result];
    const cudnnBackendAttributeType_t descriptor = CUDNN_TYPE_BACKEND_DESCRIPTOR;
    const float alpha = 1;
    const float beta = problem->accumulate ? 1 : 0;
    const dpt_attribute attributes[] = {
        {names->tensors[DPT_CONV_X], descriptor, 1, &plan->tensors[DPT_CONV_X]},
        {names->tensors[DPT_CONV_WEIGHT], descriptor, 1, &plan->tensors[DPT_CONV_WEIGHT]},
        {names->tensors[DPT_CONV_Y], descriptor, 1, &plan->tensors[DPT_CONV_Y]},
        {names->convolution, descriptor, 1, &plan->convolution},
        {names->alpha, CUDNN_TYPE_FLOAT, 1, &alpha},
        {names->beta, CUDNN_TYPE_FLOAT, 1, &beta},
    };
    DPT_TRY(dpt_cudnn_check(
        dpt_descriptor_build(&plan->operation, names->type, attributes, DPT_COUNT_OF(attributes)),
        "describing a convolution's operation"));
    return dpt_engine_describe(card, &plan->operation, 1, &plan->engine);
}

static bool is_strict_f32(const dpt_conv_problem *problem) {
    return problem->dtype == DPT_F32 && problem->arithmetic.is_strict;
}

static size_t reasonable_workspace(const dpt_conv_problem *problem) {
    size_t bytes = 0;
    for (dpt_conv_role role = 0; role < DPT_CONV_ROLES; role++) {
        const dpt_shape shape = shape_of(&problem->window, role);
        bytes += dpt_shape_count(&shape) * dpt_dtype_size(problem->dtype);
    }
    return WORKSPACE_PER_TENSOR_BYTE * bytes + SPARE_WORKSPACE;
}

static dpt_status explain_failure(const dpt_conv_problem *problem, cudnnStatus_t failure) {
    DPT_TRY(dpt_cudnn_check(failure, "planning a convolution"));
    const dpt_window *window = &problem->window;
    return DPT_FAIL(DPT_INVALID,
                    "cuDNN has no %s%s%s engine for the %s of a %" PRId64 "x%" PRId64
                    " convolution from {%" PRId64 ", %" PRId64 ", %" PRId64 ", %" PRId64
                    "} to %" PRId64 " channels",
                    problem->arithmetic.is_deterministic ? "deterministic " : "",
                    is_strict_f32(problem) ? "strict " : "",
                    problem->dtype == DPT_BF16 ? "bf16" : "f32", operations[problem->result].text,
                    window->height.kernel, window->width.kernel, window->batch,
                    window->height.input, window->width.input, window->channels, window->filters);
}

static dpt_status choose_engine(const dpt_conv_problem *problem, dpt_engine_search search,
                                dpt_engine *engine) {
    const size_t most = search.most_workspace;
    const size_t reasonable = reasonable_workspace(problem);
    const size_t limits[] = {reasonable < most ? reasonable : most, most};
    const cudnnBackendHeurMode_t modes[] = {CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_FALLBACK};
    /* Mode A ranks a plain engine first for some 1x1 kernels with a stride. Groups can be too
     * narrow to fill tensor cores, so there its order stands. */
    if (!is_strict_f32(problem) && problem->window.groups == 1) {
        search.most_workspace = limits[0];
        search.needs_tensor_cores = true;
        dpt_engine_choose(&search, CUDNN_HEUR_MODE_A, engine);
        search.needs_tensor_cores = false;
    }
    for (int limit = 0; limit < DPT_COUNT_OF(limits); limit++) {
        search.most_workspace = limits[limit];
        for (int mode = 0; mode < DPT_COUNT_OF(modes) && !engine->execution; mode++) {
            dpt_engine_choose(&search, modes[mode], engine);
        }
    }
    return engine->execution ? DPT_OK : explain_failure(problem, search.failure);
}

dpt_status dpt_conv_plan_create(dpt_engine_card card, const dpt_conv_problem *problem,
                                size_t most_workspace, dpt_conv_plan **plan) {
    *plan = calloc(1, sizeof **plan);
    if (!*plan) {
        return DPT_FAIL_NO_MEMORY();
    }
    dpt_status status = build_graph(card, problem, *plan);
    if (status == DPT_OK) {
        const dpt_engine_search search = {
            .card = card,
            .arithmetic = {is_strict_f32(problem), problem->arithmetic.is_deterministic},
            .most_workspace = most_workspace};
        status = choose_engine(problem, search, &(*plan)->engine);
    }
    if (status != DPT_OK) {
        dpt_conv_plan_destroy(*plan);
        *plan = NULL;
    }
    return status;
}

void dpt_conv_plan_destroy(dpt_conv_plan *plan) {
    dpt_engine_release(&plan->engine);
    dpt_descriptor_release(&plan->operation);
    dpt_descriptor_release(&plan->convolution);
    for (dpt_conv_role role = 0; role < DPT_CONV_ROLES; role++) {
        dpt_descriptor_release(&plan->tensors[role]);
    }
    free(plan);
}
