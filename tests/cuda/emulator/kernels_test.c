/* The CUDA kernels against the CPU's, at the sizes and addresses that choose between their paths:
 * vectors and single elements, tails, teams, parts, and grids smaller than the work. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "backend/devices.h"
#include "comparison.h"

#define RUN(call) assert_int_equal(call, DPT_OK)

static void maps(const dpt_kernels *kernels, dpt_dtype dtype, const void *settings) {
    const dpt_shape shape = SHAPE(*(const int64_t *)settings);
    const dpt_tensor *x = awkward(dtype, shape);
    const dpt_tensor *gradient = drawn(dtype, shape, -1, 1);
    const dpt_unary relu = {.kind = DPT_RELU};
    const dpt_unary sigmoid = {.kind = DPT_SIGMOID};
    RUN(kernels->unary(&relu, x, result(dtype, shape, 0)));
    RUN(kernels->unary(&sigmoid, x, result(dtype, shape, 0)));
    RUN(kernels->unary_backward(&sigmoid, x, gradient, result(dtype, shape, 0)));
    RUN(kernels->unary_backward(&relu, x, gradient, gradient));
    RUN(kernels->dropout(&(dpt_mask){7, ((int64_t)1 << 40) + 3, 0.3F}, x, result(dtype, shape, 0)));
    RUN(kernels->random(&(dpt_distribution){DPT_UNIFORM, 5, 2, 1, 3}, result(dtype, shape, 1)));
}

static void activations(const dpt_kernels *kernels, dpt_dtype dtype, const void *settings) {
    const dpt_shape shape = SHAPE(*(const int64_t *)settings);
    const dpt_tensor *x = drawn(dtype, shape, -6, 6);
    const dpt_tensor *gradient = drawn(dtype, shape, -1, 1);
    for (dpt_unary_kind kind = DPT_GELU; kind <= DPT_LEAKY_RELU; kind++) {
        const dpt_unary unary = {.kind = kind, .slope = 0.3F};
        RUN(kernels->unary(&unary, x, result(dtype, shape, 1)));
        RUN(kernels->unary_backward(&unary, x, gradient, result(dtype, shape, 1)));
    }
}

static void casts(const dpt_kernels *kernels, dpt_dtype dtype, const void *settings) {
    const dpt_shape shape = SHAPE(*(const int64_t *)settings);
    const dpt_tensor *inputs[] = {awkward(dtype, shape), drawn(dtype, shape, -300, 300),
                                  drawn(dtype, shape, -3e9, 3e9)};
    for (int index = 0; index < DPT_COUNT_OF(inputs); index++) {
        for (dpt_dtype to = DPT_U8; to <= DPT_F32; to++) {
            RUN(kernels->cast(inputs[index], result(to, shape, 0)));
        }
    }
    RUN(kernels->fill(result(dtype, shape, 0), 3));
}

static void pixels(const dpt_kernels *kernels, dpt_dtype dtype, const void *settings) {
    const dpt_pixel_map map = {{1, 2, 3, 4}, {-5, -6, -7, -8}};
    for (int64_t channels = 1; channels <= DPT_MAX_PIXEL_CHANNELS; channels++) {
        const dpt_shape shape = SHAPE(*(const int64_t *)settings, channels);
        const dpt_tensor *x = drawn(DPT_U8, shape, 0, 256);
        RUN(kernels->normalize_pixels(&map, x, result(dtype, shape, 0)));
    }
}

static void updates(const dpt_kernels *kernels, dpt_dtype dtype, const void *settings) {
    enum { PARAMETERS = 3 };
    const int64_t rows = dpt_ceil_div(*(const int64_t *)settings, DPT_UPDATE_ROW);
    const dpt_shape flat = SHAPE(rows, DPT_UPDATE_ROW);
    dpt_update update = {.rate = 0.1F,
                         .momentum = 0.9F,
                         .nesterov = true,
                         .mean_gain = 0.1F,
                         .square_gain = 0.01F,
                         .inner_epsilon = 1,
                         .outer_epsilon = 1,
                         .mean_weight = 0.7F,
                         .gradient_weight = 0.2F,
                         .clip_value = 0.6F,
                         .clip_norm = 1};
    /* The large size is about the grid, for which one form will do. */
    for (update.form = rows > 100 ? DPT_NADAM : 0; update.form < DPT_UPDATE_FORMS; update.form++) {
        const int64_t norms = update.form % 3 == 1 ? 1 : PARAMETERS;
        const dpt_update_buffers buffers = {
            .values = *drawn(dtype, flat, -1, 1),
            .gradients = *drawn(dtype, flat, -1, 1),
            .state =
                *drawn(dtype, SHAPE(dpt_update_slots(update.form) * rows, DPT_UPDATE_ROW), 0, 1),
            .owners = *drawn(DPT_I32, SHAPE(rows), 0, PARAMETERS),
            .terms = *drawn(dtype, SHAPE(PARAMETERS, DPT_TERM_COLUMNS), 0.5, 1),
            .squares = update.form % 3 == 0 ? absent : *drawn(dtype, SHAPE(norms), 1, 4)};
        float(*terms)[DPT_TERM_COLUMNS] = dpt_tensor_data(&buffers.terms);
        terms[0][DPT_TERM_IS_FROZEN] = terms[2][DPT_TERM_IS_FROZEN] = 0;
        RUN(kernels->update(&update, &buffers));
    }
}

