#include "schedule.h"

#include <stdlib.h>

#include "cards.h"
#include "device_memory.h"
#include "queue.h"

typedef struct item {
    struct item *next;
    stand_in_mark after;
    stand_in_work work;
} item;

struct CUstream_st {
    bool is_open;
    bool was_asked;
    stand_in_outcome stuck; /* DONE, unless its first item could not finish in this drain */
    item *first;
    item *last;
    stand_in_mark end;
};

static struct CUstream_st streams[STAND_IN_MAX_STREAMS];
static cudaStream_t compute_stream;
static stand_in_mark finished;
static stand_in_mark known_to_host;

static struct {
    const char *purpose;
    size_t bytes; /* that no launch has been charged with yet */
} announced;

static bool covers(const stand_in_mark *later, const stand_in_mark *earlier) {
    for (int index = 0; index < STAND_IN_MAX_STREAMS; index++) {
        if (later->counts[index] < earlier->counts[index]) {
            return false;
        }
    }
    return true;
}

static void extend(stand_in_mark *mark, const stand_in_mark *other) {
    for (int index = 0; index < STAND_IN_MAX_STREAMS; index++) {
        if (mark->counts[index] < other->counts[index]) {
            mark->counts[index] = other->counts[index];
        }
    }
}

cudaStream_t stand_in_stream_create(void) {
    for (cudaStream_t stream = streams; stream < streams + STAND_IN_MAX_STREAMS; stream++) {
        if (!stream->is_open && covers(&finished, &stream->end)) {
            stream->is_open = true;
            return stream;
        }
    }
    stand_in_fail("more than %d streams are not modelled", STAND_IN_MAX_STREAMS);
}

void stand_in_stream_destroy(cudaStream_t stream) {
    stream->is_open = false;
    if (stream == compute_stream) {
        compute_stream = NULL;
    }
}

void stand_in_stream_check(cudaStream_t stream, const char *call) {
    STAND_IN_REQUIRE(stream && stream != cudaStreamLegacy && stream != cudaStreamPerThread,
                     "%s: the default stream is refused", call);
    const bool is_ours = (uintptr_t)stream - (uintptr_t)streams < sizeof streams;
    STAND_IN_REQUIRE(is_ours && stream->is_open, "%s: the stream does not exist", call);
    stand_in_card_use(call);
}

void stand_in_stream_push(cudaStream_t stream, stand_in_work work) {
    /* Skipped work has no order to keep, and a queue of it would add to the host's time. */
    if (stand_in_skips_work()) {
        work.run(work.closure);
        finished.counts[stream - streams] = ++stream->end.counts[stream - streams];
        return;
    }
    item *added = stand_in_duplicate(&(item){.after = stream->end, .work = work}, sizeof(item));
    if (stream->first) {
        stream->last->next = added;
    } else {
        stream->first = added;
    }
    stream->last = added;
    stream->end.counts[stream - streams]++;
}

void stand_in_announce(const char *purpose, size_t bytes) {
    STAND_IN_LOCKED;
    announced.purpose = purpose;
    announced.bytes = bytes;
}

void stand_in_enqueue(cudaStream_t stream, void (*run)(void *closure), void *closure) {
    STAND_IN_LOCKED;
    stand_in_stream_check(stream, "launch");
    if (!compute_stream) {
        compute_stream = stream;
    }
    stand_in_trace("launch %s %zu", announced.purpose ? announced.purpose : "unknown",
                   announced.bytes);
    announced.bytes = 0;
    stand_in_stream_push(stream, (stand_in_work){.run = run, .closure = closure});
}

void stand_in_enqueue_call(cudaStream_t stream, const char *purpose, size_t bytes,
                           stand_in_work work) {
    stand_in_announce(purpose, bytes);
    stand_in_enqueue(stream, stand_in_skips_work() ? free : work.run, work.closure);
    stand_in_announce(NULL, 0);
}

void stand_in_stream_await(cudaStream_t stream, const stand_in_mark *mark) {
    extend(&stream->end, mark);
}

stand_in_mark stand_in_stream_end(cudaStream_t stream) {
    return stream->end;
}

