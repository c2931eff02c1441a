/* A segment is used from its start: its blocks tile [0, used), and the rest is untouched. Where the
 * device commits memory on first touch, segments can be huge, so that all free blocks merge while
 * the resident size stays that of the blocks. */
#include "core/pool.h"

#include <stdlib.h>

#if defined(__SANITIZE_ADDRESS__)
#include <sanitizer/asan_interface.h>
enum { RED_ZONE = DPT_ALIGNMENT };
#else
#define ASAN_POISON_MEMORY_REGION(memory, bytes) ((void)(memory), (void)(bytes))
#define ASAN_UNPOISON_MEMORY_REGION(memory, bytes) ((void)(memory), (void)(bytes))
enum { RED_ZONE = 0 };
#endif

enum {
    MEGABYTE = 1 << 20,
    GROWTH_STEP = 2 * MEGABYTE,
    /* Small blocks die when the collector gets to them, and would pin holes among large ones. */
    SMALL_LIMIT = MEGABYTE / 4,
    SMALL_SEGMENT = 32 * MEGABYTE,
    /* Filling a block this large takes far longer than a collection. */
    HUGE_BLOCK = 64 * MEGABYTE,
    HUGE_SHARE = 4,
    SIZE_CLASSES = 64,
};

typedef struct segment {
    struct segment *next;
    struct arena *arena;
    dpt_device *device;
    char *memory;
    size_t bytes;
    size_t used;
    dpt_block *last;
} segment;

struct dpt_block {
    segment *segment;
    char *data;
    size_t bytes;
    bool is_free;
    dpt_block *before, *after;            /* neighbours in memory */
    dpt_block *previous_free, *next_free; /* in its size class */
};

typedef struct arena {
    dpt_pool_usage usage;
    segment *segments;
    bool had_old_garbage;          /* at the last miss, only a full collection made room */
    dpt_block *free[SIZE_CLASSES]; /* by the position of the size's highest bit */
} arena;

typedef struct dpt_pool {
    arena small, large;
} dpt_pool;

static dpt_collector collector;

dpt_collector dpt_pool_set_collector(dpt_collector replacement) {
    const dpt_collector previous = collector;
    collector = replacement;
    return previous;
}

void dpt_pool_collect(void) {
    if (collector.collect) {
        collector.collect(collector.state, true);
    }
}

static int size_class(size_t bytes) {
    return SIZE_CLASSES - 1 - __builtin_clzll(bytes);
}

static void list_as_free(dpt_block *block) {
    dpt_block **head = &block->segment->arena->free[size_class(block->bytes)];
    block->is_free = true;
    block->previous_free = NULL;
    block->next_free = *head;
    if (*head) {
        (*head)->previous_free = block;
    }
    *head = block;
}

static void unlist(dpt_block *block) {
    if (block->previous_free) {
        block->previous_free->next_free = block->next_free;
    } else {
        block->segment->arena->free[size_class(block->bytes)] = block->next_free;
    }
    if (block->next_free) {
        block->next_free->previous_free = block->previous_free;
    }
    block->is_free = false;
}

static void link_after(dpt_block *block, dpt_block *after) {
    block->after = after;
    if (after) {
        after->before = block;
    } else {
        block->segment->last = block;
    }
}

static void absorb_next(dpt_block *block) {
    dpt_block *next = block->after;
    block->bytes += next->bytes;
    link_after(block, next->after);
    free(next);
}

/* Lists a block as free, merged with its free neighbours. */
static dpt_block *recycle(dpt_block *block) {
    /* On another device, queued kernels may rightly still use it. */
    if (block->segment->device->is_host) {
        ASAN_POISON_MEMORY_REGION(block->data, block->bytes);
    }
    if (block->after && block->after->is_free) {
        unlist(block->after);
        absorb_next(block);
    }
    if (block->before && block->before->is_free) {
        block = block->before;
        unlist(block);
        absorb_next(block);
    }
    list_as_free(block);
    return block;
}

static dpt_block *find_best_fit(const arena *arena, size_t bytes) {
    dpt_block *best = NULL;
    for (int list = size_class(bytes); list < SIZE_CLASSES && !best; list++) {
        for (dpt_block *block = arena->free[list]; block; block = block->next_free) {
            if (block->bytes == bytes) {
                return block;
            }
            if (block->bytes > bytes && (!best || block->bytes < best->bytes)) {
                best = block;
            }
        }
    }
    return best;
}

/* Takes `bytes` from the start of a free block. Without memory to split it, takes it whole. */
static void claim(dpt_block *block, size_t bytes) {
    unlist(block);
    dpt_block *rest = block->bytes > bytes ? malloc(sizeof *rest) : NULL;
    if (rest) {
        *rest = (dpt_block){
            .segment = block->segment, .data = block->data + bytes, .bytes = block->bytes - bytes};
        link_after(rest, block->after);
        link_after(block, rest);
        block->bytes = bytes;
        list_as_free(rest);
    }
    block->segment->arena->usage.live += block->bytes;
}

/* How far a segment must grow to end in a free block of `bytes`. */
static size_t growth_needed(const segment *segment, size_t bytes) {
    const size_t free_tail = segment->last && segment->last->is_free ? segment->last->bytes : 0;
    return dpt_round_up((int64_t)(bytes - free_tail), GROWTH_STEP);
}

