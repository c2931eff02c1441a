#include "dist/deadlock.h"

#include <stdio.h>

#include "dist/control.h"
#include "dist/roll.h"

static const double FIRST_PROBE_SECONDS = 0.5, LONGEST_GAP_SECONDS = 30;

/* For a message that left just before the answer. */
static const double GRACE_SECONDS = 0.2;

typedef struct echo {
    int64_t serial, meeting;
    bool has_failed;
    dpt_doing doing;
} echo;

typedef struct probing {
    int source;
    int awaited; /* senders that are not known to be stuck */
    double next_probe, hopeless_at;
    int witness;
    dpt_doing doing; /* of the witness */
} probing;

/* That of the latest probe. */
static int64_t serial;

void dpt_deadlock_answer(void) {
    static echo reply;
    const dpt_activity *activity = dpt_activity_get();
    for (int asker = 0;
         (asker = dpt_control_collect(DPT_PROBE_TAG, &reply.serial, sizeof reply.serial)) >= 0;) {
        if (activity->is_waiting && activity->meeting > 0) {
            reply.meeting = activity->meeting;
            reply.has_failed = activity->has_failed;
            snprintf(reply.doing.text, DPT_DOING_BYTES, "%s%s", activity->call, activity->place);
            dpt_control_post(asker, DPT_ECHO_TAG, &reply, sizeof reply);
        }
    }
}

static void probe(probing *state) {
    const dpt_world *job = dpt_world_whole();
    serial++;
    state->awaited = 0;
    for (int rank = 0; rank < job->size; rank++) {
        if (rank == state->source || (state->source < 0 && rank != job->rank)) {
            dpt_control_post(rank, DPT_PROBE_TAG, &serial, sizeof serial);
            state->awaited++;
        }
    }
}

static void hear_echoes(probing *state, double waited) {
    echo heard;
    for (int rank = 0; (rank = dpt_control_collect(DPT_ECHO_TAG, &heard, sizeof heard)) >= 0;) {
        if (heard.serial == serial && heard.meeting > dpt_world_whole()->meetings &&
            (--state->awaited == 0 || heard.has_failed)) {
            state->hopeless_at = waited + GRACE_SECONDS;
            state->witness = rank;
            state->doing = heard.doing;
        }
    }
}

static dpt_status has_hope(void *shared, double waited) {
    probing *state = shared;
    if (state->hopeless_at > 0) {
        return waited < state->hopeless_at ? DPT_OK : DPT_BAD_RANKS;
    }
    if (waited >= FIRST_PROBE_SECONDS) {
        dpt_activity_lock();
        if (waited >= state->next_probe) {
            state->next_probe =
                waited + (waited < LONGEST_GAP_SECONDS ? waited : LONGEST_GAP_SECONDS);
            probe(state);
        }
        hear_echoes(state, waited);
        dpt_activity_unlock();
    }
    return DPT_OK;
}

dpt_status dpt_deadlock_await(MPI_Request *request, int source) {
    probing state = {.source = source};
    const dpt_status status = dpt_world_wait_idly(request, has_hope, &state);
    if (status == DPT_OK || state.hopeless_at == 0) {
        return status;
    }
    MPI_Status outcome;
    int is_cancelled = 0;
    DPT_TRY(DPT_MPI(MPI_Cancel(request)));
    DPT_TRY(DPT_MPI(MPI_Wait(request, &outcome)));
    DPT_TRY(DPT_MPI(MPI_Test_cancelled(&outcome, &is_cancelled)));
    if (is_cancelled && state.awaited > 0) {
        return DPT_FAIL(DPT_BAD_RANKS, "the entry has failed on rank %d", state.witness);
    }
    return is_cancelled
               ? DPT_FAIL(DPT_BAD_RANKS, "no message can come: rank %d is at %s%s", state.witness,
                          state.doing.text, source < 0 ? ", and the others wait likewise" : "")
               : DPT_OK;
}