static void penalties(const dpt_kernels *kernels, dpt_dtype dtype, const void *settings) {
    const dpt_shape shape = SHAPE(*(const int64_t *)settings);
    const dpt_penalty penalty = {0.3F, 0.7F};
    const dpt_tensor *x = drawn(dtype, shape, -1, 1);
    const dpt_tensor *dy = drawn(dtype, SHAPE(1), 1, 2);
    RUN(kernels->penalty(&penalty, x, &(dpt_target){*result(dtype, SHAPE(1), 0), false}));
    RUN(kernels->penalty(&penalty, x, &(dpt_target){*drawn(dtype, SHAPE(1), 5, 9), true}));
    RUN(kernels->penalty_backward(&penalty, x, dy, &(dpt_target){*result(dtype, shape, 0), false}));
    RUN(kernels->penalty_backward(&penalty, x, dy,
                                  &(dpt_target){*drawn(dtype, shape, 5, 9), true}));
}

static void flat_kernels_match_the_cpu(void **state) {
    (void)state;
    /* On the small card, the last is more single elements than the grid has threads. */
    const int64_t counts[] = {0, 3, 512, 13001};
    for (int index = 0; index < DPT_COUNT_OF(counts); index++) {
        compare_floats("maps", maps, &counts[index]);
        compare_floats("activations", activations, &counts[index]);
        compare_floats("pixels", pixels, &counts[index]);
        compare("updates", updates, DPT_F32, &counts[index]);
        compare("penalties", penalties, DPT_F32, &counts[index]);
        for (dpt_dtype dtype = DPT_U8; dtype <= DPT_F32; dtype++) {
            compare("casts", casts, dtype, &counts[index]);
        }
    }
}

static dpt_shape reach_of(const dpt_walk *walk, int which) {
    int64_t last = walk->offsets[which];
    for (int dim = 0; dim < walk->shape.rank; dim++) {
        last += (walk->shape.dims[dim] - 1) * walk->strides[which][dim];
    }
    return SHAPE(last + 1);
}

static void copies(const dpt_kernels *kernels, dpt_dtype dtype, const void *walk) {
    const dpt_tensor *x = drawn(dtype, reach_of(walk, 0), 0, 250);
    RUN(kernels->copy(walk, x, result(dtype, reach_of(walk, 1), 0)));
}

