/* The emulator runs correct kernels, and catches planted mistakes. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../stand_ins/queue.h"
#include "backend/cuda/kernels/divisor.cuh"
#include "backend/cuda/kernels/lanes.cuh"

extern "C" {
#include <cmocka.h>
}

void stand_in_enqueue(cudaStream_t /*stream*/, void (*run)(void *closure), void *closure) {
    run(closure);
}

bool stand_in_skips_work() {
    return false;
}

namespace {

constexpr int THREADS = 96;
constexpr uint32_t WHOLE_WARP = 0xFFFFFFFFU;
constexpr size_t SHARED_BYTES = THREADS * sizeof(float);
const char *const orders[] = {"forward", "reverse"};

alignas(dpt::VECTOR_BYTES) float results[THREADS];

cudaError_t run(void (*kernel)(bool), bool has_mistake, dim3 grid = 2, dim3 block = THREADS,
                size_t shared_bytes = SHARED_BYTES) {
    return DPT_LAUNCH("planted", kernel, grid, block, shared_bytes, nullptr, has_mistake);
}

/* The kernel must pass as it should be, and with its mistake end the process with `reason`. */
void assert_caught(void (*kernel)(bool), const char *reason) {
    assert_int_equal(run(kernel, false), cudaSuccess);
    FILE *errors = tmpfile();
    assert_non_null(errors);
    fflush(nullptr);
    const pid_t child = fork();
    if (child == 0) {
        const rlimit no_core = {};
        setrlimit(RLIMIT_CORE, &no_core);
        dup2(fileno(errors), STDERR_FILENO);
        run(kernel, true);
        _exit(0);
    }
    int status = 0;
    assert_int_equal(waitpid(child, &status, 0), child);
    char report[4096] = "";
    assert_true(pread(fileno(errors), report, sizeof report - 1, 0) > 0);
    fclose(errors);
    assert_int_not_equal(status, 0);
    assert_non_null(strstr(report, reason));
}

/* Each thread takes the number of the one `distance` further on. */
template <int DISTANCE> __global__ void pass_along(bool lacks_barrier) {
    auto *numbers = static_cast<float *>(dpt_block_memory());
    numbers[threadIdx.x] = (float)threadIdx.x;
    if (!lacks_barrier) {
        __syncthreads();
    }
    const int source = (int)threadIdx.x + DISTANCE;
    results[threadIdx.x] = source >= 0 && source < THREADS ? numbers[source] : 0;
}

int count_poisoned(void (*kernel)(bool), bool has_mistake, const char *order) {
    setenv("EMULATOR_ORDER", order, 1);
    assert_int_equal(run(kernel, has_mistake), cudaSuccess);
    int count = 0;
    for (const float result : results) {
        count += isnan(result) ? 1 : 0;
    }
    return count;
}

void a_missing_barrier_reads_poison_in_one_order_or_the_other(void ** /*state*/) {
    for (const char *order : orders) {
        assert_int_equal(count_poisoned(pass_along<1>, false, order), 0);
        assert_true(results[40] == 41);
    }
    assert_int_equal(count_poisoned(pass_along<1>, true, "forward"), THREADS - 1);
    assert_int_equal(count_poisoned(pass_along<-1>, true, "forward"), 0);
    assert_int_equal(count_poisoned(pass_along<-1>, true, "reverse"), THREADS - 1);
}

__global__ void sum_warps(bool is_divergent) {
    auto sum = (float)threadIdx.x;
    for (int distance = 1; distance < dpt::WARP_THREADS; distance *= 2) {
        if (!is_divergent || threadIdx.x != 5) {
            sum += __shfl_xor_sync(WHOLE_WARP, sum, distance);
        }
    }
    results[threadIdx.x] = sum;
}

void shuffles_stay_within_their_warp(void ** /*state*/) {
    for (const char *order : orders) {
        setenv("EMULATOR_ORDER", order, 1);
        assert_int_equal(run(sum_warps, false), cudaSuccess);
        for (int thread = 0; thread < THREADS; thread++) {
            const int first = thread - thread % 32;
            assert_int_equal((int)results[thread], 32 * first + 31 * 32 / 2);
        }
    }
}

void a_divergent_shuffle_is_caught(void ** /*state*/) {
    assert_caught(sum_warps, "divergent shuffle");
}

__global__ void leave_early(bool skips_barrier) {
    if (!skips_barrier || threadIdx.x < 40) {
        __syncthreads();
    }
}

void a_divergent_barrier_is_caught(void ** /*state*/) {
    assert_caught(leave_early, "divergent barrier");
}

__global__ void load_vector(bool is_misaligned) {
    dpt::store(results, dpt::load<4>(results + (is_misaligned ? 2 : 4)));
}

void a_misaligned_vector_is_caught(void ** /*state*/) {
    assert_caught(load_vector, "misaligned access of 16 bytes");
}

__global__ void write_shared(bool overruns) {
    static_cast<float *>(dpt_block_memory())[threadIdx.x + (overruns ? 1 : 0)] = 1;
}

void a_write_past_shared_memory_is_caught(void ** /*state*/) {
#ifdef __SANITIZE_ADDRESS__
    assert_caught(write_shared, "heap-buffer-overflow");
#else
    assert_caught(write_shared, "wrote past its 384 bytes");
#endif
}

void launches_beyond_a_cards_limits_are_refused(void ** /*state*/) {
    assert_int_equal(run(leave_early, false, 1, {32, 32}, 48 << 10), cudaSuccess);
    assert_int_equal(run(leave_early, false, 0), cudaErrorInvalidConfiguration);
    assert_int_equal(run(leave_early, false, {1, 65536}), cudaErrorInvalidConfiguration);
    assert_int_equal(run(leave_early, false, 1, {33, 32}), cudaErrorInvalidConfiguration);
    assert_int_equal(run(leave_early, false, 1, {1, 1, 65}), cudaErrorInvalidConfiguration);
    assert_int_equal(run(leave_early, false, 1, 1, (48 << 10) + 1), cudaErrorInvalidValue);
}

template <typename Word, typename Number> void assert_divides(Number highest, int64_t value) {
    const dpt::divisor<Word> by = dpt::divisor_of<Word>(value);
    const Number multiple = highest / value * value;
    for (const Number number : {Number{0}, Number(value - 1), Number(value), Number(highest / 2),
                                Number(multiple - 1), multiple, highest}) {
        Number quotient = number;
        assert_int_equal(dpt::divide(quotient, by), number % value);
        assert_int_equal(quotient, number / value);
    }
}

/* No tensor that a test can afford has such indices. */
void divisors_are_exact_up_to_the_largest_index(void ** /*state*/) {
    for (const int64_t value : {1, 2, 3, 7, 56, 641, 32767, 32768, 32769, INT32_MAX}) {
        assert_divides<uint32_t, uint32_t>(UINT32_MAX, value);
        assert_divides<uint64_t, int64_t>(INT64_MAX, value);
        assert_divides<uint64_t, int64_t>(INT64_MAX, value * 1000003);
    }
}

} // namespace

int main() {
    const CMUnitTest tests[] = {
        cmocka_unit_test(a_missing_barrier_reads_poison_in_one_order_or_the_other),
        cmocka_unit_test(shuffles_stay_within_their_warp),
        cmocka_unit_test(a_divergent_shuffle_is_caught),
        cmocka_unit_test(a_divergent_barrier_is_caught),
        cmocka_unit_test(a_misaligned_vector_is_caught),
        cmocka_unit_test(a_write_past_shared_memory_is_caught),
        cmocka_unit_test(launches_beyond_a_cards_limits_are_refused),
        cmocka_unit_test(divisors_are_exact_up_to_the_largest_index),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
