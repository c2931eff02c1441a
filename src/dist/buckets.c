/* A bucket is launched when its items are ready. Over a link that is all. Otherwise MPI sums it in
 * host memory, where a card's bucket has first to arrive, and from where it goes back. */
#include "dist/buckets.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "backend/kernels.h"
#include "core/machine.h"
#include "core/profile.h"
#include "core/trace.h"
#include "dist/collectives.h"
#include "dist/link.h"
#include "dist/world.h"

/* 4 MB hides a network's latency and stays in a CPU's cache. Each sum over a link costs the thread
 * that feeds the card some time, so those are 16 MB. */
enum { HOST_BUCKET_FLOATS = 1 << 20, LINK_BUCKET_FLOATS = 1 << 22 };

typedef struct bucket {
    dpt_range span;
    int awaited;     /* items that reach into it and are not ready */
    double launched; /* for the trace */
    dpt_event *arrival;
    MPI_Request request;
} bucket;

struct dpt_buckets {
    dpt_device *device;
    dpt_tensor flat;
    dpt_tensor wire; /* what travels: the same elements, or a copy in bf16 */
    char *host;      /* what MPI sums: the wire, a pinned copy of it, or NULL over a link */
    const dpt_tensor *own_squares;
    int count, launched, sent, finished;
    dpt_range *reach; /* the buckets of each item */
    bucket list[];
};

static dpt_bucket_settings configured;

dpt_bucket_settings dpt_buckets_configure(dpt_bucket_settings settings) {
    const dpt_bucket_settings previous = configured;
    configured = settings;
    return previous;
}

static bool is_compressed(const dpt_buckets *buckets) {
    return buckets->wire.dtype == DPT_BF16;
}

static size_t wire_bytes(const dpt_buckets *buckets, int64_t count) {
    return count * dpt_dtype_size(buckets->wire.dtype);
}

/* Each hop rounds once. The signature is MPI's. */
static void add_bf16(void *from, void *into, int *count, MPI_Datatype *type) { /* NOLINT */
    (void)type;
    const uint16_t *restrict terms = from;
    uint16_t *restrict sums = into;
    for (int i = 0, length = *count; i < length; i++) {
        sums[i] = dpt_bf16_from_float(dpt_bf16_to_float(sums[i]) + dpt_bf16_to_float(terms[i]));
    }
}

/* With the lock held. */
static MPI_Op sum_of(const dpt_buckets *buckets) {
    static MPI_Op bf16_sum;
    static bool is_made;
    if (!is_made && is_compressed(buckets)) {
        is_made = MPI_Op_create(add_bf16, true, &bf16_sum) == MPI_SUCCESS;
    }
    return is_compressed(buckets) ? bf16_sum : MPI_SUM;
}

static bool is_staged(const dpt_buckets *buckets) {
    return buckets->host && !buckets->device->is_host;
}

static dpt_status choose_route(dpt_buckets *buckets, int64_t total, bool is_linked) {
    dpt_device *device = buckets->device;
    if (configured.is_compressed) {
        DPT_TRY(dpt_tensor_create(&buckets->wire, device, DPT_BF16, &buckets->flat.shape));
    } else {
        buckets->wire = dpt_tensor_share(&buckets->flat);
    }
    if (is_linked || device->is_host) {
        buckets->host = is_linked ? NULL : dpt_tensor_data(&buckets->wire);
        return DPT_OK;
    }
    buckets->host = device->table->pinned_acquire(device, wire_bytes(buckets, dpt_max(total, 1)));
    if (!buckets->host) {
        return DPT_FAIL(DPT_NO_MEMORY, "out of pinned host memory for a copy of the gradients");
    }
    for (int index = 0; index < buckets->count; index++) {
        DPT_TRY(device->table->event_create(device, &buckets->list[index].arrival));
    }
    return DPT_OK;
}

static dpt_status lay_out(dpt_buckets *buckets, const int64_t *offsets, int items, int64_t size) {
    const int64_t total = offsets[items];
    for (int index = 0; index < buckets->count; index++) {
        const int64_t end = total - (int64_t)index * size;
        buckets->list[index].span = (dpt_range){dpt_max(end - size, 0), end};
    }
    buckets->reach = calloc(items, sizeof *buckets->reach);
    if (!buckets->reach) {
        return DPT_FAIL_NO_MEMORY();
    }
    for (int item = 0; item < items; item++) {
        buckets->reach[item] = (dpt_range){(total - offsets[item + 1]) / size,
                                           dpt_ceil_div(total - offsets[item], size)};
    }
    return DPT_OK;
}

