/* What runtimes leave of the host's process: its memory, threads, files and signals. */
#include <cblas.h>
#include <dirent.h>
#include <lualib.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "api_checks.h"
#include "core/machine.h"
#include "dist/dist.h"

static int count_entries(const char *path) {
    DIR *folder = opendir(path);
    int count = 0;
    while (folder && readdir(folder)) {
        count++;
    }
    assert_true(folder && closedir(folder) == 0);
    return count;
}

static void expect_one_thread(void) {
    /* The kernel may list a thread for a moment after it has been joined. */
    dpt_machine_sleep(0.05);
    assert_int_equal(count_entries("/proc/self/task"), 3); /* with . and .. */
}

static void train_in_a_new_runtime(void) {
    void *runtime = NULL;
    create_runtime(&runtime);
    EXPECT_OK(dptlua_runtime_run_code(runtime,
                                      "require 'dptlua.core'.set_threads(2)\n"
                                      "x = dpt.randn { 64, 4096 }\n"
                                      "model, optimizer = dpt.nn.Dense { 64 }, dpt.optim.Adam {}\n"
                                      "model:initialize(x:shape())\n"
                                      "optimizer:bind(model)\n"
                                      "loader = dpt.data.from_tensors(x):loader { batch = 8 }\n"
                                      "model(loader:epoch(1)()):sum():backward()\n"
                                      "optimizer:step()\n"
                                      "pending = model(x)"));
    destroy_runtime(&runtime);
}

/* A round takes over 5 MB. LeakSanitizer looks for what is too small to show here. */
static void runtimes_leave_no_memory_threads_or_files(void **unused) {
    (void)unused;
    for (int round = 0; round < 5; round++) {
        train_in_a_new_runtime();
    }
    const size_t resident = dpt_machine_resident_memory();
    const int files = count_entries("/proc/self/fd");
    for (int round = 0; round < 30; round++) {
        train_in_a_new_runtime();
    }
    assert_int_equal(count_entries("/proc/self/fd"), files);
    expect_one_thread();
#ifdef __SANITIZE_ADDRESS__
    (void)resident; /* freed memory is held back */
#else
    assert_in_range(dpt_machine_resident_memory(), 0, resident + (3 << 20));
#endif
}

static volatile sig_atomic_t host_signals;

static void count_signal(int number) {
    (void)number;
    host_signals++;
}

static dptlua_status raise_signal(void *number, dptlua_tensor *const *arguments, int argument_count,
                                  dptlua_tensor **results) {
    (void)arguments, (void)argument_count, (void)results;
    raise(*(const int *)number);
    return DPTLUA_OK;
}

/* A state of the host's, in which os.exit is the real one. `train(event)` calls `event` in a run's
 * first step, and `start` makes a run that it leaves open. */
static dptlua_runtime *attach_trainer(const int *signal_number) {
    lua_State *L = luaL_newstate();
    luaL_openlibs(L);
    dptlua_runtime *runtime = NULL;
    EXPECT_OK(dptlua_runtime_attach(L, &runtime));
    EXPECT_OK(dptlua_runtime_register(runtime, "signal", raise_signal, (void *)signal_number));
    EXPECT_OK(dptlua_runtime_run_code(
        runtime, "dpt, out = require 'dptlua', os.tmpname()\n"
                 "os.remove(out)\n"
                 "function start()\n"
                 "   return dpt.run { model = dpt.nn.Dense { 1 }, optimizer = dpt.optim.SGD {},\n"
                 "      train = dpt.data.from_tensors(dpt.ones { 8, 2 }), batch = 2, epochs = 2,\n"
                 "      out = out, quiet = true }\n"
                 "end\n"
                 "function train(event)\n"
                 "   local run <close> = start()\n"
                 "   local first = run:step()\n"
                 "   for _ in run:epochs() do\n"
                 "      for x in run:batches() do\n"
                 "         local scale = run:step() == first and event() or 1\n"
                 "         local loss = run.model(x):sum() * scale\n"
                 "         loss:backward()\n"
                 "         run.optimizer:step()\n"
                 "      end\n"
                 "   end\n"
                 "   return first, run:finish().steps\n"
                 "end"));
    return runtime;
}

static void close_trainer(dptlua_runtime *runtime) {
    lua_State *L = dptlua_runtime_state(runtime);
    EXPECT_OK(dptlua_runtime_run_code(runtime, "assert(os.execute('rm -r ' .. out))"));
    dptlua_runtime_destroy(runtime);
    lua_close(L);
}

static void expect_the_hosts_handler(int number) {
    host_signals = 0;
    raise(number);
    assert_int_equal(host_signals, 1);
}

