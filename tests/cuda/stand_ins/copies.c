/* Pinned memory, copies and fills. When a copy blocks follows "API synchronization behavior" in the
 * runtime's manual. */
#include <stdlib.h>
#include <string.h>

#include "cards.h"
#include "device_memory.h"
#include "schedule.h"

enum { PINNED_ALIGNMENT = 256, UNBLOCKED_UPLOAD_BYTES = 64 << 10 };

typedef struct pinned_block {
    struct pinned_block *next;
    void *start;
    size_t bytes;
} pinned_block;

static pinned_block *pinned_blocks;

cudaError_t cudaHostAlloc(void **pHost, size_t size, unsigned int flags) {
    STAND_IN_LOCKED;
    stand_in_card_use(__func__);
    STAND_IN_REQUIRE(
        !(flags & ~(cudaHostAllocPortable | cudaHostAllocMapped | cudaHostAllocWriteCombined)),
        "%s: unknown flags %#x", __func__, flags);
    stand_in_trace("host_alloc");
    if (size == 0) {
        *pHost = NULL;
        return cudaSuccess;
    }
    pinned_block block = {.next = pinned_blocks, .bytes = size};
    if (posix_memalign(&block.start, PINNED_ALIGNMENT, size) != 0) {
        return stand_in_error(cudaErrorMemoryAllocation);
    }
    stand_in_scribble(block.start, size);
    pinned_blocks = stand_in_duplicate(&block, sizeof block);
    *pHost = block.start;
    return cudaSuccess;
}

cudaError_t cudaMallocHost(void **ptr, size_t size) {
    return cudaHostAlloc(ptr, size, cudaHostAllocDefault);
}

cudaError_t cudaFreeHost(void *ptr) {
    STAND_IN_LOCKED;
    if (!ptr) {
        return cudaSuccess;
    }
    pinned_block **link = &pinned_blocks;
    while (*link && (*link)->start != ptr) {
        link = &(*link)->next;
    }
    pinned_block *block = *link;
    STAND_IN_REQUIRE(block, "%s: %p is not pinned memory, or was freed before", __func__, ptr);
    const stand_in_mark end = stand_in_device_end();
    stand_in_wait(&end, __func__);
    *link = block->next;
    free(block->start);
    free(block);
    return cudaSuccess;
}

typedef enum place { PAGEABLE, PINNED, DEVICE } place;

static place locate(stand_in_range range) {
    STAND_IN_REQUIRE(range.start, "cudaMemcpyAsync: %s is NULL", range.name);
    if (stand_in_memory_is_device(range.start)) {
        stand_in_memory_check("cudaMemcpyAsync", range, 1);
        return DEVICE;
    }
    for (const pinned_block *block = pinned_blocks; block; block = block->next) {
        const size_t skipped = (uintptr_t)range.start - (uintptr_t)block->start;
        if (skipped < block->bytes) {
            STAND_IN_REQUIRE(range.bytes <= block->bytes - skipped,
                             "cudaMemcpyAsync: %s runs past its pinned allocation", range.name);
            return PINNED;
        }
    }
    return PAGEABLE;
}

typedef struct transfer {
    void *to;
    const void *from; /* NULL for a fill */
    void *staged;
    int fill;
    size_t bytes;
} transfer;

static void run_transfer(void *closure) {
    transfer *job = closure;
    if (stand_in_skips_work()) {
        /* The card is as if full of zeros. */
        job->bytes = stand_in_memory_is_device(job->to) ? 0 : job->bytes;
        job->from = stand_in_memory_is_device(job->from) ? NULL : job->from;
    }
    if (job->from) {
        memcpy(job->to, job->from, job->bytes);
    } else {
        memset(job->to, job->fill, job->bytes);
    }
    free(job->staged);
    free(job);
}

static void push_transfer(cudaStream_t stream, transfer job) {
    stand_in_stream_push(stream, (stand_in_work){.run = run_transfer,
                                                 .closure = stand_in_duplicate(&job, sizeof job)});
}

static void wait_for(cudaStream_t stream) {
    const stand_in_mark end = stand_in_stream_end(stream);
    stand_in_wait(&end, "cudaMemcpyAsync with pageable memory");
}

cudaError_t cudaMemcpyAsync(void *dst, const void *src, size_t count, enum cudaMemcpyKind kind,
                            cudaStream_t stream) {
    static const enum cudaMemcpyKind kinds[2][2] = {
        {cudaMemcpyHostToHost, cudaMemcpyHostToDevice},
        {cudaMemcpyDeviceToHost, cudaMemcpyDeviceToDevice}};
    STAND_IN_LOCKED;
    stand_in_stream_check(stream, __func__);
    if (count == 0) {
        return cudaSuccess;
    }
    const stand_in_range source = {"the source", src, count};
    const stand_in_range destination = {"the destination", dst, count};
    const place from = locate(source);
    const place to = locate(destination);
    const enum cudaMemcpyKind actual = kinds[from == DEVICE][to == DEVICE];
    STAND_IN_REQUIRE(kind == actual || kind == cudaMemcpyDefault,
                     "%s: the kind is %d, but the pointers make it %d", __func__, kind, actual);
    stand_in_memory_check_apart(__func__, source, destination);

    stand_in_trace("copy %s %zu", to != DEVICE ? "down" : from != DEVICE ? "up" : "within", count);
    transfer job = {.to = dst, .from = src, .bytes = count};
    if (from == PAGEABLE) {
        if (count > UNBLOCKED_UPLOAD_BYTES) {
            wait_for(stream);
        }
        job.staged = stand_in_duplicate(src, count);
        job.from = job.staged;
    }
    push_transfer(stream, job);
    if (to == PAGEABLE || actual == cudaMemcpyHostToHost) {
        wait_for(stream);
    }
    return cudaSuccess;
}

cudaError_t cudaMemsetAsync(void *devPtr, int value, size_t count, cudaStream_t stream) {
    STAND_IN_LOCKED;
    stand_in_stream_check(stream, __func__);
    if (count > 0) {
        stand_in_memory_check(__func__, (stand_in_range){"the destination", devPtr, count}, 1);
        push_transfer(stream, (transfer){.to = devPtr, .fill = value, .bytes = count});
    }
    return cudaSuccess;
}