static segment *add_segment(dpt_device *device, arena *arena, size_t needed) {
    segment *added = calloc(1, sizeof *added);
    if (!added) {
        return NULL;
    }
    size_t usual = device->is_uncached ? 0 : device->segment_bytes;
    usual = arena == &device->pool->small && usual > SMALL_SEGMENT ? SMALL_SEGMENT : usual;
    added->bytes = needed > usual ? needed : usual;
    added->memory = device->table->segment_acquire(device, added->bytes);
    if (!added->memory && added->bytes > needed) {
        added->bytes = needed;
        added->memory = device->table->segment_acquire(device, needed);
    }
    if (!added->memory) {
        free(added);
        return NULL;
    }
    added->arena = arena;
    added->device = device;
    added->next = arena->segments;
    arena->segments = added;
    return added;
}

static dpt_block *grow(dpt_device *device, arena *arena, size_t bytes) {
    segment *host = device->is_uncached ? NULL : arena->segments;
    while (host && host->used + growth_needed(host, bytes) > host->bytes) {
        host = host->next;
    }
    const size_t step = device->is_uncached ? 1 : GROWTH_STEP;
    const size_t growth =
        host ? growth_needed(host, bytes) : (size_t)dpt_round_up((int64_t)bytes, (int64_t)step);
    /* The host commits memory as it is touched; other devices do when a segment is acquired. */
    if (device->is_host && growth > device->table->available(device)) {
        return NULL;
    }
    host = host ? host : add_segment(device, arena, growth);
    dpt_block *block = host ? malloc(sizeof *block) : NULL;
    if (!block) {
        return NULL;
    }
    *block = (dpt_block){.segment = host, .data = host->memory + host->used, .bytes = growth};
    if (host->last) {
        link_after(host->last, block);
    }
    host->last = block;
    host->used += growth;
    arena->usage.held += growth;
    return recycle(block);
}

/* A full collection makes the batch in hand old, so that the next step would need another. A card
 * waits for the host meanwhile, so there the pool grows instead of making two in a row. */
static dpt_block *collect_for(dpt_device *device, arena *arena, size_t bytes) {
    collector.collect(collector.state, false);
    dpt_block *block = find_best_fit(arena, bytes);
    if (!block && arena->had_old_garbage && !device->is_host) {
        block = grow(device, arena, bytes);
    }
    arena->had_old_garbage = false;
    if (!block) {
        collector.collect(collector.state, true);
        block = find_best_fit(arena, bytes);
        arena->had_old_garbage = block != NULL;
    }
    return block;
}

static dpt_block *find_or_grow(dpt_device *device, arena *arena, size_t bytes) {
    /* Dead batches would push such a block along, and leave holes too small for the next. */
    if (device->is_host && bytes >= HUGE_BLOCK && bytes >= arena->usage.held / HUGE_SHARE) {
        dpt_pool_collect();
    }
    dpt_block *block =
        device->is_uncached ? grow(device, arena, bytes) : find_best_fit(arena, bytes);
    if (!block && collector.collect) {
        block = collect_for(device, arena, bytes);
    }
    if (!block) {
        block = grow(device, arena, bytes);
    }
    if (!block) {
        dpt_pool_trim(device);
        block = grow(device, arena, bytes);
    }
    return block;
}

dpt_status dpt_pool_allocate(dpt_device *device, size_t bytes, dpt_block **block) {
    if (!device->pool && !(device->pool = calloc(1, sizeof *device->pool))) {
        return DPT_FAIL_NO_MEMORY();
    }
    const size_t padded = device->is_uncached
                              ? dpt_max((int64_t)bytes, 1)
                              : dpt_round_up(dpt_max((int64_t)bytes + RED_ZONE, 1), DPT_ALIGNMENT);
    arena *arena = padded < SMALL_LIMIT ? &device->pool->small : &device->pool->large;
    *block = find_or_grow(device, arena, padded);
    if (!*block) {
        return DPT_FAIL(DPT_NO_MEMORY,
                        "out of memory on %s: %.0f MB wanted, with %zu MB in tensors and %zu MB "
                        "free; try a smaller batch or image size, or accumulate the gradients of "
                        "several smaller batches",
                        device->name, (double)bytes / MEGABYTE,
                        dpt_pool_measure(device).live / MEGABYTE,
                        device->table->available(device) / MEGABYTE);
    }
    claim(*block, padded);
    ASAN_UNPOISON_MEMORY_REGION((*block)->data, bytes);
    return DPT_OK;
}

void dpt_pool_free(dpt_block *block) {
    if (!block) {
        return;
    }
    dpt_device *device = block->segment->device;
    block->segment->arena->usage.live -= block->bytes;
    recycle(block);
    if (device->is_uncached) {
        dpt_pool_trim(device);
    }
}

void *dpt_block_data(const dpt_block *block) {
    return block->data;
}

static void trim_arena(dpt_device *device, arena *arena) {
    segment **link = &arena->segments;
    while (*link) {
        segment *candidate = *link;
        dpt_block *last = candidate->last;
        if (last && (!last->is_free || last->before)) {
            link = &candidate->next;
            continue;
        }
        if (last) {
            unlist(last);
            free(last);
        }
        if (device->is_host) {
            ASAN_UNPOISON_MEMORY_REGION(candidate->memory, candidate->used);
        }
        device->table->segment_release(device, candidate->memory, candidate->bytes);
        arena->usage.held -= candidate->used;
        *link = candidate->next;
        free(candidate);
    }
}

void dpt_pool_trim(dpt_device *device) {
    if (device->pool) {
        trim_arena(device, &device->pool->small);
        trim_arena(device, &device->pool->large);
    }
}

dpt_pool_usage dpt_pool_measure(const dpt_device *device) {
    const dpt_pool *pool = device->pool;
    if (!pool) {
        return (dpt_pool_usage){0};
    }
    return (dpt_pool_usage){.live = pool->small.usage.live + pool->large.usage.live,
                            .held = pool->small.usage.held + pool->large.usage.held};
}
