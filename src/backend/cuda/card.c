/* Finding, opening and closing the process's one card. */
#include <stdio.h>
#include <stdlib.h>

#include "backend/cuda/conv_plan.h"
#include "backend/cuda/parts.h"

enum {
    OLDEST_MAJOR = 8, /* bf16 and TF32 came with sm_80 */
    SEGMENTS_A_CARD = 64,
    SMALLEST_SEGMENT = 2 * DPT_CUDA_MEGABYTE, /* the driver's page */
    LARGEST_SEGMENT = 1024 * DPT_CUDA_MEGABYTE,
    DESCRIPTION_BYTES = 320,
};

static struct {
    int index; /* -1 until a card is open */
    int multiprocessors;
    cudaStream_t streams[DPT_STREAMS];
    dpt_label_fault *fault, *fault_on_host;
    bool has_checked_labels; /* since the fault was last read */
    dpt_device device;
    dpt_kernels kernels;
    char name[24];
    char description[DESCRIPTION_BYTES];
    char address[32];
} card = {.index = -1};

dpt_device *dpt_cuda_device(void) {
    return &card.device;
}

int dpt_cuda_card_index(void) {
    return card.index;
}

cudaStream_t dpt_cuda_stream(dpt_stream stream) {
    return card.streams[stream];
}

int dpt_cuda_multiprocessors(void) {
    return card.multiprocessors;
}

dpt_status dpt_cuda_check(cudaError_t result, const char *what) {
    if (result == cudaSuccess) {
        return DPT_OK;
    }
    cudaGetLastError(); /* or the next launch would be blamed for it too */
    if (result == cudaErrorMemoryAllocation) {
        return DPT_FAIL(DPT_NO_MEMORY,
                        "CUDA ran out of memory in %s; try a smaller batch, or a card that no "
                        "other program is using",
                        what);
    }
    return DPT_FAIL(DPT_INVALID, "CUDA failed in %s: %s (%s)", what, cudaGetErrorString(result),
                    cudaGetErrorName(result));
}

dpt_status dpt_cuda_scratch(dpt_tensor *scratch, size_t bytes) {
    enum { ROW = 256 }; /* two dimensions, since one may not exceed 2^31 */
    const dpt_shape shape = {2, {dpt_ceil_div((int64_t)bytes, ROW), ROW}};
    return dpt_tensor_create(scratch, &card.device, DPT_U8, &shape);
}

dpt_label_fault *dpt_cuda_label_fault(void) {
    card.has_checked_labels = true;
    return card.fault;
}

static dpt_status clear_fault(void) {
    return dpt_cuda_check(
        cudaMemsetAsync(card.fault, 0, sizeof *card.fault, card.streams[DPT_STREAM_COMPUTE]),
        "cudaMemsetAsync");
}

dpt_status dpt_cuda_synchronize_compute(void) {
    if (!card.has_checked_labels) {
        return dpt_cuda_wait_for_stream(DPT_STREAM_COMPUTE);
    }
    const dpt_label_fault *fault = card.fault_on_host;
    DPT_TRY(
        dpt_cuda_check(cudaMemcpyAsync(card.fault_on_host, card.fault, sizeof *fault,
                                       cudaMemcpyDeviceToHost, card.streams[DPT_STREAM_COMPUTE]),
                       "cudaMemcpyAsync"));
    DPT_TRY(dpt_cuda_wait_for_stream(DPT_STREAM_COMPUTE));
    card.has_checked_labels = false;
    if (!fault->is_set) {
        return DPT_OK;
    }
    DPT_TRY(clear_fault());
    return dpt_fail_label(fault->label, fault->row, fault->classes);
}

void dpt_cuda_drain(void) {
    char message[DPT_MESSAGE_BYTES];
    snprintf(message, sizeof message, "%s", dpt_error_message());
    for (dpt_stream stream = 0; stream < DPT_STREAMS; stream++) {
        if (dpt_cuda_wait_for_stream(stream) != DPT_OK) {
            dpt_error_set("%s", message);
        }
    }
}

/* The runtime gives one code for a driver that is missing and for one that is too old. */
static dpt_status explain_driver(void) {
    int driver = 0;
    if (cudaDriverGetVersion(&driver) != cudaSuccess || driver == 0) {
        return DPT_FAIL(DPT_INVALID, "no NVIDIA driver is installed (libcuda.so.1 was not found)");
    }
    return DPT_FAIL(DPT_INVALID,
                    "the NVIDIA driver is too old: it supports CUDA %d.%d, and this build needs "
                    "%d.0 or later; update the driver, or build with an older toolkit",
                    driver / 1000, driver % 1000 / 10, CUDART_VERSION / 1000);
}

dpt_status dpt_cuda_count_cards(int *count) {
    *count = 0;
    const cudaError_t result = cudaGetDeviceCount(count);
    if (result == cudaSuccess && *count > 0) {
        return DPT_OK;
    }
    *count = 0;
    cudaGetLastError();
    if (result == cudaErrorInsufficientDriver) {
        return explain_driver();
    }
    if (result != cudaSuccess && result != cudaErrorNoDevice) {
        return dpt_cuda_check(result, "starting the NVIDIA driver");
    }
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    if (visible) {
        return DPT_FAIL(DPT_INVALID,
                        "the NVIDIA driver finds no GPU; CUDA_VISIBLE_DEVICES is \"%s\"", visible);
    }
    return DPT_FAIL(DPT_INVALID, "the NVIDIA driver finds no GPU");
}

