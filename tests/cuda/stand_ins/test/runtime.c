#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "scenario.h"

#define COMPUTE_FIRST "STAND_IN_PRIORITY=compute"
#define REDUCE_FIRST "STAND_IN_PRIORITY=reduce"

#ifdef __SANITIZE_ADDRESS__
#define OVERRUN "AddressSanitizer"
#else
#define OVERRUN "wrote past the end"
#endif

enum { WITHOUT_WAIT, WITH_WAIT };

static cudaEvent_t record(cudaStream_t stream) {
    cudaEvent_t event = NULL;
    CALL(cudaEventCreateWithFlags(&event, cudaEventDisableTiming));
    CALL(cudaEventRecord(event, stream));
    return event;
}

static void order(int variant, cudaStream_t earlier, cudaStream_t later) {
    if (variant == WITH_WAIT) {
        CALL(cudaStreamWaitEvent(later, record(earlier), cudaEventWaitDefault));
    }
}

static void copy_float(cudaStream_t stream, float *to, const float *from) {
    CALL(cudaMemcpyAsync(to, from, sizeof *to, cudaMemcpyDeviceToDevice, stream));
}

static void read_after_write(int variant) {
    cudaStream_t compute = new_stream();
    cudaStream_t other = new_stream();
    float *values = new_floats(2);
    launch_store(compute, values, 1);
    order(variant, compute, other);
    copy_float(other, values + 1, values);
    CALL(cudaDeviceSynchronize());
    const float seen = download(compute, values + 1);
    EXPECT(variant == WITH_WAIT ? seen == 1 : isnan(seen));
}

static void write_after_read(int variant) {
    cudaStream_t compute = new_stream();
    cudaStream_t other = new_stream();
    float *values = new_floats(2);
    launch_store(compute, values, 1);
    order(WITH_WAIT, compute, other);
    copy_float(other, values + 1, values);
    order(variant, other, compute);
    launch_store(compute, values, 2);
    EXPECT(download(other, values + 1) == (variant == WITH_WAIT ? 1 : 2));
}

static void change_host_side_early(int is_pinned) {
    cudaStream_t stream = new_stream();
    float pageable = 0;
    float *host = &pageable;
    if (is_pinned) {
        CALL(cudaMallocHost((void **)&host, sizeof *host));
    }
    *host = 1;
    const float *device = upload(stream, host, 1);
    *host = 2;
    EXPECT(download(stream, device) == (is_pinned ? 2 : 1));
}

static void poll_an_event(int unused) {
    (void)unused;
    cudaStream_t stream = new_stream();
    float *host = NULL;
    CALL(cudaMallocHost((void **)&host, 2 * sizeof *host));
    launch_store(stream, host, 1);
    cudaEvent_t event = record(stream);
    launch_store(stream, host + 1, 2);
    EXPECT(cudaEventQuery(event) == cudaErrorNotReady && isnan(host[0]));
    EXPECT(cudaEventQuery(event) == cudaSuccess && host[0] == 1);
    EXPECT(isnan(host[1]));
    CALL(cudaFree(new_floats(1)));
    EXPECT(host[1] == 2);
    CALL(cudaGetLastError());
}

static void read_from_host(int unused) {
    (void)unused;
    cudaStream_t stream = new_stream();
    float *device = new_floats(1);
    launch_store(stream, device, 1);
    EXPECT(download(stream, device) == 1);
    EXPECT(*(volatile float *)device == 1);
}

static void overrun(int unused) {
    (void)unused;
    cudaStream_t stream = new_stream();
    launch_store(stream, new_floats(3) + 3, 1);
    CALL(cudaStreamSynchronize(stream));
}

static void use_default_stream(int unused) {
    (void)unused;
    launch_store(NULL, new_floats(1), 1);
}

static void exhaust_memory(int unused) {
    (void)unused;
    void *first = NULL;
    void *second = NULL;
    CALL(cudaMalloc(&first, 3 << 20));
    EXPECT(cudaMalloc(&second, 2 << 20) == cudaErrorMemoryAllocation);
    EXPECT(cudaGetLastError() == cudaErrorMemoryAllocation);
    CALL(cudaFree(first));
    CALL(cudaMalloc(&second, 2 << 20));
    CALL(cudaGetLastError());
}

static void count_without_driver(int unused) {
    (void)unused;
    int count = -7;
    EXPECT(cudaGetDeviceCount(&count) == cudaErrorInsufficientDriver && count == -7);
}

static void trace_a_stall(int unused) {
    (void)unused;
    char folder[] = "/tmp/stand_in_XXXXXX";
    EXPECT(mkdtemp(folder) != NULL);
    char path[64];
    snprintf(path, sizeof path, "%s/trace", folder);
    setenv("STAND_IN_TRACE", path, 1);
    snprintf(path, sizeof path, "%s/trace.%d", folder, getpid());

    cudaStream_t stream = new_stream();
    float *device = new_floats(1);
    launch_store(stream, device, 1);
    cudaEvent_t earlier = record(stream);
    launch_store(stream, device, 2);
    CALL(cudaEventSynchronize(earlier));
    launch_store(stream, device, 3);
    CALL(cudaStreamSynchronize(stream));

    char lines[128] = {0};
    FILE *file = fopen(path, "r");
    EXPECT(file && fread(lines, 1, sizeof lines - 1, file) > 0 && fclose(file) == 0);
    EXPECT(unlink(path) == 0 && rmdir(folder) == 0);
    EXPECT(strcmp(lines, "malloc\nlaunch unknown 0\nlaunch unknown 0\nlaunch unknown 0\nstall\n") ==
           0);
}

const scenario runtime_scenarios[] = {
    {"a reader that waits sees the write", read_after_write, WITH_WAIT, REDUCE_FIRST, NULL},
    {"a reader that doesn't runs too early", read_after_write, WITHOUT_WAIT, REDUCE_FIRST, NULL},
    {"a writer that waits leaves the reader be", write_after_read, WITH_WAIT, COMPUTE_FIRST, NULL},
    {"a writer that doesn't overtakes it", write_after_read, WITHOUT_WAIT, COMPUTE_FIRST, NULL},
    {"pinned memory is read late", change_host_side_early, true, NULL, NULL},
    {"pageable memory is staged at once", change_host_side_early, false, NULL, NULL},
    {"polling drains only up to the event", poll_an_event, 0, REDUCE_FIRST, NULL},
    {"a host read of device memory faults", read_from_host, 0, NULL, FAULTED},
    {"it faults without keys too", read_from_host, 0, "STAND_IN_PROTECTION=pages", FAULTED},
    {"streams run without keys", read_after_write, WITH_WAIT, "STAND_IN_PROTECTION=pages", NULL},
    {"a write past an allocation is caught", overrun, 0, NULL, OVERRUN},
    {"the default stream is refused", use_default_stream, 0, NULL, "default stream"},
    {"memory runs out and comes back", exhaust_memory, 0, "STAND_IN_MEMORY_MB=4", NULL},
    {"no driver leaves the count unwritten", count_without_driver, 0, "STAND_IN_DRIVER=none", NULL},
    {"only a wait for the last launch is a stall", trace_a_stall, 0, COMPUTE_FIRST, NULL},
    {0},
};
