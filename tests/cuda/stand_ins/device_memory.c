#include "device_memory.h"

#include <sanitizer/asan_interface.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "cards.h"
#include "schedule.h"

enum {
    ALIGNMENT = 256, /* all that cudaMalloc promises */
    RED_ZONE = 256,
    NAN_BYTE = 0xff,
    HUGE_PAGE = 2 << 20,
    SLACK = 256 << 20, /* addresses for red zones */
};

typedef struct allocation {
    size_t offset;
    size_t bytes;
} allocation;

static struct {
    char *base;
    size_t reserved;
    size_t touched; /* no allocation has reached beyond this */
    size_t used;
    int key;          /* negative without protection keys */
    allocation *live; /* by offset */
    size_t count;
} arena;

static size_t round_up(size_t bytes, size_t unit) {
    return (bytes + unit - 1) / unit * unit;
}

/* With a protection key, hiding is a write to a register instead of a walk over the pages. */
static void reserve(void) {
    static const char *const protections[] = {"keys", "pages", NULL};
    arena.reserved = round_up(2 * stand_in_card_bytes() + SLACK, HUGE_PAGE);
    arena.base =
        mmap(NULL, arena.reserved, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    STAND_IN_REQUIRE(arena.base != MAP_FAILED, "cannot reserve the card's memory");
    madvise(arena.base, arena.reserved, MADV_HUGEPAGE);
    madvise(arena.base, arena.reserved, MADV_DONTDUMP);
    const bool wants_key =
        stand_in_choice("STAND_IN_PROTECTION", protections) == 0 && !stand_in_skips_work();
    arena.key = wants_key ? pkey_alloc(0, PKEY_DISABLE_ACCESS) : -1;
    if (arena.key >= 0) {
        STAND_IN_REQUIRE(
            pkey_mprotect(arena.base, arena.reserved, PROT_READ | PROT_WRITE, arena.key) == 0,
            "cannot protect the card's memory");
    }
}

static void set_readable(bool is_readable) {
    if (!arena.base) {
        return;
    }
    const int result = arena.key >= 0 ? pkey_set(arena.key, is_readable ? 0 : PKEY_DISABLE_ACCESS)
                                      : mprotect(arena.base, round_up(arena.touched, HUGE_PAGE),
                                                 is_readable ? PROT_READ | PROT_WRITE : PROT_NONE);
    STAND_IN_REQUIRE(result == 0, "cannot protect the card's memory");
}

void stand_in_memory_reveal(void) {
    set_readable(true);
}

void stand_in_memory_hide(void) {
    set_readable(false);
}

void stand_in_scribble(void *start, size_t bytes) {
    if (bytes > 0) {
        memset(start, NAN_BYTE, bytes);
    }
}

__attribute__((no_sanitize("address", "undefined"))) static bool is_intact(const char *zone) {
    unsigned char common_bits = NAN_BYTE;
    for (int index = 0; index < RED_ZONE; index++) {
        common_bits &= (unsigned char)zone[index];
    }
    return common_bits == NAN_BYTE;
}

void stand_in_memory_check_red_zones(void) {
    for (size_t index = 0; index < arena.count; index++) {
        const char *start = arena.base + arena.live[index].offset;
        const size_t bytes = arena.live[index].bytes;
        STAND_IN_REQUIRE(is_intact(start - RED_ZONE),
                         "something wrote before the start of an allocation of %zu bytes", bytes);
        STAND_IN_REQUIRE(is_intact(start + bytes),
                         "something wrote past the end of an allocation of %zu bytes", bytes);
    }
}

bool stand_in_memory_is_device(const void *address) {
    return (uintptr_t)address - (uintptr_t)arena.base < arena.reserved;
}

/* The last allocation that starts at or before the address. */
static allocation *find(const void *address) {
    if (!stand_in_memory_is_device(address)) {
        return NULL;
    }
    const size_t offset = (const char *)address - arena.base;
    size_t low = 0;
    size_t high = arena.count;
    while (low < high) {
        const size_t middle = (low + high) / 2;
        if (arena.live[middle].offset <= offset) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low > 0 ? &arena.live[low - 1] : NULL;
}

void stand_in_memory_check(const char *call, stand_in_range range, size_t alignment) {
    const allocation *home = find(range.start);
    const size_t skipped = home ? (const char *)range.start - arena.base - home->offset : 0;
    STAND_IN_REQUIRE(home && skipped < home->bytes, "%s: %s (%p) is not in allocated device memory",
                     call, range.name, range.start);
    STAND_IN_REQUIRE(range.bytes <= home->bytes - skipped,
                     "%s: %s spans %zu bytes, but its allocation ends after %zu", call, range.name,
                     range.bytes, home->bytes - skipped);
    STAND_IN_REQUIRE((uintptr_t)range.start % alignment == 0,
                     "%s: %s (%p) is not aligned to %zu bytes", call, range.name, range.start,
                     alignment);
}

void stand_in_memory_check_apart(const char *call, stand_in_range one, stand_in_range other) {
    const uintptr_t first = (uintptr_t)one.start;
    const uintptr_t second = (uintptr_t)other.start;
    STAND_IN_REQUIRE(!one.bytes || !other.bytes || first + one.bytes <= second ||
                         second + other.bytes <= first,
                     "%s: %s overlaps %s", call, one.name, other.name);
}

/* Finds the first gap with room for the bytes and their red zones, and the index that follows. */
static size_t find_gap(size_t bytes, size_t *index) {
    size_t offset = RED_ZONE;
    for (*index = 0; *index < arena.count; ++*index) {
        const allocation *next = &arena.live[*index];
        if (offset + bytes + 2 * RED_ZONE <= next->offset) {
            break;
        }
        offset = round_up(next->offset + next->bytes, ALIGNMENT) + 2 * RED_ZONE;
    }
    return offset;
}

/* Makes an allocation and its red zones NaN, and to AddressSanitizer out of bounds. */
static void wipe(allocation place) {
    if (stand_in_skips_work()) {
        return;
    }
    char *start = arena.base + place.offset - RED_ZONE;
    const size_t bytes = round_up(place.bytes, ALIGNMENT) + 2 * RED_ZONE;
    ASAN_UNPOISON_MEMORY_REGION(start, bytes);
    stand_in_memory_reveal();
    stand_in_scribble(start, bytes);
    stand_in_memory_hide();
    ASAN_POISON_MEMORY_REGION(start, bytes);
}

cudaError_t cudaMalloc(void **devPtr, size_t size) {
    STAND_IN_LOCKED;
    stand_in_card_use(__func__);
    stand_in_trace("malloc");
    if (size == 0) {
        *devPtr = NULL;
        return cudaSuccess;
    }
    if (size > stand_in_card_bytes() - arena.used) {
        return stand_in_error(cudaErrorMemoryAllocation);
    }
    if (!arena.base) {
        reserve();
    }
    size_t index = 0;
    const allocation added = {.offset = find_gap(size, &index), .bytes = size};
    const size_t end = added.offset + round_up(size, ALIGNMENT) + RED_ZONE;
    if (end > arena.reserved) {
        return stand_in_error(cudaErrorMemoryAllocation);
    }
    allocation *live = realloc(arena.live, (arena.count + 1) * sizeof *live);
    STAND_IN_REQUIRE(live, "the host is out of memory");
    memmove(live + index + 1, live + index, (arena.count - index) * sizeof *live);
    live[index] = added;
    arena.live = live;
    arena.count++;
    arena.used += round_up(size, ALIGNMENT);
    arena.touched = end > arena.touched ? end : arena.touched;
    wipe(added);
    *devPtr = arena.base + added.offset;
    if (!stand_in_skips_work()) {
        ASAN_UNPOISON_MEMORY_REGION(*devPtr, size);
    }
    return cudaSuccess;
}

cudaError_t cudaFree(void *devPtr) {
    STAND_IN_LOCKED;
    if (!devPtr) {
        return cudaSuccess;
    }
    allocation *home = find(devPtr);
    STAND_IN_REQUIRE(home && arena.base + home->offset == devPtr,
                     "cudaFree: %p is not from cudaMalloc, or was freed before", devPtr);
    stand_in_trace("free");
    const stand_in_mark end = stand_in_device_end();
    stand_in_wait(&end, __func__);
    wipe(*home);
    arena.used -= round_up(home->bytes, ALIGNMENT);
    arena.count--;
    memmove(home, home + 1, (arena.live + arena.count - home) * sizeof *home);
    return cudaSuccess;
}

cudaError_t cudaMemGetInfo(size_t *free, size_t *total) {
    STAND_IN_LOCKED;
    stand_in_card_use(__func__);
    *total = stand_in_card_bytes();
    *free = *total - arena.used;
    return cudaSuccess;
}
