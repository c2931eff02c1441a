/* A device: memory, and streams of work that may run later than they are queued.
 *
 * Kernels run on the compute stream, in order. The host never reads device memory directly, so a
 * block may return to the pool as soon as the last kernel that uses it has been queued. A failure
 * found by queued work is returned by a later `synchronize`.
 *
 * Devices, pools and tensors belong to the thread that runs Lua. */
#ifndef DPT_CORE_DEVICE_H
#define DPT_CORE_DEVICE_H

#include "core/base.h"
#include "core/shape.h"

typedef struct dpt_device dpt_device;
typedef struct dpt_event dpt_event;

typedef enum dpt_stream {
    DPT_STREAM_COMPUTE,
    DPT_STREAM_TRANSFER, /* uploads of batches */
    DPT_STREAM_REDUCE,   /* gradients on their way between ranks; it has priority */
    DPT_STREAMS,
} dpt_stream;

typedef enum dpt_direction { DPT_TO_DEVICE, DPT_TO_HOST, DPT_ON_DEVICE } dpt_direction;

typedef struct dpt_copy {
    void *to;
    const void *from;
    size_t bytes;
    dpt_direction direction;
} dpt_copy;

typedef struct dpt_device_table {
    /* A segment for the pool to cut up, aligned to DPT_ALIGNMENT; NULL if there is none. */
    void *(*segment_acquire)(dpt_device *device, size_t bytes);
    void (*segment_release)(dpt_device *device, void *segment, size_t bytes);
    /* How many more bytes can be put to use. */
    size_t (*available)(dpt_device *device);

    /* Host memory that the device can copy from while the host goes on; NULL if there is none. */
    void *(*pinned_acquire)(dpt_device *device, size_t bytes);
    void (*pinned_release)(dpt_device *device, void *memory);

    /* Queues a copy. Its host side must stay untouched until the stream has passed it. */
    dpt_status (*copy)(dpt_device *device, dpt_stream stream, const dpt_copy *copy);
    /* Blocks until the stream is empty. */
    dpt_status (*synchronize)(dpt_device *device, dpt_stream stream);

    dpt_status (*event_create)(dpt_device *device, dpt_event **event);
    void (*event_destroy)(dpt_device *device, dpt_event *event);
    /* Marks the stream's present end. */
    dpt_status (*event_record)(dpt_device *device, dpt_event *event, dpt_stream stream);
    /* Holds the stream's later work back until the mark is passed; the host goes on. */
    dpt_status (*event_await)(dpt_device *device, dpt_event *event, dpt_stream stream);
    /* Blocks until the mark is passed; at once if none was recorded. */
    dpt_status (*event_synchronize)(dpt_device *device, dpt_event *event);
    /* Never blocks. */
    dpt_status (*event_query)(dpt_device *device, dpt_event *event, bool *is_passed);
} dpt_device_table;

typedef struct dpt_link_id {
    char bytes[128];
} dpt_link_id;

/* A way for the ranks' devices to sum memory without the host. Once it has been joined, no wait of
 * the device's may block for ever: each watches for the link's errors, under a deadline. */
typedef struct dpt_link_table {
    /* On one rank, which sends the result to the others. */
    dpt_status (*create_id)(dpt_device *device, dpt_link_id *id);
    /* Collective. Every rank must have a device of its own. */
    dpt_status (*join)(dpt_device *device, const dpt_link_id *id, int rank, int ranks);
    /* Queues a sum of f32 or bf16 in place on the reduce stream, in the same order on all ranks. */
    dpt_status (*sum)(dpt_device *device, void *data, dpt_dtype dtype, int64_t count);
} dpt_link_table;

/* Choices that trade speed for exactness. A back end reads them at each call. */
typedef struct dpt_arithmetic {
    bool is_strict;        /* f32 products keep all their bits, and do not use TF32 */
    bool is_deterministic; /* the same bits in every run */
} dpt_arithmetic;

struct dpt_device {
    const char *name; /* as users type it */
    const dpt_device_table *table;
    const struct dpt_kernels *kernels;
    const dpt_link_table *link; /* NULL if it has none */
    const char *description;    /* for people, such as "NVIDIA H100, sm_90, 80 GB" */
    const char *address;        /* tells it from the host's other devices, such as a PCI bus id */
    dpt_arithmetic arithmetic;
    struct dpt_pool *pool; /* made at the first allocation */
    bool is_uncached;      /* each block is a segment of its own, so that checkers see overruns */
    size_t segment_bytes;  /* how much the pool asks for at a time */
    bool is_host;          /* work is done when the call returns, in memory that the host can use */
};

/* Holds the later work of stream `second` back until what `first` has now is done. */
static inline dpt_status dpt_device_order(dpt_device *device, dpt_event *event, dpt_stream first,
                                          dpt_stream second) {
    DPT_TRY(device->table->event_record(device, event, first));
    return device->table->event_await(device, event, second);
}

/* The device of tensors that have a shape and no data. */
dpt_device *dpt_device_placeholder(void);

#endif