dpt_status dpt_buckets_create(dpt_buckets **buckets, const dpt_tensor *flat, const int64_t *offsets,
                              int items) {
    bool is_linked = false;
    DPT_TRY(dpt_link_join(dpt_tensor_device(flat), &is_linked));
    const int64_t usual = is_linked ? LINK_BUCKET_FLOATS : HOST_BUCKET_FLOATS;
    const int64_t wanted = dpt_ceil_div(configured.bytes, sizeof(float));
    const int64_t size = wanted > 0 ? dpt_round_up(wanted, DPT_UPDATE_ROW) : usual;
    char call[DPT_CALL_BYTES];
    snprintf(call, sizeof call, "bind, with buckets of %" PRId64 " gradients in %s", size,
             configured.is_compressed ? "bf16" : "f32");
    DPT_TRY(dpt_dist_barrier(call));
    const int count = (int)dpt_ceil_div(offsets[items], size);
    dpt_buckets *made = calloc(1, sizeof *made + count * sizeof made->list[0]);
    if (!made) {
        return DPT_FAIL_NO_MEMORY();
    }
    *made = (dpt_buckets){
        .device = dpt_tensor_device(flat), .flat = dpt_tensor_share(flat), .count = count};
    dpt_status status = lay_out(made, offsets, items, size);
    status = status == DPT_OK ? choose_route(made, offsets[items], is_linked) : status;
    if (status != DPT_OK) {
        dpt_buckets_destroy(made);
        return status;
    }
    *buckets = made;
    return DPT_OK;
}

void dpt_buckets_destroy(dpt_buckets *buckets) {
    if (!buckets) {
        return;
    }
    dpt_device *device = buckets->device;
    if (is_staged(buckets)) {
        device->table->synchronize(device, DPT_STREAM_REDUCE);
        device->table->pinned_release(device, buckets->host);
        for (int index = 0; index < buckets->count && buckets->list[index].arrival; index++) {
            device->table->event_destroy(device, buckets->list[index].arrival);
        }
    }
    dpt_tensor_release(&buckets->flat);
    dpt_tensor_release(&buckets->wire);
    free(buckets->reach);
    free(buckets);
}

void dpt_buckets_begin(dpt_buckets *buckets, const dpt_tensor *own_squares) {
    buckets->own_squares = own_squares;
    buckets->launched = 0;
    buckets->sent = 0;
    buckets->finished = 0;
    for (int index = 0; index < buckets->count; index++) {
        buckets->list[index].awaited = 0;
    }
}

static void add_awaited(dpt_buckets *buckets, int item, int change) {
    for (int64_t index = buckets->reach[item].begin; index < buckets->reach[item].end; index++) {
        buckets->list[index].awaited += change;
    }
}

void dpt_buckets_expect(dpt_buckets *buckets, int item) {
    add_awaited(buckets, item, 1);
}

void dpt_buckets_mark_ready(dpt_buckets *buckets, int item) {
    add_awaited(buckets, item, -1);
}

static int64_t length_of(const bucket *piece) {
    return piece->span.end - piece->span.begin;
}

static dpt_status view(dpt_tensor *part, const dpt_tensor *whole, const bucket *piece) {
    return dpt_tensor_create_within(part, whole, piece->span.begin,
                                    &(dpt_shape){1, {length_of(piece)}});
}

static char *wire_of(const dpt_buckets *buckets, const bucket *piece) {
    return (char *)dpt_tensor_elements(&buckets->wire) + wire_bytes(buckets, piece->span.begin);
}

static dpt_status carry(const dpt_buckets *buckets, const bucket *piece, dpt_direction direction) {
    char *on_device = wire_of(buckets, piece);
    char *on_host = buckets->host + wire_bytes(buckets, piece->span.begin);
    const bool is_outward = direction == DPT_TO_HOST;
    const dpt_copy copy = {is_outward ? on_host : on_device, is_outward ? on_device : on_host,
                           wire_bytes(buckets, length_of(piece)), direction};
    return buckets->device->table->copy(buckets->device, DPT_STREAM_REDUCE, &copy);
}

static void trace_sum(const dpt_buckets *buckets, const bucket *piece) {
    const dpt_work work = {.category = "collective",
                           .name = "gradient bucket",
                           .unit = "bytes",
                           .amount = (int64_t)wire_bytes(buckets, length_of(piece)),
                           .is_background = true};
    dpt_trace_end(work, piece->launched);
}

static dpt_status pack(const dpt_buckets *buckets, const bucket *piece) {
    const dpt_kernels *kernels = buckets->device->kernels;
    DPT_SCOPED own = {0};
    DPT_SCOPED sent = {0};
    DPT_TRY(view(&own, &buckets->flat, piece));
    if (buckets->own_squares && dpt_tensor_exists(buckets->own_squares)) {
        DPT_TRY(kernels->penalty(&(dpt_penalty){.l2 = 1}, &own,
                                 &(dpt_target){*buckets->own_squares, true}));
    }
    DPT_TRY(view(&sent, &buckets->wire, piece));
    return is_compressed(buckets) ? kernels->cast(&own, &sent) : DPT_OK;
}

