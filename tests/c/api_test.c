/* The calls of dptlua.h: their results and their errors. */
#include <lualib.h>
#include <stdbool.h>
#include <stdlib.h>
#include <unistd.h>

#include "api_checks.h"
#include "core/base.h"

static void count_release(void *count) {
    ++*(int *)count;
}

static dptlua_tensor *wrap_row(void *values, int64_t count, int *releases) {
    const dptlua_buffer buffer = {values, DPTLUA_F32, 2, (int64_t[]){1, count}};
    dptlua_tensor *tensor = NULL;
    EXPECT_OK(dptlua_tensor_wrap(&buffer, releases ? count_release : NULL, releases, &tensor));
    return tensor;
}

/* A new, empty file, whose name the script knows as `path`. */
static void make_file(dptlua_runtime *runtime, char *pattern) {
    close(mkstemp(pattern));
    lua_pushstring(dptlua_runtime_state(runtime), pattern);
    lua_setglobal(dptlua_runtime_state(runtime), "path");
}

static dptlua_status evaluate(dptlua_runtime *runtime, const char *code) {
    assert_int_equal(luaL_loadstring(dptlua_runtime_state(runtime), code), LUA_OK);
    return dptlua_runtime_call(runtime, 0, 1);
}

static void runtimes_can_follow_one_another(void **unused) {
    (void)unused;
    for (int round = 0; round < 3; round++) {
        dptlua_runtime *runtime = NULL;
        assert_int_equal(dptlua_runtime_create(&runtime), DPTLUA_OK);
        assert_int_equal(evaluate(runtime, "assert(kept == nil)\n"
                                           "kept = require('dptlua').ones { 1000, 1000 }\n"
                                           "return kept:sum():item()"),
                         DPTLUA_OK);
        assert_int_equal(lua_tointeger(dptlua_runtime_state(runtime), -1), 1000000);
        dptlua_runtime_destroy(runtime);
    }
}

static void a_failed_call_leaves_one_message_and_a_usable_runtime(void **unused) {
    (void)unused;
    dptlua_runtime *runtime = NULL;
    assert_int_equal(dptlua_runtime_create(&runtime), DPTLUA_OK);
    lua_State *L = dptlua_runtime_state(runtime);
    assert_int_not_equal(evaluate(runtime, "error('boom')"), DPTLUA_OK);
    assert_int_equal(lua_gettop(L), 1);
    assert_string_equal(lua_tostring(L, 1), "[string \"error('boom')\"]:1: boom");
    assert_string_equal(dptlua_error_message(), lua_tostring(L, 1));
    assert_int_equal(evaluate(runtime, "return 7"), DPTLUA_OK);
    assert_int_equal(lua_gettop(L), 2);
    assert_int_equal(lua_tointeger(L, 2), 7);
    dptlua_runtime_destroy(runtime);
}

static void a_script_gets_its_arguments(void **state) {
    char path[] = "/tmp/dptlua_api_XXXXXX";
    make_file(*state, path);
    EXPECT_OK(dptlua_runtime_run_code(
        *state, "io.open(path, 'w'):write [[ words = { ... }\n"
                "rate = dpt.cli('', { rate = 1.0 }):parse().rate ]]:close()"));
    const char *const words[] = {"--rate", "0.5", "--quiet", NULL};
    EXPECT_OK(dptlua_runtime_run_file(*state, path, words));
    EXPECT_OK(dptlua_runtime_run_code(*state, "assert(rate == 0.5 and #words == 3)"));
    EXPECT_FAILURE(dptlua_runtime_run_file(*state, path, (const char *[]){"--rate", "x", NULL}),
                   "Use --help to list the flags");
    EXPECT_OK(dptlua_runtime_run_file(*state, path, NULL));
    unlink(path);
    EXPECT_FAILURE(dptlua_runtime_run_file(*state, path, NULL), path);
}

