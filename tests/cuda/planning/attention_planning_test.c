/* The real cuDNN's heuristics have engines for the product's graphs of attention. It needs a driver
 * to load their kernels, and is given the toolkit's stub, so no plan is finished. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

#include "backend/cuda/attention_plan.h"
#include "cards.h"

static int engines_tried;
static int most_compiled; /* each takes half a second */

__typeof__(cudnnBackendSetAttribute) real_set __asm__("__real_cudnnBackendSetAttribute");
__typeof__(cudnnBackendSetAttribute) watched_set __asm__("__wrap_cudnnBackendSetAttribute");

/* The product gives a plan only an engine whose notes suit the problem. */
cudnnStatus_t watched_set(cudnnBackendDescriptor_t descriptor, cudnnBackendAttributeName_t name,
                          cudnnBackendAttributeType_t type, int64_t count, const void *values) {
    if (name == CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG && ++engines_tried > most_compiled) {
        return CUDNN_STATUS_NOT_SUPPORTED;
    }
    return real_set(descriptor, name, type, count, values);
}

static int count_engines(int card, const dpt_fused_problem *problem) {
    dpt_fused_plan plan = {0};
    engines_tried = 0;
    assert_int_equal(dpt_fused_plan_create(described(card), problem, &plan), DPT_INVALID);
    dpt_fused_plan_release(&plan);
    return engines_tried;
}

static const dpt_fused_problem vit_b16 = {128, 197, 12, .head_size = 64};
static const dpt_fused_problem vit_l16_at_384 = {32, 577, 16, .head_size = 64};

static void require_engines(dpt_fused_problem problem) {
    for (int card = 0; card < CARDS; card++) {
        for (int way = 0; way < 2 * DPT_FUSED_PASSES; way++) {
            problem.pass = way % DPT_FUSED_PASSES;
            problem.is_deterministic = way >= DPT_FUSED_PASSES;
            if (count_engines(card, &problem) == 0) {
                fail_msg("sm_%d, pass %d: %s", architecture_of(card), problem.pass,
                         dpt_error_message());
            }
        }
    }
}

static void vit_b16_has_engines(void **state) {
    (void)state;
    require_engines(vit_b16);
}

static void vit_l16_has_engines_at_577_tokens(void **state) {
    (void)state;
    require_engines(vit_l16_at_384);
}

static void heads_that_are_not_aligned_have_none(void **state) {
    (void)state;
    dpt_fused_problem problem = {2, 197, 1, .head_size = 12};
    for (problem.pass = 0; problem.pass < DPT_FUSED_PASSES; problem.pass++) {
        assert_int_equal(count_engines(SM_80, &problem), 0);
    }
}

static void the_first_engine_fails_only_at_the_driver(void **state) {
    (void)state;
    dpt_fused_problem problem = vit_b16;
    most_compiled = 1;
    for (problem.pass = 0; problem.pass < DPT_FUSED_PASSES; problem.pass++) {
        count_engines(SM_90, &problem);
        if (!strstr(dpt_error_message(), "attention: CUDNN_STATUS_EXECUTION_FAILED_CUDA_DRIVER")) {
            fail_msg("%s", dpt_error_message());
        }
    }
    most_compiled = 0;
}

int main(void) {
    if (!dlopen(STUB_DRIVER, RTLD_NOW)) {
        fprintf(stderr, "%s\n", dlerror());
        return 1;
    }
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(vit_b16_has_engines),
        cmocka_unit_test(vit_l16_has_engines_at_577_tokens),
        cmocka_unit_test(heads_that_are_not_aligned_have_none),
        cmocka_unit_test(the_first_engine_fails_only_at_the_driver),
    };
    return cmocka_run_group_tests(tests, describe_cards, release_cards);
}