static void copies_match_the_cpu(void **state) {
    (void)state;
    const dpt_walk walks[] = {
        {.offsets = {2, 1}},
        {{2, {5, 32}}, {{64, 1}, {32, 1}}, {16, 0}},
        {{2, {5, 32}}, {{64, 1}, {32, 1}}, {3, 0}},
        {{2, {5, 32}}, {{32, 1}, {35, 1}}, {0, 0}},
        {{2, {3, 50}}, {{1, 3}, {50, 1}}, {0, 0}},
        {{3, {2, 70, 33}}, {{2310, 1, 70}, {2310, 33, 1}}, {0, 0}},
        {{3, {9, 3, 40}}, {{120, 40, 1}, {1, 9, 27}}, {5, 7}},
        {{8, {2, 2, 2, 2, 2, 2, 2, 3}},
         {{1, 2, 4, 8, 16, 32, 64, 128}, {192, 96, 48, 24, 12, 6, 3, 1}},
         {0, 0}},
    };
    for (int index = 0; index < DPT_COUNT_OF(walks); index++) {
        for (dpt_dtype dtype = DPT_U8; dtype <= DPT_F32; dtype++) {
            compare("copy", copies, dtype, &walks[index]);
        }
    }
}

static void binaries(const dpt_kernels *kernels, dpt_dtype dtype, const void *settings) {
    const dpt_walk *walk = settings;
    const dpt_tensor *a = awkward(dtype, reach_of(walk, 0));
    const dpt_tensor *b = awkward(dtype, reach_of(walk, 1));
    const dpt_binary kinds[] = {DPT_ADD, DPT_SUB, DPT_MUL, DPT_MAXIMUM};
    for (int index = 0; index < DPT_COUNT_OF(kinds); index++) {
        RUN(kernels->binary(kinds[index], walk, a, b, result(dtype, walk->shape, 0)));
    }
    for (dpt_binary kind = DPT_EQ; kind <= DPT_GE; kind++) {
        RUN(kernels->binary(kind, walk, a, b, result(DPT_U8, walk->shape, 0)));
    }
    if (dpt_dtype_is_float(dtype)) {
        const dpt_tensor *wide = drawn(DPT_F32, b->shape, 1, 2);
        RUN(kernels->binary(DPT_DIV, walk, a, wide, result(DPT_BF16, walk->shape, 0)));
        RUN(kernels->binary(DPT_ADD, walk, a, b, result(DPT_F32, walk->shape, 0)));
    }
}

static void broadcasts_match_the_cpu(void **state) {
    (void)state;
    const dpt_walk walks[] = {
        {.shape = {0}},
        {{1, {67}}, {{1}, {1}}, {0, 0}},
        {{1, {64}}, {{1}, {0}}, {0, 0}},
        {{2, {5, 16}}, {{16, 1}, {0, 1}}, {0, 0}},
        {{2, {5, 12}}, {{1, 0}, {12, 1}}, {0, 0}},
        {{3, {3, 7, 8}}, {{8, 0, 1}, {0, 0, 0}}, {0, 0}},
        {{3, {3, 7, 5}}, {{5, 0, 1}, {0, 1, 0}}, {0, 0}},
    };
    for (int index = 0; index < DPT_COUNT_OF(walks); index++) {
        compare_floats("binary", binaries, &walks[index]);
        compare("binary", binaries, DPT_I32, &walks[index]);
    }
}

