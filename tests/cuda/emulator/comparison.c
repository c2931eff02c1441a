#include "comparison.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <inttypes.h>
#include <stdlib.h>

#include "../stand_ins/queue.h"
#include "backend/cuda/attention_products.h"
#include "backend/devices.h"

enum { MAX_TENSORS = 128, SMALL_COUNT = 4096, NO_TENSOR = -1, EVERY_TENSOR = -2 };

typedef struct held {
    dpt_tensor tensor;
    dpt_storage storage;
    void *allocation;
    double noise;
} held;

typedef struct side {
    held tensors[MAX_TENSORS];
    int count;
    int misaligned; /* which tensor */
} side;

const dpt_tensor absent = {0};

static side *current;
static int multiprocessors = 1;

/* The card, as far as the kernels know it. */

void stand_in_enqueue(cudaStream_t stream, void (*run)(void *closure), void *closure) {
    (void)stream;
    run(closure);
}

bool stand_in_skips_work(void) {
    return false;
}

/* Its pool and its matrix products. */
dpt_device *dpt_cuda_device(void) {
    return dpt_device_cpu();
}

cudaStream_t dpt_cuda_stream(dpt_stream stream) {
    assert_int_equal(stream, DPT_STREAM_COMPUTE);
    return NULL;
}

int dpt_cuda_multiprocessors(void) {
    return multiprocessors;
}

dpt_status dpt_cuda_check(cudaError_t result, const char *what) {
    DPT_REQUIRE(result == cudaSuccess, "%s: CUDA error %d", what, (int)result);
    return DPT_OK;
}

dpt_status dpt_cuda_scratch(dpt_tensor *scratch, size_t bytes) {
    DPT_TRY(dpt_tensor_create(scratch, dpt_device_cpu(), DPT_U8, &SHAPE((int64_t)bytes)));
    memset(dpt_tensor_data(scratch), 0xFF, bytes);
    return DPT_OK;
}

dpt_label_fault *dpt_cuda_label_fault(void) {
    static dpt_label_fault fault;
    return &fault;
}

const dpt_tensor *result(dpt_dtype dtype, dpt_shape shape, double noise) {
    assert_true(current->count < MAX_TENSORS);
    const bool is_moved =
        current->misaligned == EVERY_TENSOR || current->misaligned == current->count;
    const size_t skipped = is_moved ? dpt_dtype_size(dtype) : 0;
    const size_t bytes = skipped + dpt_shape_count(&shape) * dpt_dtype_size(dtype);
    held *made = &current->tensors[current->count++];
    made->allocation = malloc(bytes > 0 ? bytes : 1);
    assert_non_null(made->allocation);
    memset(made->allocation, 0xFF, bytes);
    made->storage = (dpt_storage){
        .references = 1, .device = dpt_device_cpu(), .data = (char *)made->allocation + skipped};
    made->tensor = (dpt_tensor){.storage = &made->storage, .dtype = dtype, .shape = shape};
    made->noise = noise;
    return &made->tensor;
}

const dpt_tensor *drawn(dpt_dtype dtype, dpt_shape shape, double low, double high) {
    const dpt_tensor *made = result(dtype, shape, 1);
    const int64_t count = dpt_tensor_count(made);
    dpt_random_block block = {0};
    for (int64_t i = 0; i < count; i++) {
        const double unit = dpt_uniform_at(current->count, i, i == 0, &block);
        dpt_element_set(dpt_tensor_data(made), dtype, i, low + unit * (high - low));
    }
    return made;
}

const dpt_tensor *awkward(dpt_dtype dtype, dpt_shape shape) {
    const double specials[] = {-INFINITY, NAN, INFINITY, NAN, -INFINITY};
    const dpt_tensor *made = drawn(dtype, shape, -4, 4);
    const int64_t count = dpt_tensor_count(made);
    void *data = dpt_tensor_data(made);
    for (int64_t i = 0; i < count; i++) {
        dpt_element_set(data, dtype, i, floor(dpt_element_get(data, dtype, i)));
    }
    for (int i = 0; i < DPT_COUNT_OF(specials) && count > 0 && dpt_dtype_is_float(dtype); i++) {
        const uint32_t place = dpt_random_philox(current->count, i, 1).words[0];
        dpt_element_set(data, dtype, place % count, specials[i]);
    }
    return made;
}

static bool agree(dpt_dtype dtype, double wanted, double found, double noise) {
    if (!dpt_dtype_is_float(dtype) || !isfinite(wanted)) {
        return wanted == found || (isnan(wanted) && isnan(found));
    }
    const double relative = dtype == DPT_BF16 ? 0x1p-7 : 2e-6; /* bf16 may round the other way */
    return fabs(found - wanted) <= relative * fabs(wanted) + 2e-6 * noise;
}

static void release(side *used) {
    for (int index = 0; index < used->count; index++) {
        free(used->tensors[index].allocation);
    }
}

static void check(const char *name, const side *cpu, const side *cuda) {
    assert_int_equal(cpu->count, cuda->count);
    for (int index = 0; index < cpu->count; index++) {
        const held *reference = &cpu->tensors[index];
        const dpt_dtype dtype = reference->tensor.dtype;
        const int64_t count = dpt_tensor_count(&reference->tensor);
        for (int64_t i = 0; i < count; i++) {
            const double wanted = dpt_element_get(reference->storage.data, dtype, i);
            const double found = dpt_element_get(cuda->tensors[index].storage.data, dtype, i);
            if (!agree(dtype, wanted, found, reference->noise)) {
                fail_msg("%s: element %" PRId64 " of tensor %d (%s, %s) is %.9g, not %.9g; order "
                         "%s, %d multiprocessors, misaligned %d",
                         name, i, index, dpt_dtype_names[dtype],
                         DPT_SHAPE_TEXT(&reference->tensor.shape), found, wanted,
                         getenv("EMULATOR_ORDER"), multiprocessors, cuda->misaligned);
            }
        }
    }
}

void compare(const char *name, scenario *calls, dpt_dtype dtype, const void *settings) {
    static side cpu;
    static side cuda;
    cpu = (side){.misaligned = NO_TENSOR};
    current = &cpu;
    calls(dpt_device_cpu()->kernels, dtype, settings);
    bool is_small = true;
    for (int index = 0; index < cpu.count; index++) {
        is_small = is_small && dpt_tensor_count(&cpu.tensors[index].tensor) <= SMALL_COUNT;
    }

    dpt_kernels kernels = dpt_cuda_own_kernels();
    kernels.attend = dpt_cuda_attend_by_products;
    kernels.attend_backward = dpt_cuda_attend_backward_by_products;
    enum { ALIGNED_RUNS = 2 };
    for (int run = 0; run < ALIGNED_RUNS + (is_small ? cpu.count : 1); run++) {
        setenv("EMULATOR_ORDER", run % 2 == 0 ? "forward" : "reverse", 1);
        multiprocessors = run == 1 ? 132 : 1;
        cuda = (side){.misaligned = NO_TENSOR};
        if (run >= ALIGNED_RUNS) {
            cuda.misaligned = is_small ? run - ALIGNED_RUNS : EVERY_TENSOR;
        }
        current = &cuda;
        calls(&kernels, dtype, settings);
        check(name, &cpu, &cuda);
        release(&cuda);
    }
    release(&cpu);
}

void compare_floats(const char *name, scenario *calls, const void *settings) {
    compare(name, calls, DPT_F32, settings);
    compare(name, calls, DPT_BF16, settings);
}
