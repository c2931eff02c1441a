#include "dist/messages.h"

#include <stdio.h>
#include <stdlib.h>

#include "core/profile.h"
#include "dist/deadlock.h"

/* MPI counts bytes in an int. */
enum { MAX_PIECE = 1 << 30 };

static int envelope_tag(int tag) {
    return 2 * tag;
}

static int contents_tag(int tag) {
    return 2 * tag + 1;
}

static MPI_Comm channel(int tag) {
    return tag == DPT_REPL_TAG ? dpt_world_whole()->control : dpt_world_whole()->messages;
}

static int mpi_source(dpt_route route) {
    return route.rank == DPT_ANY_RANK ? MPI_ANY_SOURCE : route.rank;
}

static int64_t bytes_of(const dpt_envelope *envelope) {
    return dpt_shape_count(&envelope->shape) * (int64_t)dpt_dtype_size(envelope->dtype);
}

static dpt_status check_route(dpt_route route) {
    const dpt_world *job = dpt_world_whole();
    DPT_REQUIRE(job->size > 1, "there is no other rank");
    DPT_REQUIRE(route.rank != job->rank, "rank %d is this rank", route.rank);
    DPT_REQUIRE(route.rank < job->size, "there is no rank %d; the ranks are 0 to %d", route.rank,
                job->size - 1);
    return DPT_OK;
}

static void name_call(const char *verb, dpt_route route) {
    char call[DPT_CALL_BYTES];
    if (route.rank == DPT_ANY_RANK) {
        snprintf(call, sizeof call, "%s any rank, with tag %d", verb, route.tag);
    } else {
        snprintf(call, sizeof call, "%s rank %d, with tag %d", verb, route.rank, route.tag);
    }
    dpt_activity_begin_call(call, 0);
}

static dpt_status send_piece(dpt_route route, int mpi_tag, const void *data, int bytes) {
    MPI_Request request = MPI_REQUEST_NULL;
    DPT_TRY(DPT_MPI(
        MPI_Isend(data, bytes, MPI_BYTE, route.rank, mpi_tag, channel(route.tag), &request)));
    return dpt_world_wait(&request);
}

dpt_status dpt_message_send(dpt_route route, dpt_envelope envelope, const void *contents) {
    DPT_TRY(check_route(route));
    const double began = dpt_profile_begin(NULL);
    name_call("send to", route);
    const int64_t bytes = bytes_of(&envelope);
    envelope.sender = dpt_world_whole()->rank;
    DPT_TRY(send_piece(route, envelope_tag(route.tag), &envelope, sizeof envelope));
    for (int64_t done = 0; done < bytes; done += MAX_PIECE) {
        DPT_TRY(send_piece(route, contents_tag(route.tag), (const char *)contents + done,
                           (int)dpt_min(bytes - done, MAX_PIECE)));
    }
    dpt_profile_end_collective("send", bytes, began);
    return DPT_OK;
}

dpt_status dpt_message_await(dpt_route route, dpt_envelope *envelope) {
    DPT_TRY(check_route(route));
    name_call("receive from", route);
    const double began = dpt_profile_begin(NULL);
    MPI_Request request = MPI_REQUEST_NULL;
    DPT_TRY(DPT_MPI(MPI_Irecv(envelope, sizeof *envelope, MPI_BYTE, mpi_source(route),
                              envelope_tag(route.tag), channel(route.tag), &request)));
    DPT_TRY(dpt_deadlock_await(&request, route.rank));
    dpt_profile_end(NULL, "ranks", "wait", began);
    return DPT_OK;
}

dpt_status dpt_message_take(int tag, const dpt_envelope *envelope, void *contents) {
    const double began = dpt_profile_begin(NULL);
    const int64_t bytes = bytes_of(envelope);
    for (int64_t done = 0; done < bytes; done += MAX_PIECE) {
        MPI_Request request = MPI_REQUEST_NULL;
        DPT_TRY(DPT_MPI(MPI_Irecv((char *)contents + done, (int)dpt_min(bytes - done, MAX_PIECE),
                                  MPI_BYTE, envelope->sender, contents_tag(tag), channel(tag),
                                  &request)));
        DPT_TRY(dpt_world_wait(&request));
    }
    dpt_profile_end_collective("receive", bytes, began);
    return DPT_OK;
}

dpt_status dpt_message_is_waiting(dpt_route route, bool *is_waiting) {
    DPT_TRY(check_route(route));
    int has_arrived = 0;
    /* Open MPI looks at what it has matched before it reads the network, and not after. */
    for (int look = 0; look < 2 && !has_arrived; look++) {
        DPT_TRY(DPT_MPI(MPI_Iprobe(mpi_source(route), envelope_tag(route.tag), channel(route.tag),
                                   &has_arrived, MPI_STATUS_IGNORE)));
    }
    *is_waiting = has_arrived;
    return DPT_OK;
}

/* The receive blocks, but only for as long as a sender that is already waiting takes. */
static dpt_status drop(MPI_Status *found) {
    int bytes = 0;
    DPT_TRY(DPT_MPI(MPI_Get_count(found, MPI_BYTE, &bytes)));
    void *contents = malloc(dpt_max(bytes, 1));
    if (!contents) {
        return DPT_FAIL_NO_MEMORY();
    }
    const dpt_status status =
        DPT_MPI(MPI_Recv(contents, bytes, MPI_BYTE, found->MPI_SOURCE, found->MPI_TAG,
                         dpt_world_whole()->messages, MPI_STATUS_IGNORE));
    free(contents);
    return status;
}

dpt_status dpt_message_drop_all(void) {
    for (int misses = 0; misses < 2;) { /* the first look may only read the network */
        MPI_Status found;
        int has_arrived = 0;
        DPT_TRY(DPT_MPI(MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, dpt_world_whole()->messages,
                                   &has_arrived, &found)));
        DPT_TRY(has_arrived ? drop(&found) : DPT_OK);
        misses = has_arrived ? 0 : misses + 1;
    }
    return DPT_OK;
}
