/* Runs a launch. A fiber goes on from one thread to the next until one of them has to wait, so a
 * kernel with no barrier or shuffle costs one switch a block. */
#include "emulator.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "../stand_ins/queue.h"
#include "fiber.h"

uint3 threadIdx, blockIdx;
dim3 blockDim, gridDim;

namespace emulator {

void *shared_memory;

namespace {

constexpr unsigned WARP_THREADS = 32;
constexpr unsigned MAX_BLOCK_THREADS = 1024;
constexpr unsigned MAX_BLOCK_DEPTH = 64;
constexpr unsigned MAX_GRID_SIDE = 65535; /* in y and z */
constexpr size_t MAX_SHARED_BYTES = 48 << 10;
constexpr unsigned char POISON = 0xFF; /* NaN as f32 and bf16 */

/* AddressSanitizer sees reads past the end as well, if nothing is added to the block. */
#ifdef __SANITIZE_ADDRESS__
constexpr size_t RED_ZONE_BYTES = 0;
#else
constexpr size_t RED_ZONE_BYTES = 256;
#endif

enum class state { READY, AT_SHUFFLE, AT_BARRIER, DONE };

struct thread {
    uint3 index;
    state now;
    fiber *host; /* while it waits */
    site where;
    uint32_t mask, offered, received;
    unsigned source_lane;
};

const launch *current;
bool is_reversed;
thread threads[MAX_BLOCK_THREADS];
unsigned thread_count;
unsigned started_count;
thread *active;
fiber *idle_fibers[MAX_BLOCK_THREADS];
unsigned idle_count;

unsigned in_order(unsigned turn, unsigned count) {
    return is_reversed ? count - 1 - turn : turn;
}

void activate(thread *chosen) {
    active = chosen;
    threadIdx = chosen->index;
}

/* A fiber's body. It stops after a thread that had to wait, whose warp must go on first. */
void run_threads() {
    for (;;) {
        current->run_thread(current);
        active->now = state::DONE;
        fiber *self = active->host;
        if (active->where.file || started_count == thread_count) {
            idle_fibers[idle_count++] = self;
            fiber_yield();
        } else {
            activate(&threads[in_order(started_count++, thread_count)]);
            active->host = self;
        }
    }
}

void advance(thread *chosen) {
    activate(chosen);
    if (!chosen->host) {
        started_count++;
        chosen->host = idle_count > 0 ? idle_fibers[--idle_count] : fiber_create(run_threads);
        if (!chosen->host) {
            fail("no memory for a fiber");
        }
    }
    fiber_resume(chosen->host);
}

void wait(state reason, site where) {
    active->now = reason;
    active->where = where;
    fiber_yield();
}

bool waits_with(const thread &one, const thread &other) {
    return one.now == other.now && one.where.line == other.where.line &&
           (one.where.file == other.where.file || strcmp(one.where.file, other.where.file) == 0);
}

/* Completes the shuffle of `warp[first]` if every lane of its mask has come to it. */
bool try_shuffle(thread *warp, unsigned lanes, unsigned first) {
    const uint32_t mask = warp[first].mask;
    for (unsigned lane = 0; lane < WARP_THREADS; lane++) {
        if ((mask >> lane & 1) != 0 &&
            (lane >= lanes || !waits_with(warp[lane], warp[first]) || warp[lane].mask != mask)) {
            return false;
        }
    }
    for (unsigned lane = 0; lane < lanes; lane++) {
        if ((mask >> lane & 1) != 0) {
            warp[lane].received = warp[warp[lane].source_lane].offered;
            warp[lane].now = state::READY;
        }
    }
    return true;
}

/* Until each of its threads has ended or reached a barrier. */
void run_warp(thread *warp, unsigned lanes) {
    for (bool has_shuffled = true; has_shuffled;) {
        for (unsigned turn = 0; turn < lanes; turn++) {
            thread *next = &warp[in_order(turn, lanes)];
            if (next->now == state::READY) {
                advance(next);
            }
        }
        has_shuffled = false;
        thread *stuck = nullptr;
        for (unsigned lane = 0; lane < lanes; lane++) {
            if (warp[lane].now == state::AT_SHUFFLE) {
                stuck = &warp[lane];
                has_shuffled = try_shuffle(warp, lanes, lane) || has_shuffled;
            }
        }
        if (stuck && !has_shuffled) {
            activate(stuck);
            fail("divergent shuffle at %s:%d: not every lane of mask %08x came to it",
                 stuck->where.file, stuck->where.line, stuck->mask);
        }
    }
}

/* False once every thread has ended. */
bool pass_barrier() {
    thread *end = threads + thread_count;
    const thread *first = threads;
    while (first < end && first->now == state::DONE) {
        first++;
    }
    if (first == end) {
        return false;
    }
    const thread waiting = *first;
    for (thread *each = threads; each < end; each++) {
        if (!waits_with(*each, waiting)) {
            activate(each);
            fail("divergent barrier at %s:%d: this thread did not come to it", waiting.where.file,
                 waiting.where.line);
        }
        each->now = state::READY;
    }
    return true;
}

void run_block() {
    auto *shared = static_cast<unsigned char *>(shared_memory);
    memset(shared, POISON, current->shared_bytes + RED_ZONE_BYTES);
    for (thread *each = threads; each < threads + thread_count; each++) {
        each->now = state::READY;
        each->host = nullptr;
        each->where = {};
    }
    started_count = 0;
    const unsigned warps = (thread_count + WARP_THREADS - 1) / WARP_THREADS;
    do {
        for (unsigned turn = 0; turn < warps; turn++) {
            const unsigned first = in_order(turn, warps) * WARP_THREADS;
            const unsigned left = thread_count - first;
            run_warp(threads + first, left < WARP_THREADS ? left : WARP_THREADS);
        }
    } while (pass_barrier());
    for (size_t i = current->shared_bytes; i < current->shared_bytes + RED_ZONE_BYTES; i++) {
        if (shared[i] != POISON) {
            fail("the block wrote past its %zu bytes of shared memory", current->shared_bytes);
        }
    }
}

bool wants_reverse() {
    const char *order = getenv("EMULATOR_ORDER");
    if (!order || strcmp(order, "forward") == 0) {
        return false;
    }
    if (strcmp(order, "reverse") != 0) {
        fail("EMULATOR_ORDER must be forward or reverse, not '%s'", order);
    }
    return true;
}

void run_grid(void *closure) {
    current = static_cast<const launch *>(closure);
    is_reversed = wants_reverse();
    gridDim = current->grid;
    blockDim = current->block;
    thread_count = 0;
    for (unsigned z = 0; z < blockDim.z; z++) {
        for (unsigned y = 0; y < blockDim.y; y++) {
            for (unsigned x = 0; x < blockDim.x; x++) {
                threads[thread_count++].index = {x, y, z};
            }
        }
    }
    shared_memory = malloc(current->shared_bytes + RED_ZONE_BYTES);
    if (!shared_memory) {
        fail("no memory for the block's shared memory");
    }
    for (unsigned z = 0; z < gridDim.z; z++) {
        for (unsigned y = 0; y < gridDim.y; y++) {
            for (unsigned x = 0; x < gridDim.x; x++) {
                blockIdx = {in_order(x, gridDim.x), in_order(y, gridDim.y), in_order(z, gridDim.z)};
                run_block();
            }
        }
    }
    free(shared_memory);
    current->destroy(current);
    current = nullptr;
}

void discard(void *closure) {
    const auto *work = static_cast<const launch *>(closure);
    work->destroy(work);
}

bool is_within(dim3 size, dim3 limit) {
    return size.x >= 1 && size.x <= limit.x && size.y >= 1 && size.y <= limit.y && size.z >= 1 &&
           size.z <= limit.z;
}

cudaError_t check_limits(const launch &work) {
    if (!is_within(work.grid, {INT32_MAX, MAX_GRID_SIDE, MAX_GRID_SIDE}) ||
        !is_within(work.block, {MAX_BLOCK_THREADS, MAX_BLOCK_THREADS, MAX_BLOCK_DEPTH}) ||
        work.block.x * work.block.y * work.block.z > MAX_BLOCK_THREADS) {
        return cudaErrorInvalidConfiguration;
    }
    return work.shared_bytes > MAX_SHARED_BYTES ? cudaErrorInvalidValue : cudaSuccess;
}

} // namespace

cudaError_t enqueue(launch *work, cudaStream_t stream) {
    const cudaError_t result = check_limits(*work);
    if (result == cudaSuccess) {
        stand_in_enqueue(stream, stand_in_skips_work() ? discard : run_grid, work);
    } else {
        work->destroy(work);
    }
    return result;
}

/* NOLINTNEXTLINE(cert-dcl50-cpp): the compiler checks it as it does printf */
void fail(const char *format, ...) {
    fputs("emulator: ", stderr);
    if (current) {
        fprintf(stderr, "%s, block (%u, %u, %u), thread (%u, %u, %u): ", current->name, blockIdx.x,
                blockIdx.y, blockIdx.z, threadIdx.x, threadIdx.y, threadIdx.z);
    }
    va_list arguments;
    va_start(arguments, format);
    vfprintf(stderr, format, arguments);
    va_end(arguments);
    fputc('\n', stderr);
    abort();
}

unsigned lane() {
    return (active - threads) % WARP_THREADS;
}

void wait_at_barrier(site where) {
    wait(state::AT_BARRIER, where);
}

uint32_t exchange(site where, uint32_t mask, uint32_t word, unsigned source_lane) {
    if (source_lane >= WARP_THREADS || (mask >> source_lane & mask >> lane() & 1) == 0) {
        fail("the shuffle at %s:%d joins lanes %u and %u, but its mask is %08x", where.file,
             where.line, lane(), source_lane, mask);
    }
    active->mask = mask;
    active->offered = word;
    active->source_lane = source_lane;
    wait(state::AT_SHUFFLE, where);
    return active->received;
}

} // namespace emulator