static void reductions(const dpt_kernels *kernels, dpt_dtype dtype, const void *settings) {
    const dpt_axis *axis = settings;
    const dpt_shape whole = SHAPE(axis->outer, axis->length, axis->inner);
    const dpt_shape reduced = SHAPE(axis->outer, axis->inner);
    const bool is_float = dpt_dtype_is_float(dtype);
    const dpt_tensor *x = is_float ? drawn(dtype, whole, -1, 2) : drawn(dtype, whole, -2e9, 2e9);
    const double noise = sqrt((double)axis->length);
    RUN(kernels->reduce(DPT_SUM, axis, x, &(dpt_target){*result(dtype, reduced, noise), false}));
    if (is_float) {
        RUN(kernels->reduce(DPT_MEAN, axis, x, &(dpt_target){*result(DPT_F32, reduced, 1), false}));
        RUN(kernels->reduce(DPT_SUM, axis, x, &(dpt_target){*drawn(DPT_F32, reduced, 5, 9), true}));
    }
    if (axis->length > 0) {
        const dpt_tensor *ties = awkward(dtype, whole);
        RUN(kernels->reduce(DPT_MAX, axis, x, &(dpt_target){*result(dtype, reduced, 0), false}));
        RUN(kernels->reduce(DPT_MIN, axis, ties, &(dpt_target){*result(dtype, reduced, 0), false}));
        RUN(kernels->reduce(DPT_ARGMAX, axis, ties,
                            &(dpt_target){*result(DPT_I32, reduced, 0), false}));
        RUN(kernels->reduce(DPT_ARGMIN, axis, x,
                            &(dpt_target){*result(DPT_I32, reduced, 0), false}));
    }
}

static void reductions_match_the_cpu(void **state) {
    (void)state;
    const dpt_axis axes[] = {{0, 5, 3},    {2, 0, 8},   {2, 3, 0},    {1, 1, 1},
                             {300, 5, 1},  {5, 136, 1}, {3, 49, 24},  {1, 2, 2100},
                             {1, 700, 40}, {2, 600, 7}, {1, 8200, 1}, {2, 20000, 1}};
    for (int index = 0; index < DPT_COUNT_OF(axes); index++) {
        compare_floats("reduce", reductions, &axes[index]);
        compare("reduce", reductions, DPT_I32, &axes[index]);
    }
}

static void softmaxes(const dpt_kernels *kernels, dpt_dtype dtype, const void *settings) {
    const dpt_axis *axis = settings;
    const dpt_shape shape = SHAPE(axis->outer, axis->length, axis->inner);
    const dpt_tensor *x = drawn(dtype, shape, 95, 105);
    const dpt_tensor *ties = awkward(dtype, shape);
    const dpt_tensor *y = drawn(dtype, shape, 0, 2 / (double)dpt_max(axis->length, 1));
    const dpt_tensor *gradient = drawn(dtype, shape, -1, 1);
    RUN(kernels->softmax(axis, x, result(dtype, shape, 0)));
    RUN(kernels->softmax(axis, ties, result(dtype, shape, 0)));
    RUN(kernels->softmax_backward(axis, y, gradient, result(dtype, shape, 0.1)));
}

static void scores(const dpt_kernels *kernels, dpt_dtype dtype, const void *settings) {
    const dpt_axis *axis = settings;
    const dpt_shape shape = SHAPE(axis->outer, axis->length);
    const double noise = 1 / (double)dpt_max(axis->outer, 1);
    dpt_scoring scoring = {.rule = {DPT_CROSS_ENTROPY, axis->outer, axis->length, .k = 2}};
    scoring.outputs = *drawn(dtype, shape, -5, 5);
    scoring.labels = *drawn(DPT_I32, SHAPE(axis->outer), 0, (double)axis->length);
    RUN(kernels->score(&scoring, result(DPT_F32, SHAPE(1), 1), result(DPT_F32, shape, noise)));

    dpt_scoring soft = {.rule = scoring.rule, .outputs = scoring.outputs};
    soft.rule.measure = axis->outer % 2 ? DPT_CROSS_ENTROPY : DPT_BINARY_CROSS_ENTROPY;
    soft.rule.smoothing = 0.1F;
    soft.targets = *drawn(DPT_F32, shape, 0, 2 / (double)axis->length);
    soft.class_weights = *drawn(DPT_F32, SHAPE(dpt_score_classes(&soft.rule)), 0, 2);
    RUN(kernels->score(&soft, result(DPT_F32, SHAPE(1), 1), result(DPT_F32, shape, noise)));

    scoring.outputs = *awkward(dtype, shape);
    scoring.rule.measure = DPT_TOP_K;
    RUN(kernels->score(&scoring, result(DPT_F32, SHAPE(1), 0), &absent));
    scoring.rule.measure = DPT_ACCURACY;
    RUN(dpt_device_cpu()->kernels->reduce(DPT_ARGMAX, axis, &scoring.outputs,
                                          &(dpt_target){scoring.labels, false}));
    const dpt_tensor *all_right = result(DPT_F32, SHAPE(1), 0);
    RUN(kernels->score(&scoring, all_right, &absent));
    assert_true(*(const float *)dpt_tensor_data(all_right) == (axis->outer > 0));
}

