/* The real cuDNN finalises the product's plans, for cards that it knows only from a description.
 * Nothing is executed, so this says nothing of results or speed. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <stdio.h>
#include <string.h>

#include "backend/cuda/conv_plan.h"
#include "cards.h"
#include "shapes.h"

static int plans_made;

static void get(dpt_descriptor descriptor, cudnnBackendAttributeName_t name,
                cudnnBackendAttributeType_t type, int64_t *count, void *values) {
    assert_int_equal(cudnnBackendGetAttribute(descriptor, name, type, *count, count, values),
                     CUDNN_STATUS_SUCCESS);
}

static bool has_note(const dpt_conv_plan *plan, cudnnBackendNumericalNote_t wanted) {
    dpt_descriptor engine = NULL;
    assert_int_equal(cudnnBackendCreateDescriptor(CUDNN_BACKEND_ENGINE_DESCRIPTOR, &engine),
                     CUDNN_STATUS_SUCCESS);
    get(plan->engine.configuration, CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_TYPE_BACKEND_DESCRIPTOR,
        &(int64_t){1}, &engine);
    cudnnBackendNumericalNote_t notes[CUDNN_NUMERICAL_NOTE_TYPE_COUNT];
    int64_t count = CUDNN_NUMERICAL_NOTE_TYPE_COUNT;
    get(engine, CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE, &count, notes);
    dpt_descriptor_release(&engine);
    bool is_noted = false;
    for (int64_t index = 0; index < count; index++) {
        is_noted |= notes[index] == wanted;
    }
    return is_noted;
}

/* Fails the test unless there is a plan, and its engine keeps to the arithmetic asked for. Without
 * groups or a limit on the workspace, it must use tensor cores wherever that allows them. */
static dpt_conv_plan *plan_for(int card, const dpt_conv_problem *problem, size_t most_workspace) {
    dpt_conv_plan *plan = NULL;
    if (dpt_conv_plan_create(described(card), problem, most_workspace, &plan) != DPT_OK) {
        fail_msg("sm_%d: %s", architecture_of(card), dpt_error_message());
    }
    int64_t workspace = -1;
    get(plan->engine.execution, CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64,
        &(int64_t){1}, &workspace); /* which only a finalised plan answers */
    assert_int_equal(workspace, plan->engine.workspace_bytes);
    assert_true(plan->engine.workspace_bytes <= most_workspace);
    assert_false(has_note(plan, CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS));
    assert_false(has_note(plan, CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION));
    if (problem->arithmetic.is_strict) {
        assert_false(has_note(plan, CUDNN_NUMERICAL_NOTE_TENSOR_CORE));
    } else if (problem->window.groups == 1 && most_workspace == SIZE_MAX) {
        assert_true(has_note(plan, CUDNN_NUMERICAL_NOTE_TENSOR_CORE));
    }
    if (problem->arithmetic.is_deterministic) {
        assert_false(has_note(plan, CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC));
    }
    plans_made++;
    return plan;
}

typedef struct sweep {
    int first_card, last_card;
    bool is_deterministic;
} sweep;

/* In TF32, strict f32 and bf16, every direction, and each gradient also adding to its target. */
static void plan_every_way(sweep sweep, const dpt_window *window) {
    static const struct {
        dpt_dtype dtype;
        bool is_strict;
    } precisions[] = {{DPT_F32, false}, {DPT_F32, true}, {DPT_BF16, false}};
    static const struct {
        dpt_conv_role result;
        bool accumulate;
    } passes[] = {{DPT_CONV_Y, false},
                  {DPT_CONV_X, false},
                  {DPT_CONV_X, true},
                  {DPT_CONV_WEIGHT, false},
                  {DPT_CONV_WEIGHT, true}};
    for (int card = sweep.first_card; card <= sweep.last_card; card++) {
        for (int precision = 0; precision < DPT_COUNT_OF(precisions); precision++) {
            for (int pass = 0; pass < DPT_COUNT_OF(passes); pass++) {
                const dpt_conv_problem problem = {
                    .window = *window,
                    .result = passes[pass].result,
                    .dtype = precisions[precision].dtype,
                    .accumulate = passes[pass].accumulate,
                    .arithmetic = {precisions[precision].is_strict, sweep.is_deterministic}};
                dpt_conv_plan_destroy(plan_for(card, &problem, SIZE_MAX));
            }
        }
    }
}

static void plan_network(sweep sweep, const network *net) {
    for (int shape = 0; shape < net->shapes; shape++) {
        plan_every_way(sweep, &net->windows[shape]);
    }
}

static void resnet34_has_plans(void **state) {
    (void)state;
    const network net = resnet34(256);
    assert_int_equal(net.parameters, 21819560);
    plan_network((sweep){.first_card = SM_80, .last_card = SM_90}, &net);
}