static void errors_of_scripts_come_back(void **state) {
    EXPECT_FAILURE(dptlua_runtime_run_code(*state, "x = = 1"), "(host's code):1:");
    EXPECT_FAILURE(dptlua_runtime_run_code(*state, "error {}"), "a table value");
    EXPECT_FAILURE(dptlua_runtime_run_code(*state, "os.exit()"), "status 0 would end");
    EXPECT_FAILURE(evaluate(*state, "os.exit(3)"), "status 3 would end");
    lua_pop(dptlua_runtime_state(*state), 1);
    EXPECT_FAILURE(dptlua_runtime_run_code(*state, "local function f() f() end f()"), "overflow");
    EXPECT_FAILURE(dptlua_runtime_run_code(*state, "dpt.zeros { 1 << 22, 1 << 20 }"),
                   "out of memory");
    EXPECT_FAILURE(dptlua_runtime_invoke(*state, "absent", NULL, 0, NULL, 0), "named \"absent\"");

    EXPECT_OK(dptlua_runtime_run_code(*state, "function f() return dpt.ones { 2 }, 'text' end"));
    dptlua_tensor *results[2];
    EXPECT_FAILURE(dptlua_runtime_invoke(*state, "f", NULL, 0, results, 2),
                   "result 2 of f must be a tensor or a number, not the string \"text\"");
    assert_null(results[0]);
}

static void wrong_arguments_are_named(void **state) {
    dptlua_runtime *runtime = *state;
    dptlua_tensor *tensor = NULL;
    dptlua_model *model = NULL;
    EXPECT_FAILURE(dptlua_runtime_create(NULL), "place for the runtime");
    EXPECT_FAILURE(dptlua_runtime_attach(NULL, &(dptlua_runtime *){NULL}), "state is NULL");
    EXPECT_FAILURE(dptlua_runtime_run_code(NULL, ""), "runtime is NULL");
    EXPECT_FAILURE(dptlua_runtime_run_code(runtime, NULL), "code is NULL");
    EXPECT_FAILURE(dptlua_runtime_run_file(runtime, NULL, NULL), "path is NULL");
    EXPECT_FAILURE(dptlua_runtime_call(runtime, 0, 0), "does not hold a function");
    EXPECT_FAILURE(dptlua_runtime_invoke(runtime, NULL, NULL, 0, NULL, 0), "name is NULL");
    EXPECT_FAILURE(dptlua_runtime_invoke(runtime, "print", &tensor, 1, NULL, 0), "argument is");
    EXPECT_FAILURE(dptlua_runtime_invoke(runtime, "print", NULL, -1, NULL, 0), "negative");
    EXPECT_FAILURE(dptlua_runtime_invoke(runtime, "print", NULL, 0, NULL, 1), "results is NULL");
    EXPECT_FAILURE(dptlua_runtime_register(runtime, "f", NULL, NULL), "callback is NULL");
    EXPECT_FAILURE(dptlua_model_load(runtime, "/absent/model.h5", &model), "/absent/model.h5");
    EXPECT_FAILURE(dptlua_model_predict(NULL, NULL, &tensor), "model is NULL");
    EXPECT_FAILURE(dptlua_job_adopt(0), "in a job already");

    float data[2];
    const int64_t one[] = {1};
    const struct {
        dptlua_buffer buffer;
        const char *words;
    } rows[] = {{{NULL, DPTLUA_F32, 1, one}, "data is NULL"},
                {{(char *)data + 1, DPTLUA_F32, 1, one}, "not aligned for f32"},
                {{data, (dptlua_dtype)4, 1, one}, "4 is no dptlua_dtype"},
                {{data, DPTLUA_F32, 9, one}, "from 0 to 8, not 9"},
                {{data, DPTLUA_F32, 1, NULL}, "shape is NULL"},
                {{data, DPTLUA_F32, 1, (int64_t[]){-1}}, "{-1}"}};
    int releases = 0;
    for (int row = 0; row < DPT_COUNT_OF(rows); row++) {
        EXPECT_FAILURE(dptlua_tensor_wrap(&rows[row].buffer, count_release, &releases, &tensor),
                       rows[row].words);
    }
    assert_int_equal(releases, 0);
}