static void softmax_and_scores_match_the_cpu(void **state) {
    (void)state;
    const dpt_axis axes[] = {{0, 4, 1},    {9, 1, 1}, {37, 10, 1}, {11, 16, 1}, {3, 1104, 1},
                             {2100, 2, 1}, {2, 0, 3}, {3, 21, 3},  {2, 5, 300}};
    for (int index = 0; index < DPT_COUNT_OF(axes); index++) {
        compare_floats("softmax", softmaxes, &axes[index]);
        if (axes[index].inner == 1) {
            compare_floats("scores", scores, &axes[index]);
        }
    }
    assert_false(dpt_cuda_label_fault()->is_set);
}

static void bad_labels(const dpt_kernels *kernels, dpt_dtype dtype, const void *settings) {
    enum { ROWS = 4200, CLASSES = 3, FIRST_BAD = 300 };
    (void)settings;
    const dpt_tensor *logits = drawn(dtype, SHAPE(ROWS, CLASSES), -5, 5);
    const dpt_tensor *labels = drawn(DPT_I32, SHAPE(ROWS), 0, CLASSES);
    const dpt_tensor *loss = result(DPT_F32, SHAPE(1), 0);
    const dpt_scoring scoring = {
        .rule = {.measure = DPT_CROSS_ENTROPY, .rows = ROWS, .columns = CLASSES},
        .outputs = *logits,
        .labels = *labels};
    int32_t *values = dpt_tensor_data(labels);
    values[FIRST_BAD] = INT32_MAX;
    values[ROWS - 1] = INT32_MIN;
    if (kernels == dpt_device_cpu()->kernels) {
        assert_int_equal(kernels->score(&scoring, loss, &absent), DPT_INVALID);
        return;
    }
    RUN(kernels->score(&scoring, loss, &absent));
    const int32_t first = values[0];
    values[0] = -1;
    RUN(kernels->score(&scoring, loss, &absent));
    values[0] = first;
    dpt_label_fault *fault = dpt_cuda_label_fault();
    assert_memory_equal(fault, &((dpt_label_fault){1, INT32_MAX, FIRST_BAD, CLASSES}),
                        sizeof *fault);
    *fault = (dpt_label_fault){0};
}

static void the_first_bad_label_is_kept(void **state) {
    (void)state;
    compare("bad labels", bad_labels, DPT_F32, NULL);
}

static void pools(const dpt_kernels *kernels, dpt_dtype dtype, const void *settings) {
    const dpt_window *window = settings;
    const dpt_extent *height = &window->height;
    const dpt_extent *width = &window->width;
    const dpt_shape input = SHAPE(window->batch, height->input, width->input, window->channels);
    const dpt_shape output = SHAPE(window->batch, height->output, width->output, window->channels);
    const dpt_tensor *ties = awkward(dtype, input);
    const dpt_tensor *x = drawn(dtype, input, -2, -1);
    const dpt_tensor *dy = drawn(dtype, output, -1, 1);
    const dpt_tensor *winners =
        result(height->kernel * width->kernel > 256 ? DPT_I32 : DPT_U8, output, 0);
    RUN(kernels->max_pool(window, x, result(dtype, output, 0), &absent));
    RUN(kernels->max_pool(window, ties, result(dtype, output, 0), winners));
    RUN(kernels->max_pool_backward(window, winners, dy, result(dtype, input, 1)));
    RUN(kernels->average_pool(window, x, result(dtype, output, 1)));
    RUN(kernels->average_pool_backward(window, dy, result(dtype, input, 1)));
}