static void a_signal_stops_a_run_and_not_the_host(void **unused) {
    (void)unused;
    const int numbers[] = {SIGUSR1, SIGTERM, SIGINT};
    const char *const words[] = {"stopped by SIGUSR1", "stopped by SIGTERM", "stopped by SIGINT"};
    for (int row = 0; row < DPT_COUNT_OF(numbers); row++) {
        signal(numbers[row], count_signal);
        host_signals = 0;
        dptlua_runtime *runtime = attach_trainer(&numbers[row]);
        EXPECT_FAILURE(dptlua_runtime_run_code(runtime, "train(function() signal() signal() end)"),
                       words[row]);
        assert_int_equal(host_signals, numbers[row] == SIGINT); /* a second Ctrl-C is the host's */
        expect_the_hosts_handler(numbers[row]);
        EXPECT_OK(dptlua_runtime_run_code(runtime, "local first, last = train(function() end)\n"
                                                   "assert(first > 0 and last == 8)"));
        close_trainer(runtime);
        signal(numbers[row], SIG_DFL);
    }
}

static void a_failed_or_forgotten_run_gives_back_signals_and_threads(void **unused) {
    (void)unused;
    static const int number = SIGTERM;
    signal(number, count_signal);
    dptlua_runtime *runtime = attach_trainer(&number);
    EXPECT_FAILURE(dptlua_runtime_run_code(runtime, "train(function() return 0 / 0 end)"), "NaN");
    expect_the_hosts_handler(number);
    EXPECT_FAILURE(dptlua_runtime_run_code(runtime, "train(function() error 'boom' end)"), "boom");
    expect_the_hosts_handler(number);
    EXPECT_FAILURE(dptlua_runtime_run_code(runtime, "dpt.cli(''):parse { '--epochs', 'x' }"),
                   "Use --help");
    EXPECT_OK(dptlua_runtime_run_code(runtime, "forgotten = start() signal()"));
    close_trainer(runtime);
    expect_the_hosts_handler(number);
    expect_one_thread();

    runtime = attach_trainer(&number); /* which must not obey the last one's signal */
    EXPECT_OK(dptlua_runtime_run_code(runtime, "train(function() end)"));
    close_trainer(runtime);
    signal(number, SIG_DFL);
}

static double watchdog_timeout(void) {
    const dpt_patience patience = dpt_dist_set_patience((dpt_patience){0});
    dpt_dist_set_patience(patience);
    return patience.timeout;
}

static void a_stall_ends_only_a_host_that_allows_it(void **unused) {
    (void)unused;
    for (int is_allowed = 1; is_allowed >= 0; is_allowed--) {
        dptlua_runtime *runtime = NULL;
        EXPECT_OK(dptlua_runtime_create(&runtime));
        EXPECT_OK(is_allowed ? dptlua_runtime_allow_exit(runtime) : DPTLUA_OK);
        assert_true(watchdog_timeout() == (is_allowed ? 1800 : 0));
        EXPECT_OK(
            dptlua_runtime_run_code(runtime, "require('dptlua').cli(''):parse { '--quiet' }"));
        assert_true(watchdog_timeout() == (is_allowed ? 1800 : 0));
        dptlua_runtime_destroy(runtime);
    }
}

static void a_new_runtime_starts_from_the_first_seed(void **unused) {
    (void)unused;
    float drawn[2];
    for (int round = 0; round < 2; round++) {
        void *runtime = NULL;
        dptlua_tensor *result = NULL;
        create_runtime(&runtime);
        EXPECT_OK(dptlua_runtime_run_code(runtime,
                                          "function f() return dpt.rand { 1 }, dpt.seed(5) end"));
        EXPECT_OK(dptlua_runtime_invoke(runtime, "f", NULL, 0, &result, 1));
        drawn[round] = element(result, 0);
        dptlua_tensor_release(result);
        destroy_runtime(&runtime);
    }
    assert_true(drawn[0] == drawn[1]);
}

static void garbage_is_still_collected_after_a_younger_runtime_ends(void **state) {
    void *younger = NULL;
    create_runtime(&younger);
    destroy_runtime(&younger);
    EXPECT_OK(dptlua_runtime_run_code(*state, "collectgarbage('incremental', 1000)\n"
                                              "for _ = 1, 40 do dpt.zeros { 1 << 20 } end\n"
                                              "assert(require 'dptlua.core'.memory().held < 5e7)"));
}

/* The pthread build would start threads of its own inside each of ours. */
static void the_blas_that_loads_is_the_openmp_build(void **unused) {
    (void)unused;
    assert_int_equal(openblas_get_parallel(), OPENBLAS_OPENMP);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        IN_A_RUNTIME(garbage_is_still_collected_after_a_younger_runtime_ends),
        cmocka_unit_test(runtimes_leave_no_memory_threads_or_files),
        cmocka_unit_test(a_signal_stops_a_run_and_not_the_host),
        cmocka_unit_test(a_failed_or_forgotten_run_gives_back_signals_and_threads),
        cmocka_unit_test(a_stall_ends_only_a_host_that_allows_it),
        cmocka_unit_test(a_new_runtime_starts_from_the_first_seed),
        cmocka_unit_test(the_blas_that_loads_is_the_openmp_build),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