static dpt_status read_properties(int index, struct cudaDeviceProp *properties) {
    int count = 0;
    DPT_TRY(dpt_cuda_count_cards(&count));
    DPT_REQUIRE(index >= 0 && index < count, "there is no cuda:%d: this machine has %d GPU%s",
                index, count, count == 1 ? ", cuda:0" : "s, numbered from 0");
    return dpt_cuda_check(cudaGetDeviceProperties(properties, index), "cudaGetDeviceProperties");
}

static void describe(const struct cudaDeviceProp *properties, char text[DESCRIPTION_BYTES]) {
    const double megabytes = (double)properties->totalGlobalMem / DPT_CUDA_MEGABYTE;
    const bool is_large = megabytes >= 1024;
    snprintf(text, DESCRIPTION_BYTES, "%s, sm_%d%d, %.0f %s", properties->name, properties->major,
             properties->minor, is_large ? megabytes / 1024 : megabytes, is_large ? "GB" : "MB");
}

dpt_status dpt_cuda_describe_card(int index, const char **description) {
    static char text[DESCRIPTION_BYTES];
    struct cudaDeviceProp properties;
    DPT_TRY(read_properties(index, &properties));
    describe(&properties, text);
    *description = text;
    return DPT_OK;
}

static size_t choose_segment_bytes(size_t memory) {
    const int64_t share = dpt_round_up((int64_t)memory / SEGMENTS_A_CARD, SMALLEST_SEGMENT);
    return dpt_min(dpt_max(share, SMALLEST_SEGMENT), LARGEST_SEGMENT);
}

static dpt_status create_streams(void) {
    int least = 0;
    int greatest = 0;
    DPT_TRY(dpt_cuda_check(cudaDeviceGetStreamPriorityRange(&least, &greatest),
                           "cudaDeviceGetStreamPriorityRange"));
    for (dpt_stream stream = 0; stream < DPT_STREAMS; stream++) {
        cudaStream_t created = NULL;
        const int priority = stream == DPT_STREAM_REDUCE ? greatest : least;
        DPT_TRY(
            dpt_cuda_check(cudaStreamCreateWithPriority(&created, cudaStreamNonBlocking, priority),
                           "cudaStreamCreateWithPriority"));
        card.streams[stream] = created;
    }
    return DPT_OK;
}

static dpt_status create_fault(void) {
    void *memory = NULL;
    DPT_TRY(dpt_cuda_check(cudaMalloc(&memory, sizeof *card.fault), "cudaMalloc"));
    card.fault = memory;
    DPT_TRY(dpt_cuda_check(cudaHostAlloc(&memory, sizeof *card.fault, cudaHostAllocDefault),
                           "cudaHostAlloc"));
    card.fault_on_host = memory;
    return clear_fault();
}

static dpt_status start(int index) {
    DPT_TRY(dpt_cuda_check(cudaSetDevice(index), "opening the card"));
    DPT_TRY(dpt_cuda_check(cudaDeviceGetPCIBusId(card.address, sizeof card.address, index),
                           "cudaDeviceGetPCIBusId"));
    DPT_TRY(create_streams());
    return create_fault();
}

static void undo_start(void) {
    if (card.fault) {
        cudaFree(card.fault);
    }
    if (card.fault_on_host) {
        cudaFreeHost(card.fault_on_host);
    }
    for (dpt_stream stream = 0; stream < DPT_STREAMS; stream++) {
        if (card.streams[stream]) {
            cudaStreamDestroy(card.streams[stream]);
        }
        card.streams[stream] = NULL;
    }
    card.fault = NULL;
    card.fault_on_host = NULL;
}

static void publish(int index, const struct cudaDeviceProp *properties) {
    card.index = index;
    card.multiprocessors = properties->multiProcessorCount;
    snprintf(card.name, sizeof card.name, "cuda:%d", index);
    describe(properties, card.description);
    card.kernels = dpt_cuda_own_kernels();
    card.kernels.matmul = dpt_cuda_matmul;
    card.kernels.convolve = dpt_cuda_convolve;
    card.kernels.convolve_backward = dpt_cuda_convolve_backward;
    card.kernels.attend = dpt_cuda_attend;
    card.kernels.attend_backward = dpt_cuda_attend_backward;
    card.device = (dpt_device){
        .name = card.name,
        .table = &dpt_cuda_device_table,
        .kernels = &card.kernels,
        .link = &dpt_cuda_link_table,
        .description = card.description,
        .address = card.address,
        .segment_bytes = choose_segment_bytes(properties->totalGlobalMem),
    };
}

dpt_status dpt_cuda_open_card(int index, dpt_device **device) {
    if (card.index < 0 || index != card.index) {
        struct cudaDeviceProp properties;
        DPT_TRY(read_properties(index, &properties));
        DPT_REQUIRE(card.index < 0,
                    "cannot use cuda:%d: this process already uses %s, and a process has one GPU; "
                    "start a rank for each with mpirun",
                    index, card.name);
        DPT_REQUIRE(properties.major >= OLDEST_MAJOR,
                    "cuda:%d (%s, sm_%d%d) is too old: the CUDA back end needs sm_%d0 or later",
                    index, properties.name, properties.major, properties.minor, OLDEST_MAJOR);
        DPT_TRY(dpt_conv_check_library());
        const dpt_status status = start(index);
        if (status != DPT_OK) {
            undo_start();
            return status;
        }
        publish(index, &properties);
    }
    *device = &card.device;
    return DPT_OK;
}

/* cuDNN registers exit handlers as it plans, and they may have run by now. So handles, plans and
 * streams are left to the end of the process. */
void dpt_cuda_close_card(void) {
    if (card.index >= 0) {
        dpt_cuda_drain();
        dpt_cuda_leave_link();
    }
}
