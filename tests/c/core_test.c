/* The pool, the generator, and uploads to a device whose streams run late. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <stdlib.h>
#include <string.h>

#include "backend/devices.h"
#include "core/pool.h"
#include "core/random.h"
#include "core/staging.h"

enum { MEGABYTE = 1 << 20 };

/* The known answers that Random123, Philox's reference library, publishes. */
static void philox_gives_the_published_answers(void **state) {
    (void)state;
    const uint32_t of_zeros[] = {0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8};
    const uint32_t of_pi[] = {0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1};
    dpt_random_block block = dpt_random_philox(0, 0, 0);
    assert_memory_equal(block.words, of_zeros, sizeof of_zeros);
    block = dpt_random_philox(0x299F31D0A4093822, 0x85A308D3243F6A88, 0x0370734413198A2E);
    assert_memory_equal(block.words, of_pi, sizeof of_pi);
}

static dpt_device fresh_cpu(size_t segment_bytes) {
    dpt_device device = *dpt_device_cpu();
    device.pool = NULL;
    device.segment_bytes = segment_bytes;
    return device;
}

static void discard(dpt_device *device) {
    dpt_pool_trim(device);
    assert_int_equal(dpt_pool_measure(device).held, 0);
    free(device->pool);
}

static dpt_block *allocate(dpt_device *device, size_t bytes) {
    dpt_block *block = NULL;
    assert_int_equal(dpt_pool_allocate(device, bytes, &block), DPT_OK);
    return block;
}

static void freed_blocks_split_and_merge(void **state) {
    (void)state;
    dpt_device device = fresh_cpu((size_t)64 * MEGABYTE);
    dpt_pool_free(allocate(&device, (size_t)13 * MEGABYTE));
    const size_t held = dpt_pool_measure(&device).held;
    dpt_block *parts[3];
    for (int part = 0; part < 3; part++) {
        parts[part] = allocate(&device, (size_t)4 * MEGABYTE);
    }
    dpt_pool_free(parts[0]);
    dpt_pool_free(parts[2]);
    dpt_pool_free(parts[1]);
    dpt_pool_free(allocate(&device, (size_t)13 * MEGABYTE));
    assert_int_equal(dpt_pool_measure(&device).held, held);
    discard(&device);
}

static void live_blocks_are_aligned_and_never_overlap(void **state) {
    (void)state;
    enum { SLOTS = 40, ROUNDS = 3000 };
    dpt_device device = fresh_cpu((size_t)4 * MEGABYTE);
    dpt_block *blocks[SLOTS] = {0};
    dpt_range spans[SLOTS] = {0};
    dpt_random_stream stream = {.key = 1};
    for (int round = 0; round < ROUNDS; round++) {
        const int slot = (int)(dpt_random_next(&stream) % SLOTS);
        const size_t bytes = 1 + dpt_random_next(&stream) % (1U << round % 24);
        dpt_pool_free(blocks[slot]);
        blocks[slot] = allocate(&device, bytes);
        char *data = dpt_block_data(blocks[slot]);
        data[0] = data[bytes - 1] = 1;
        spans[slot] = (dpt_range){(intptr_t)data, (intptr_t)(data + bytes)};
        assert_int_equal(spans[slot].begin % DPT_ALIGNMENT, 0);
        for (int other = 0; other < SLOTS; other++) {
            assert_true(other == slot || spans[other].end <= spans[slot].begin ||
                        spans[other].begin >= spans[slot].end);
        }
    }
    for (int slot = 0; slot < SLOTS; slot++) {
        dpt_pool_free(blocks[slot]);
    }
    assert_int_equal(dpt_pool_measure(&device).live, 0);
    discard(&device);
}

typedef struct garbage {
    dpt_block *old;
    int quick, full;
} garbage;

static void collect(void *state, bool full) {
    garbage *heap = state;
    *(full ? &heap->full : &heap->quick) += 1;
    if (full) {
        dpt_pool_free(heap->old);
        heap->old = NULL;
    }
}

static void the_pool_collects_before_it_grows(void **state) {
    (void)state;
    dpt_device device = fresh_cpu((size_t)64 * MEGABYTE);
    garbage heap = {.old = allocate(&device, (size_t)5 * MEGABYTE)};
    const size_t held = dpt_pool_measure(&device).held;
    dpt_pool_set_collector((dpt_collector){collect, &heap});
    dpt_pool_free(allocate(&device, (size_t)5 * MEGABYTE));
    dpt_pool_free(allocate(&device, (size_t)5 * MEGABYTE));
    dpt_pool_set_collector((dpt_collector){0});
    assert_int_equal(heap.quick, 1);
    assert_int_equal(heap.full, 1);
    assert_int_equal(dpt_pool_measure(&device).held, held);
    discard(&device);
}