static void pooling_matches_the_cpu(void **state) {
    (void)state;
    const dpt_window windows[] = {
        {{8, 4, 3, 2, 1, 1}, {7, 4, 3, 2, 1, 1}, .batch = 2, .channels = 16},
        {{8, 4, 3, 2, 1, 0}, {9, 9, 5, 1, 1, 2}, .batch = 2, .channels = 3},
        {{8, 3, 2, 3, 1, 0}, {7, 3, 2, 2, 1, 0}, .batch = 3, .channels = 8},
        {{18, 2, 17, 1, 1, 0}, {17, 2, 16, 1, 1, 0}, .batch = 1, .channels = 8},
        {{4, 2, 2, 2, 1, 0}, {4, 2, 2, 2, 1, 0}, .batch = 0, .channels = 8},
    };
    for (int index = 0; index < DPT_COUNT_OF(windows); index++) {
        compare_floats("pooling", pools, &windows[index]);
    }
}

/* A mean far above the deviation, and a first row far from the rest. */
static void moments(const dpt_kernels *kernels, dpt_dtype dtype, const void *settings) {
    const dpt_shape *shape = settings;
    const int64_t channels = shape->dims[1];
    const double mean = dtype == DPT_F32 ? 1e4 : 30;
    const dpt_tensor *x = drawn(dtype, *shape, mean - 1, mean + 1);
    if (shape->dims[0] > 0) {
        dpt_element_set(dpt_tensor_data(x), dtype, 0, mean - 20);
    }
    const dpt_tensor *of_two_ranks = drawn(DPT_F32, SHAPE(2, DPT_MOMENT_ROWS, channels), 1, 9);
    dpt_norm_state state = {.momentum = 0.9F, .epsilon = 1e-3F};
    state.scale = *drawn(DPT_F32, SHAPE(channels), -2, 2);
    state.shift = *drawn(DPT_F32, SHAPE(channels), -2, 2);
    state.moving_mean = *drawn(DPT_F32, SHAPE(channels), -2, 2);
    state.moving_variance = *drawn(DPT_F32, SHAPE(channels), 1, 2);
    const dpt_shape rows = SHAPE(DPT_NORM_ROWS, channels);
    const dpt_shape own = SHAPE(DPT_MOMENT_ROWS, channels);
    RUN(kernels->norm_moments(&state, x, result(DPT_F32, own, 0), &absent));
    RUN(kernels->norm_coefficients(&state, of_two_ranks, result(DPT_F32, rows, 0)));
    state.bias = *drawn(DPT_F32, SHAPE(channels), -2, 2);
    RUN(kernels->norm_coefficients(&state, &absent, result(DPT_F32, rows, 0)));
    RUN(kernels->norm_moments(&state, x, result(DPT_F32, own, 0), result(DPT_F32, rows, 0)));
}