static void buffers_are_shared_both_ways(void **state) {
    float values[] = {1, 2, 3};
    int releases = 0;
    dptlua_tensor *tensor = wrap_row(values, 3, &releases);
    EXPECT_OK(dptlua_runtime_run_code(*state, "function double(x)\n"
                                              "   kept = x\n"
                                              "   x:assign(2 * x)\n"
                                              "   return x:reshape { 3 }, x:numel()\n"
                                              "end"));
    dptlua_tensor *results[2];
    EXPECT_OK(dptlua_runtime_invoke(*state, "double", &tensor, 1, results, 2));
    assert_true(values[2] == 6 && element(results[1], 0) == 3);
    const dptlua_buffer out = dptlua_tensor_buffer(results[0]);
    assert_true(out.data == values && out.rank == 1 && out.shape[0] == 3);
    dptlua_tensor_release(results[0]);
    dptlua_tensor_release(results[1]);
    dptlua_tensor_release(tensor);

    values[0] = 100;
    EXPECT_OK(dptlua_runtime_run_code(*state, "collectgarbage() assert(kept:sum():item() == 110)"));
    assert_int_equal(releases, 0);
    EXPECT_OK(dptlua_runtime_run_code(*state, "kept = nil collectgarbage()"));
    assert_int_equal(releases, 1);
}

static void every_type_keeps_its_meaning(void **state) {
    int32_t whole = -3;
    uint16_t brain = 0xC040;
    uint8_t byte = 253;
    const dptlua_buffer buffers[] = {{&whole, DPTLUA_I32, 0, NULL},
                                     {&brain, DPTLUA_BF16, 0, NULL},
                                     {&byte, DPTLUA_U8, 0, NULL},
                                     {NULL, DPTLUA_F32, 1, (int64_t[]){0}}};
    const float sums[] = {-3, -3, 253, 0};
    EXPECT_OK(dptlua_runtime_run_code(*state, "function f(x) return x, x:sum():item() end"));
    for (int row = 0; row < DPT_COUNT_OF(buffers); row++) {
        dptlua_tensor *tensor = NULL;
        dptlua_tensor *results[2];
        EXPECT_OK(dptlua_tensor_wrap(&buffers[row], NULL, NULL, &tensor));
        EXPECT_OK(dptlua_runtime_invoke(*state, "f", &tensor, 1, results, 2));
        assert_int_equal(dptlua_tensor_buffer(results[0]).dtype, buffers[row].dtype);
        assert_true(element(results[1], 0) == sums[row]);
        dptlua_tensor_release(results[0]);
        dptlua_tensor_release(results[1]);
        dptlua_tensor_release(tensor);
    }
}

/* The pool's blocks are aligned and padded, and a host's are not. AddressSanitizer checks the ends.
 */
static void layers_take_a_buffer_of_any_size_and_place(void **state) {
    const int64_t shape[] = {1, 5, 5, 9};
    const int count = 5 * 5 * 9;
    float *memory = malloc((count + 1) * sizeof *memory);
    for (int index = 0; index <= count; index++) {
        memory[index] = (float)(index % 7) - 3;
    }
    dptlua_tensor *tensor = NULL;
    EXPECT_OK(dptlua_tensor_wrap(&(dptlua_buffer){memory + 1, DPTLUA_F32, 4, shape}, free, memory,
                                 &tensor));
    EXPECT_OK(dptlua_runtime_run_code(
        *state, "local nn = dpt.nn\n"
                "function compare(x)\n"
                "   local copy = x + 0\n"
                "   for _, layer in ipairs { nn.Conv2d { 8 }, nn.Conv2d { 3, kernel = 1 },\n"
                "      nn.Conv2d { 4, stride = 2 }, nn.BatchNorm(), nn.LayerNorm(), nn.GELU(),\n"
                "      nn.MaxPool { 2 }, nn.Dense { 5 }, nn.Softmax() } do\n"
                "      local y = layer(x)\n"
                "      assert(y:ne(layer(copy)):sum():item() == 0)\n"
                "      if y.requires_grad then y:sum():backward() end\n"
                "   end\n"
                "   assert(x:ne(copy):sum():item() == 0)\n"
                "end"));
    EXPECT_OK(dptlua_runtime_invoke(*state, "compare", &tensor, 1, NULL, 0));
    dptlua_tensor_release(tensor);
}

/* Gives its arguments back in reverse, but refuses to take none. */
static dptlua_status reverse(void *context, dptlua_tensor *const *arguments, int argument_count,
                             dptlua_tensor **results) {
    for (int index = 0; index < argument_count; index++) {
        results[index] = dptlua_tensor_retain(arguments[argument_count - 1 - index]);
    }
    return argument_count > 0 ? DPTLUA_OK : dptlua_error_set(context);
}

static dptlua_status reenter(void *runtime, dptlua_tensor *const *arguments, int argument_count,
                             dptlua_tensor **results) {
    dptlua_runtime_destroy(runtime); /* which must be refused */
    return dptlua_runtime_invoke(runtime, "inner", arguments, argument_count, results, 1);
}