static void resnet50_has_plans(void **state) {
    (void)state;
    const network net = resnet50(128);
    assert_int_equal(net.parameters, 25636712);
    plan_network((sweep){.first_card = SM_80, .last_card = SM_90}, &net);
}

static void resnet34_has_deterministic_plans(void **state) {
    (void)state;
    const network net = resnet34(32);
    plan_network((sweep){SM_80, SM_90, .is_deterministic = true}, &net);
}

static void resnet34_has_plans_on_newer_cards(void **state) {
    (void)state;
    const network net = resnet34(256);
    plan_network((sweep){.first_card = SM_100, .last_card = SM_120}, &net);
}

static void plan_layers(const layer *layers, int count) {
    for (int index = 0; index < count; index++) {
        const dpt_window window = window_of(layers[index]);
        plan_every_way((sweep){.first_card = SM_80, .last_card = SM_90}, &window);
    }
}

static void grouped_and_dilated_convolutions_have_plans(void **state) {
    (void)state;
    const layer layers[] = {
        {32, 56, 128, 128, 3, SAME, .groups = 32},
        {32, 28, 96, 96, 3, SAME, .stride = 2, .groups = 96},
        {3, 9, 3, 6, 3, SAME, .groups = 3},
        {8, 33, 256, 256, 3, SAME, .dilation = 4},
        {2, 12, 6, 4, 2, SAME, .stride = 2, .dilation = 3, .groups = 2},
    };
    plan_layers(layers, DPT_COUNT_OF(layers));
}

static void odd_convolutions_have_plans(void **state) {
    (void)state;
    const layer layers[] = {
        {1, 1, 1, 1, 1, .padding = 0},
        {32, 299, 3, 16, 3, .padding = 0},
        {5, 7, 5, 7, 4, .padding = SAME},
        {2, 2, 3, 5, 7, .padding = SAME},      /* a kernel larger than the image */
        {2, 5, 3, 5, 2, .padding = 3},         /* windows that meet only padding */
        {2, 11, 3, 5, 2, 0, .stride = 4},      /* pixels that no window meets */
        {2, 3, 3, 5, 1, SAME, .stride = 1000}, /* a stride longer than the image */
        {8, 384, 3, 768, 16, 0, .stride = 16}, /* a transformer's patches */
    };
    plan_layers(layers, DPT_COUNT_OF(layers));

    dpt_window oblong = window_of((layer){4, 17, 8, 24, 1, .padding = SAME});
    oblong.width = window_of((layer){.side = 30, .kernel = 7, .padding = SAME, .stride = 2}).width;
    plan_every_way((sweep){.first_card = SM_80, .last_card = SM_90}, &oblong);
}

static void a_plan_gives_way_to_one_with_less_workspace(void **state) {
    (void)state;
    const dpt_conv_problem problem = {
        .window = resnet34(256).windows[0], .result = DPT_CONV_WEIGHT, .dtype = DPT_BF16};
    dpt_conv_plan *plan = plan_for(SM_90, &problem, SIZE_MAX);
    const size_t first = plan->engine.workspace_bytes;
    dpt_conv_plan_destroy(plan);
    assert_true(first > 0);
    dpt_conv_plan_destroy(plan_for(SM_90, &problem, first / 2));
}

static void a_refusal_has_a_reason_and_leaves_no_plan(void **state) {
    (void)state;
    dpt_conv_problem problem = {.window = window_of((layer){2, 8, 8, 8, 3, .padding = SAME}),
                                .result = DPT_CONV_Y,
                                .dtype = DPT_F32};
    problem.window.height.stride = 0;
    dpt_conv_plan *plan = NULL;
    assert_int_equal(dpt_conv_plan_create(described(SM_90), &problem, SIZE_MAX, &plan),
                     DPT_INVALID);
    assert_null(plan);
    assert_non_null(strstr(dpt_error_message(), "CUDNN_STATUS_BAD_PARAM"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(resnet34_has_plans),
        cmocka_unit_test(resnet50_has_plans),
        cmocka_unit_test(resnet34_has_deterministic_plans),
        cmocka_unit_test(resnet34_has_plans_on_newer_cards),
        cmocka_unit_test(grouped_and_dilated_convolutions_have_plans),
        cmocka_unit_test(odd_convolutions_have_plans),
        cmocka_unit_test(a_plan_gives_way_to_one_with_less_workspace),
        cmocka_unit_test(a_refusal_has_a_reason_and_leaves_no_plan),
    };
    const int failures = cmocka_run_group_tests(tests, describe_cards, release_cards);
    printf("cuDNN %zu finalised %d plans for described cards; none was executed.\n",
           cudnnGetVersion(), plans_made);
    return failures;
}