static dpt_status launch(const dpt_buckets *buckets, bucket *piece) {
    DPT_TRY(pack(buckets, piece));
    piece->launched = dpt_trace_begin();
    dpt_device *device = buckets->device;
    if (!buckets->host) {
        return dpt_link_sum(device, wire_of(buckets, piece), buckets->wire.dtype, length_of(piece));
    }
    if (!is_staged(buckets)) {
        return DPT_OK;
    }
    DPT_TRY(dpt_device_order(device, piece->arrival, DPT_STREAM_COMPUTE, DPT_STREAM_REDUCE));
    DPT_TRY(carry(buckets, piece, DPT_TO_HOST));
    return device->table->event_record(device, piece->arrival, DPT_STREAM_REDUCE);
}

/* Hands MPI the buckets that have arrived or, with `waits`, all that are launched. */
static dpt_status send_arrivals(dpt_buckets *buckets, bool waits) {
    dpt_device *device = buckets->device;
    for (; buckets->sent < buckets->launched; buckets->sent++) {
        bucket *next = &buckets->list[buckets->sent];
        bool has_arrived = true;
        DPT_TRY(waits ? device->table->event_synchronize(device, next->arrival)
                      : device->table->event_query(device, next->arrival, &has_arrived));
        if (!has_arrived) {
            break;
        }
        DPT_TRY(DPT_MPI(
            MPI_Iallreduce(MPI_IN_PLACE, buckets->host + wire_bytes(buckets, next->span.begin),
                           (int)length_of(next), is_compressed(buckets) ? MPI_UINT16_T : MPI_FLOAT,
                           sum_of(buckets), dpt_world_get()->buckets, &next->request)));
    }
    return DPT_OK;
}

static dpt_status receive_sums(dpt_buckets *buckets, bool waits) {
    for (; buckets->finished < buckets->sent; buckets->finished++) {
        bucket *next = &buckets->list[buckets->finished];
        int is_done = 1;
        DPT_TRY(waits ? dpt_world_wait(&next->request)
                      : DPT_MPI(MPI_Test(&next->request, &is_done, MPI_STATUS_IGNORE)));
        if (!is_done) {
            break;
        }
        if (is_staged(buckets)) {
            DPT_TRY(carry(buckets, next, DPT_TO_DEVICE));
        }
        trace_sum(buckets, next);
    }
    return DPT_OK;
}

static dpt_status progress(dpt_buckets *buckets, bool waits) {
    while (buckets->launched < buckets->count && buckets->list[buckets->launched].awaited == 0) {
        DPT_TRY(launch(buckets, &buckets->list[buckets->launched++]));
    }
    if (!buckets->host) {
        return DPT_OK;
    }
    DPT_TRY(send_arrivals(buckets, waits));
    return receive_sums(buckets, waits);
}

dpt_status dpt_buckets_advance(dpt_buckets *buckets, bool *all_launched) {
    const double began = dpt_machine_clock();
    DPT_TRY(progress(buckets, false));
    dpt_activity_spend(began);
    *all_launched = (buckets->host ? buckets->sent : buckets->launched) == buckets->count;
    return DPT_OK;
}

/* The host never learns when a sum over a link ends, so their spans all end here: when the device
 * has been told to wait for them or, if the profile waits for the device, when it has done so. */
static dpt_status finish_linked(const dpt_buckets *buckets) {
    DPT_TRY(dpt_link_await(buckets->device));
    const bool is_traced = dpt_profile_begin(buckets->device) != 0;
    for (int index = 0; is_traced && index < buckets->launched; index++) {
        trace_sum(buckets, &buckets->list[index]);
    }
    return DPT_OK;
}

static dpt_status await_sums(dpt_buckets *buckets) {
    DPT_TRY(progress(buckets, true));
    if (!buckets->host) {
        return finish_linked(buckets);
    }
    if (!is_staged(buckets) || buckets->count == 0) {
        return DPT_OK;
    }
    return dpt_device_order(buckets->device, buckets->list[0].arrival, DPT_STREAM_REDUCE,
                            DPT_STREAM_COMPUTE);
}

dpt_status dpt_buckets_finish(dpt_buckets *buckets) {
    DPT_TRY(await_sums(buckets));
    return is_compressed(buckets) ? buckets->device->kernels->cast(&buckets->wire, &buckets->flat)
                                  : DPT_OK;
}

void dpt_buckets_abandon(void) {
    dpt_world_get()->is_out_of_step = true;
}