static void norm_passes(const dpt_kernels *kernels, dpt_dtype dtype, const void *settings) {
    const dpt_shape shape = *(const dpt_shape *)settings;
    const dpt_shape sums = SHAPE(DPT_SUM_ROWS, shape.dims[1]);
    const double noise = sqrt((double)shape.dims[0]);
    dpt_norm_gradient gradient = {0};
    gradient.x = *drawn(dtype, shape, -2, 2);
    gradient.coefficients = *drawn(DPT_F32, SHAPE(DPT_NORM_ROWS, shape.dims[1]), -1, 1);
    gradient.dy = *drawn(dtype, shape, -1, 1);
    const dpt_tensor *other = drawn(dtype, shape, -1, 1);
    const dpt_tensor *totals = drawn(DPT_F32, sums, -1, 1);
    RUN(kernels->norm_apply(&gradient.x, &gradient.coefficients, &absent, false,
                            result(dtype, shape, 1)));
    RUN(kernels->norm_apply(&gradient.x, &gradient.coefficients, other, true,
                            result(dtype, shape, 1)));

    dpt_norm_extras extras = {0};
    RUN(kernels->norm_backward_sums(&gradient, &extras, result(DPT_F32, sums, noise)));
    gradient.relu = true;
    const dpt_shape row = SHAPE(shape.dims[1]);
    extras.dscale = (dpt_target){*result(DPT_F32, row, noise), false};
    extras.dshift = (dpt_target){*drawn(DPT_F32, row, 100, 200), true};
    extras.dbias = (dpt_target){*result(DPT_F32, row, noise), false};
    RUN(kernels->norm_backward_sums(&gradient, &extras, result(DPT_F32, sums, noise)));
    RUN(kernels->norm_backward(&gradient, totals, result(dtype, shape, 1)));
    gradient.relu = false;
    extras = (dpt_norm_extras){.y = *other, .masked = *result(dtype, shape, 0)};
    RUN(kernels->norm_backward_sums(&gradient, &extras, result(DPT_F32, sums, noise)));
    extras.masked = gradient.dy;
    RUN(kernels->norm_backward_sums(&gradient, &extras, result(DPT_F32, sums, noise)));
    RUN(kernels->norm_backward(&gradient, totals, &gradient.dy));
}

static void biases(const dpt_kernels *kernels, dpt_dtype dtype, const void *settings) {
    const dpt_shape *shape = settings;
    const dpt_tensor *bias = drawn(DPT_F32, SHAPE(shape->dims[1]), -1, 1);
    const dpt_tensor *y = drawn(dtype, *shape, -1, 1);
    const dpt_walk walk = {*shape, {{shape->dims[1], 1}, {0, 1}}, {0, 0}};
    RUN(kernels == dpt_device_cpu()->kernels ? kernels->binary(DPT_ADD, &walk, y, bias, y)
                                             : dpt_cuda_add_bias(bias, y));
}

static void batch_norm_and_bias_match_the_cpu(void **state) {
    (void)state;
    const dpt_shape shapes[] = {{2, {0, 8}},   {2, {1, 8}},    {2, {48, 1}},    {2, {75, 3}},
                                {2, {50, 24}}, {2, {3, 2056}}, {2, {300, 136}}, {2, {4500, 8}}};
    for (int index = 0; index < DPT_COUNT_OF(shapes); index++) {
        compare_floats("moments", moments, &shapes[index]);
        compare_floats("batch norm", norm_passes, &shapes[index]);
        compare_floats("bias", biases, &shapes[index]);
    }
}