static void a_card_is_spared_two_full_collections_in_a_row(void **state) {
    (void)state;
    const size_t padded = (size_t)6 * MEGABYTE;
    const size_t bytes = padded - DPT_ALIGNMENT; /* leaves room for ASan's red zone */
    dpt_device device = fresh_cpu((size_t)64 * MEGABYTE);
    device.is_host = false;
    garbage heap = {.old = allocate(&device, bytes)};
    dpt_pool_set_collector((dpt_collector){collect, &heap});
    heap.old = allocate(&device, bytes);
    dpt_block *grown = allocate(&device, bytes);
    assert_int_equal(heap.full, 1);
    dpt_pool_free(allocate(&device, bytes));
    dpt_pool_set_collector((dpt_collector){0});
    assert_int_equal(heap.full, 2);
    assert_int_equal(dpt_pool_measure(&device).held, 2 * padded);
    dpt_pool_free(grown);
    discard(&device);
}

/* Streams that do only as much as a wait demands, so that a missing wait gives a wrong answer. */
typedef struct queued {
    dpt_copy copy;
    int needs; /* entries of the other stream that must be done first */
} queued;

static struct {
    queued entries[16];
    int count, done;
} streams[2];

struct dpt_event {
    dpt_stream stream;
    int mark;
};

static void drain(dpt_stream stream, int count) {
    while (streams[stream].done < count) {
        const queued entry = streams[stream].entries[streams[stream].done++];
        drain(!stream, entry.needs);
        if (entry.copy.bytes > 0) {
            memcpy(entry.copy.to, entry.copy.from, entry.copy.bytes);
        }
    }
}

static dpt_status late_copy(dpt_device *device, dpt_stream stream, const dpt_copy *copy) {
    (void)device;
    streams[stream].entries[streams[stream].count++] = (queued){.copy = *copy};
    return DPT_OK;
}

static dpt_status late_synchronize(dpt_device *device, dpt_stream stream) {
    (void)device;
    drain(stream, streams[stream].count);
    return DPT_OK;
}

static dpt_status late_event_create(dpt_device *device, dpt_event **event) {
    (void)device;
    static dpt_event events[2];
    static int made;
    *event = &events[made++];
    return DPT_OK;
}

static dpt_status late_event_record(dpt_device *device, dpt_event *event, dpt_stream stream) {
    (void)device;
    *event = (dpt_event){stream, streams[stream].count};
    return DPT_OK;
}

static dpt_status late_event_await(dpt_device *device, dpt_event *event, dpt_stream stream) {
    (void)device;
    streams[stream].entries[streams[stream].count++] = (queued){.needs = event->mark};
    return DPT_OK;
}

static dpt_status late_event_synchronize(dpt_device *device, dpt_event *event) {
    (void)device;
    drain(event->stream, event->mark);
    return DPT_OK;
}

static void uploads_keep_their_order_on_a_late_device(void **state) {
    (void)state;
    dpt_device device = fresh_cpu(MEGABYTE);
    dpt_device_table table = *device.table;
    table.copy = late_copy;
    table.synchronize = late_synchronize;
    table.event_create = late_event_create;
    table.event_record = late_event_record;
    table.event_await = late_event_await;
    table.event_synchronize = late_event_synchronize;
    device.table = &table;
    device.is_host = false;

    dpt_staging staging;
    dpt_tensor results[2] = {0};
    assert_int_equal(dpt_staging_create(&staging, &device, 1), DPT_OK);
    for (int step = 0; step < 2; step++) {
        assert_int_equal(dpt_staging_reclaim(&staging), DPT_OK);
        *(uint8_t *)staging.data = 7 + step;
        assert_int_equal(dpt_staging_upload(&staging, 1), DPT_OK);
        assert_int_equal(dpt_tensor_create(&results[step], &device, DPT_U8, &(dpt_shape){0}),
                         DPT_OK);
        assert_int_equal(dpt_tensor_copy(&results[step], &staging.mirror), DPT_OK);
        assert_int_equal(dpt_staging_consume(&staging), DPT_OK);
    }
    dpt_staging_destroy(&staging);
    for (int step = 0; step < 2; step++) {
        uint8_t value = 0;
        assert_int_equal(dpt_tensor_read(&results[step], &value), DPT_OK);
        assert_int_equal(value, 7 + step);
        dpt_tensor_release(&results[step]);
    }
    discard(&device);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(philox_gives_the_published_answers),
        cmocka_unit_test(freed_blocks_split_and_merge),
        cmocka_unit_test(live_blocks_are_aligned_and_never_overlap),
        cmocka_unit_test(the_pool_collects_before_it_grows),
        cmocka_unit_test(a_card_is_spared_two_full_collections_in_a_row),
        cmocka_unit_test(uploads_keep_their_order_on_a_late_device),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
