/* Streams as lazy queues. Order is kept by vector clocks: a mark says how much of each stream's
 * work lies before a point, including all that this work waits for. */
#ifndef STAND_INS_SCHEDULE_H
#define STAND_INS_SCHEDULE_H

#include <cuda_runtime_api.h>

#include "common.h"

enum { STAND_IN_MAX_STREAMS = 16 };

typedef struct stand_in_mark {
    int64_t counts[STAND_IN_MAX_STREAMS];
} stand_in_mark;

typedef enum stand_in_outcome {
    STAND_IN_DONE,
    STAND_IN_LATER, /* it needs another rank, and is tried again */
    STAND_IN_NEVER, /* the same, but only an abort can end it */
} stand_in_outcome;

/* Exactly one of the functions is set. They run with device memory readable. */
typedef struct stand_in_work {
    void (*run)(void *closure);
    stand_in_outcome (*attempt)(void *closure);
    void *closure;
} stand_in_work;

cudaStream_t stand_in_stream_create(void);
/* Work that is still queued stays so. */
void stand_in_stream_destroy(cudaStream_t stream);
/* Fails in the name of `call` unless the stream was created and not destroyed. */
void stand_in_stream_check(cudaStream_t stream, const char *call);

void stand_in_stream_push(cudaStream_t stream, stand_in_work work);
/* Queues a library's call as one launch. Its closure is one block from malloc. */
void stand_in_enqueue_call(cudaStream_t stream, const char *purpose, size_t bytes,
                           stand_in_work work);
/* Holds the stream's later work back until the mark is passed. */
void stand_in_stream_await(cudaStream_t stream, const stand_in_mark *mark);
stand_in_mark stand_in_stream_end(cudaStream_t stream);
stand_in_mark stand_in_device_end(void);

/* Runs work up to the mark as far as that needs no waiting, without the host learning of it. */
stand_in_outcome stand_in_advance(const stand_in_mark *mark);

/* The host blocks in `call` until the mark is passed. */
void stand_in_wait(const stand_in_mark *mark, const char *call);

/* The host asks whether the mark is passed. Unless it has already learnt so, the first answer is
 * no. `was_asked` remembers that question. */
bool stand_in_query(const stand_in_mark *mark, bool *was_asked);
bool stand_in_stream_query(cudaStream_t stream);

/* Whether a wait or query has shown the host that the mark is passed. */
bool stand_in_is_known(const stand_in_mark *mark);

#endif