static void callbacks_pass_values_and_errors(void **state) {
    EXPECT_OK(dptlua_runtime_register(*state, "reverse", reverse, "100% wrong"));
    EXPECT_OK(dptlua_runtime_run_code(*state,
                                      "local a, b, c = reverse(dpt.ones { 4 }, 2.5)\n"
                                      "assert(a:item() == 2.5 and b:numel() == 4 and not c)"));
    EXPECT_FAILURE(dptlua_runtime_run_code(*state, "\nreverse()"), ":2: reverse: 100% wrong");
    EXPECT_FAILURE(dptlua_runtime_run_code(*state, "reverse(1, {})"), "argument 2 of reverse");
    EXPECT_FAILURE(dptlua_runtime_run_code(*state, "reverse(('x'):rep(17):byte(1, -1))"),
                   "at most 16 arguments");
    EXPECT_FAILURE(dptlua_runtime_run_code(*state, "local Layer = dpt.nn.module 'Layer'\n"
                                                   "function Layer:forward(x) reverse(x) end\n"
                                                   "Layer {}:initialize { 1 }"),
                   "no data");

    EXPECT_OK(dptlua_runtime_register(*state, "reenter", reenter, *state));
    EXPECT_OK(dptlua_runtime_run_code(*state, "function inner(x) return x + 1 end\n"
                                              "assert(coroutine.wrap(reenter)(1):item() == 2)"));
    EXPECT_OK(evaluate(*state, "return reenter(1)"));
    lua_pop(dptlua_runtime_state(*state), 1);
    EXPECT_FAILURE(dptlua_runtime_run_code(*state, "inner = error reenter()"), "reenter: ");
}

static void a_model_predicts_and_outlives_its_runtime(void **unused) {
    (void)unused;
    void *runtime = NULL;
    char path[] = "/tmp/dptlua_api_XXXXXX";
    create_runtime(&runtime);
    make_file(runtime, path);
    EXPECT_OK(dptlua_runtime_run_code(
        runtime,
        "local dense = dpt.nn.Dense { 1 }\n"
        "local model = dpt.nn.Sequential { dpt.nn.Flatten(), dpt.nn.Dropout { 0.5 }, dense }\n"
        "model:initialize { 1, 1, 2, 1 }\n"
        "dense.weight:assign(dpt.tensor { { 3, 5 } })\n"
        "model:save(path, { preprocessing = { dpt.transforms.scale(0.5) } })"));
    dptlua_model *model = NULL;
    dptlua_model *other = NULL;
    EXPECT_OK(dptlua_model_load(runtime, path, &other));
    EXPECT_OK(dptlua_model_load(runtime, path, &model));
    dptlua_model_destroy(other);
    unlink(path);

    float values[] = {10, 100, 1000};
    uint8_t pixels[40][2] = {[39] = {10, 100}};
    dptlua_tensor *inputs[] = {wrap_row(values, 2, NULL), wrap_row(values, 3, NULL), NULL};
    const dptlua_buffer images = {pixels, DPTLUA_U8, 4, (int64_t[]){40, 1, 2, 1}};
    EXPECT_OK(dptlua_tensor_wrap(&images, NULL, NULL, &inputs[2]));
    dptlua_tensor *outputs[3];
    EXPECT_OK(dptlua_model_predict(model, inputs[0], &outputs[0]));
    EXPECT_FAILURE(dptlua_model_predict(model, inputs[1], &outputs[1]), "dense");
    EXPECT_OK(dptlua_model_predict(model, inputs[2], &outputs[2]));
    destroy_runtime(&runtime);

    assert_true(element(outputs[0], 0) == 530 && element(outputs[2], 39) == 265);
    EXPECT_FAILURE(dptlua_model_predict(model, inputs[0], &outputs[1]), "has been destroyed");
    dptlua_model_destroy(model);
    for (int index = 0; index < 3; index++) {
        dptlua_tensor_release(inputs[index]);
        dptlua_tensor_release(outputs[index]);
    }
}

