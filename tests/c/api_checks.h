/* What the tests of the public API share. */
#ifndef DPT_TESTS_API_CHECKS_H
#define DPT_TESTS_API_CHECKS_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <lauxlib.h>
#include <string.h>

#include "dptlua.h"

#define IN_A_RUNTIME(test) cmocka_unit_test_setup_teardown(test, create_runtime, destroy_runtime)
#define EXPECT_OK(call) assert_string_equal((call) == DPTLUA_OK ? "" : why(), "")
#define EXPECT_FAILURE(call, words)                                                                \
    assert_string_equal((call) == DPTLUA_OK ? "success" : why_unless(words), words)

static inline const char *why(void) {
    return *dptlua_error_message() ? dptlua_error_message() : "a failure with no message";
}

static inline const char *why_unless(const char *words) {
    return strstr(dptlua_error_message(), words) ? words : why();
}

static inline int create_runtime(void **state) {
    dptlua_runtime *runtime = NULL;
    EXPECT_OK(dptlua_runtime_create(&runtime));
    EXPECT_OK(dptlua_runtime_run_code(runtime, "dpt = require 'dptlua'"));
    *state = runtime;
    return 0;
}

static inline int destroy_runtime(void **state) {
    assert_int_equal(lua_gettop(dptlua_runtime_state(*state)), 0);
    dptlua_runtime_destroy(*state);
    return 0;
}

static inline float element(const dptlua_tensor *tensor, int index) {
    const dptlua_buffer buffer = dptlua_tensor_buffer(tensor);
    assert_int_equal(buffer.dtype, DPTLUA_F32);
    return ((const float *)buffer.data)[index];
}

#endif