stand_in_mark stand_in_device_end(void) {
    stand_in_mark end = {0};
    for (int index = 0; index < STAND_IN_MAX_STREAMS; index++) {
        extend(&end, &streams[index].end);
    }
    return end;
}

static bool can_run(cudaStream_t stream) {
    return stream->first && stream->stuck == STAND_IN_DONE &&
           covers(&finished, &stream->first->after);
}

static cudaStream_t needed_for(const stand_in_mark *mark) {
    for (int index = 0; index < STAND_IN_MAX_STREAMS; index++) {
        if (finished.counts[index] < mark->counts[index] && can_run(&streams[index])) {
            return &streams[index];
        }
    }
    return NULL;
}

/* Favoured work comes first, then what holds it back, and only then what the goal needs. So a
 * favoured stream overtakes everything that it was not told to wait for. */
static cudaStream_t choose(const stand_in_mark *goal, bool favours_compute) {
    cudaStream_t obstacle = NULL;
    for (cudaStream_t stream = streams; stream < streams + STAND_IN_MAX_STREAMS; stream++) {
        if (!stream->first || (stream == compute_stream) != favours_compute) {
            continue;
        }
        if (can_run(stream)) {
            return stream;
        }
        obstacle = obstacle ? obstacle : needed_for(&stream->first->after);
    }
    return obstacle ? obstacle : needed_for(goal);
}

static void run_first(cudaStream_t stream) {
    item *first = stream->first;
    if (first->work.run) {
        first->work.run(first->work.closure);
    } else {
        stream->stuck = first->work.attempt(first->work.closure);
    }
    if (stream->stuck == STAND_IN_DONE) {
        stream->first = first->next;
        finished.counts[stream - streams]++;
        free(first);
    }
}

stand_in_outcome stand_in_advance(const stand_in_mark *mark) {
    static const char *const priorities[] = {"compute", "reduce", NULL};
    if (covers(&finished, mark)) {
        return STAND_IN_DONE;
    }
    const bool favours_compute = stand_in_choice("STAND_IN_PRIORITY", priorities) == 0;
    stand_in_memory_reveal();
    for (cudaStream_t next = NULL; (next = choose(mark, favours_compute));) {
        run_first(next);
    }
    stand_in_memory_check_red_zones();
    stand_in_memory_hide();

    stand_in_outcome outcome = STAND_IN_DONE;
    for (int index = 0; index < STAND_IN_MAX_STREAMS; index++) {
        if (finished.counts[index] < mark->counts[index] && streams[index].stuck > outcome) {
            outcome = streams[index].stuck;
        }
        streams[index].stuck = STAND_IN_DONE;
    }
    return outcome;
}

/* A stall is judged by what the host waited for, so it doesn't depend on the priority. */
static void tell_host(const stand_in_mark *mark) {
    if (compute_stream) {
        const ptrdiff_t index = compute_stream - streams;
        const int64_t queued = compute_stream->end.counts[index];
        if (mark->counts[index] == queued && known_to_host.counts[index] < queued) {
            stand_in_trace("stall");
        }
    }
    extend(&known_to_host, mark);
}

void stand_in_wait(const stand_in_mark *mark, const char *call) {
    stand_in_outcome outcome = stand_in_advance(mark);
    const double deadline = stand_in_seconds() + STAND_IN_PATIENCE_SECONDS;
    while (outcome == STAND_IN_LATER && stand_in_seconds() < deadline) {
        stand_in_pause();
        outcome = stand_in_advance(mark);
    }
    STAND_IN_REQUIRE(outcome == STAND_IN_DONE,
                     "%s would block for ever, behind a collective that does not finish", call);
    tell_host(mark);
}

bool stand_in_is_known(const stand_in_mark *mark) {
    return covers(&known_to_host, mark);
}

bool stand_in_query(const stand_in_mark *mark, bool *was_asked) {
    const bool is_passed =
        stand_in_is_known(mark) || (*was_asked && stand_in_advance(mark) == STAND_IN_DONE);
    if (is_passed) {
        tell_host(mark);
    }
    *was_asked = !is_passed;
    return is_passed;
}

bool stand_in_stream_query(cudaStream_t stream) {
    return stand_in_query(&stream->end, &stream->was_asked);
}