static void a_hosts_own_state_keeps_its_globals_and_collector(void **unused) {
    (void)unused;
    lua_State *L = luaL_newstate();
    dptlua_runtime *runtime = NULL;
    EXPECT_FAILURE(dptlua_runtime_attach(L, &runtime), "luaL_openlibs");
    luaL_openlibs(L);
    assert_int_equal(luaL_dostring(L, "setmetatable(_G, { __newindex = error }) return os.exit"),
                     0);
    EXPECT_OK(dptlua_runtime_attach(L, &runtime));
    EXPECT_OK(dptlua_runtime_run_code(runtime, "assert(require 'dptlua'.ones { 3 }:numel() == 3)"));
    dptlua_runtime_destroy(runtime);
    assert_int_equal(luaL_dostring(L, "return os.exit"), 0);
    assert_true(lua_gettop(L) == 2 && lua_rawequal(L, 1, 2));
    assert_int_equal(lua_gc(L, LUA_GCINC, 0, 0, 0), LUA_GCINC);
    lua_close(L);
}

/* Refuses to grow once the allowance is spent, unless that is negative. */
static void *allocate_within(void *allowance, void *memory, size_t old_size, size_t size) {
    int *left = allowance;
    if (size == 0) {
        free(memory);
        return NULL;
    }
    if (!memory || size > old_size) {
        if (*left == 0) {
            return NULL;
        }
        *left -= *left > 0;
    }
    return realloc(memory, size);
}

static dptlua_status use_everything(lua_State *L, dptlua_tensor *input) {
    dptlua_runtime *runtime = NULL;
    dptlua_tensor *results[2] = {0};
    const bool is_ok = dptlua_runtime_attach(L, &runtime) == DPTLUA_OK &&
                       dptlua_runtime_register(runtime, "reverse", reverse, "") == DPTLUA_OK &&
                       dptlua_runtime_run_code(
                           runtime, "function f(x) return reverse(x * 2, 1) end") == DPTLUA_OK &&
                       dptlua_runtime_invoke(runtime, "f", &input, 1, results, 2) == DPTLUA_OK;
    assert_true(!is_ok || element(results[1], 0) == 14);
    dptlua_tensor_release(results[0]);
    dptlua_tensor_release(results[1]);
    dptlua_runtime_destroy(runtime);
    return is_ok ? DPTLUA_OK : DPTLUA_FAILED;
}

/* Every allocation of the calls fails in turn, and a few of those that load the library. */
static void failed_allocations_come_back(void **unused) {
    (void)unused;
    float value = 7;
    int releases = 0;
    dptlua_tensor *input = wrap_row(&value, 1, &releases);
    int allowance = -1;
    lua_State *L = lua_newstate(allocate_within, &allowance);
    luaL_openlibs(L);
    for (int is_loaded = 0; is_loaded <= 1; is_loaded++) {
        int failures = 0;
        for (int limit = 0; allowance = limit, use_everything(L, input) != DPTLUA_OK; failures++) {
            assert_string_equal(why_unless("memory"), "memory");
            assert_int_equal(lua_gettop(L), 0);
            limit += is_loaded ? 1 : 1 + limit / 8;
        }
        assert_true(failures > 20);
    }
    lua_close(L);
    dptlua_tensor_release(input);
    assert_int_equal(releases, 1);
}

static void without_a_launcher_the_job_is_one_rank(void **unused) {
    (void)unused;
    EXPECT_FAILURE(dptlua_job_adopt(0), "MPI is not running");
    assert_int_equal(dptlua_job_rank(), 0);
    assert_int_equal(dptlua_job_size(), 1);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(runtimes_can_follow_one_another),
        cmocka_unit_test(a_failed_call_leaves_one_message_and_a_usable_runtime),
        IN_A_RUNTIME(a_script_gets_its_arguments),
        IN_A_RUNTIME(errors_of_scripts_come_back),
        IN_A_RUNTIME(wrong_arguments_are_named),
        IN_A_RUNTIME(buffers_are_shared_both_ways),
        IN_A_RUNTIME(every_type_keeps_its_meaning),
        IN_A_RUNTIME(layers_take_a_buffer_of_any_size_and_place),
        IN_A_RUNTIME(callbacks_pass_values_and_errors),
        cmocka_unit_test(a_model_predicts_and_outlives_its_runtime),
        cmocka_unit_test(a_hosts_own_state_keeps_its_globals_and_collector),
        cmocka_unit_test(failed_allocations_come_back),
        cmocka_unit_test(without_a_launcher_the_job_is_one_rank),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