static void layer_norms(const dpt_kernels *kernels, dpt_dtype dtype, const void *settings) {
    const dpt_shape shape = *(const dpt_shape *)settings;
    const dpt_shape row = SHAPE(shape.dims[1]);
    const dpt_shape statistics = SHAPE(shape.dims[0], DPT_ROW_STATISTICS);
    const double noise = sqrt((double)shape.dims[0]);
    dpt_layer_norm norm = {.epsilon = 0.25F};
    norm.x = *drawn(dtype, shape, -1, 3);
    norm.scale = *drawn(DPT_F32, row, -2, 2);
    norm.statistics = *result(DPT_F32, statistics, 1);
    const dpt_tensor *shift = drawn(DPT_F32, row, -1, 1);
    RUN(kernels->layer_norm(&norm, shift, result(dtype, shape, 1)));

    norm.statistics = *drawn(DPT_F32, statistics, 0.5, 1);
    const dpt_tensor *dy = drawn(dtype, shape, -1, 1);
    const dpt_target unwanted = {0};
    const dpt_target fresh = {*result(DPT_F32, row, noise), false};
    const dpt_target added = {*drawn(DPT_F32, row, 100, 200), true};
    const dpt_target alone = {*result(DPT_F32, row, noise), false};
    RUN(kernels->layer_norm_backward_sums(&norm, dy, &fresh, &added));
    RUN(kernels->layer_norm_backward_sums(&norm, dy, &unwanted, &alone));
    RUN(kernels->layer_norm_backward(&norm, dy, &(dpt_target){*result(dtype, shape, 1), false}));
    RUN(kernels->layer_norm_backward(&norm, dy, &(dpt_target){*drawn(dtype, shape, 20, 30), true}));
    RUN(kernels->layer_norm_backward(&norm, dy, &(dpt_target){*dy, false}));
}

static void layer_norm_matches_the_cpu(void **state) {
    (void)state;
    const dpt_shape shapes[] = {{2, {0, 8}},   {2, {1, 8}},    {2, {48, 1}},    {2, {75, 3}},
                                {2, {50, 24}}, {2, {3, 1032}}, {2, {100, 136}}, {2, {2100, 8}}};
    for (int index = 0; index < DPT_COUNT_OF(shapes); index++) {
        compare_floats("layer norm", layer_norms, &shapes[index]);
    }
}

/* The products are the CPU's on both sides. */
static void attentions(const dpt_kernels *kernels, dpt_dtype dtype, const void *settings) {
    dpt_attention attention = *(const dpt_attention *)settings;
    const int64_t width = attention.heads * attention.head_size;
    const dpt_shape packed = SHAPE(attention.batch, attention.tokens, 3 * width);
    const dpt_shape output = SHAPE(attention.batch, attention.tokens, width);
    /* In bf16 a weight is off by up to 2^-8 of itself, which is this much of the usual 2e-6. */
    const double noise = dtype == DPT_BF16 ? 0x1p-8 / 2e-6 : 1;
    attention.qkv = *drawn(dtype, packed, -1, 1);
    attention.y = *result(dtype, output, noise);
    attention.log_sums =
        *result(DPT_F32, SHAPE(attention.batch, attention.heads, attention.tokens), 1);
    const dpt_tensor *dy = drawn(dtype, output, -1, 1);
    RUN(kernels->attend(&attention));
    RUN(kernels->attend_backward(&attention, dy, result(dtype, packed, noise)));
}

static void attention_matches_the_cpu(void **state) {
    (void)state;
    const dpt_attention shapes[] = {{0, 5, 2, .head_size = 8},  {3, 1, 2, .head_size = 1},
                                    {2, 5, 3, .head_size = 7},  {2, 16, 2, .head_size = 8},
                                    {1, 9, 2, .head_size = 12}, {1, 139, 1, .head_size = 16}};
    for (int index = 0; index < DPT_COUNT_OF(shapes); index++) {
        compare_floats("attention", attentions, &shapes[index]);
    }
}

int main(void) {
    if (dpt_cpu_start() != DPT_OK) {
        return 1;
    }
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(flat_kernels_match_the_cpu),
        cmocka_unit_test(copies_match_the_cpu),
        cmocka_unit_test(broadcasts_match_the_cpu),
        cmocka_unit_test(reductions_match_the_cpu),
        cmocka_unit_test(softmax_and_scores_match_the_cpu),
        cmocka_unit_test(the_first_bad_label_is_kept),
        cmocka_unit_test(pooling_matches_the_cpu),
        cmocka_unit_test(batch_norm_and_bias_match_the_cpu),
        cmocka_unit_test(layer_norm_matches_the_cpu),
        cmocka_unit_test(attention_matches_the_cpu),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
