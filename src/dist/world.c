#include "dist/world.h"

#include <math.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/machine.h"

/* How to wait. Once it has stopped spinning, a pause is a part of the time waited, within limits.
 */
typedef struct patience {
    int polls; /* between pauses */
    double spin_seconds, shortest_pause, longest_pause;
    dpt_hope *has_hope;
    void *state;
} patience;

static const patience EAGER = {64, 5e-3, 1e-4, 1e-4, NULL, NULL};
static const double PAUSE_PART = 1.0 / 16;

dpt_status dpt_world_unlock_and_check(int mpi_result) {
    char text[MPI_MAX_ERROR_STRING];
    if (mpi_result != MPI_SUCCESS) {
        int length = 0;
        MPI_Error_string(mpi_result, text, &length);
    }
    dpt_activity_unlock();
    return mpi_result == MPI_SUCCESS ? DPT_OK : DPT_FAIL(DPT_BAD_RANKS, "MPI failed: %s", text);
}

static dpt_status poll_until_done(const patience *manner, MPI_Request *request, double began) {
    for (;;) {
        for (int poll = 0; poll < manner->polls; poll++) {
            int is_done = 0;
            DPT_TRY(DPT_MPI(MPI_Test(request, &is_done, MPI_STATUS_IGNORE)));
            if (is_done) {
                return DPT_OK;
            }
        }
        const double waited = dpt_machine_clock() - began;
        dpt_activity_note_wait(began, began + waited);
        if (manner->has_hope) {
            DPT_TRY(manner->has_hope(manner->state, waited));
        }
        if (waited < manner->spin_seconds) {
            sched_yield();
        } else {
            dpt_machine_sleep(
                fmin(fmax(waited * PAUSE_PART, manner->shortest_pause), manner->longest_pause));
        }
    }
}

static dpt_status wait_with(const patience *manner, MPI_Request *request) {
    const double began = dpt_machine_clock();
    const dpt_status status = poll_until_done(manner, request, began);
    dpt_activity_end_wait(began);
    return status;
}

dpt_status dpt_world_wait(MPI_Request *request) {
    return wait_with(&EAGER, request);
}

static patience idly(dpt_hope *has_hope, void *state) {
    return (patience){2, 0, 2e-5, 1e-3, has_hope, state};
}

dpt_status dpt_world_wait_idly(MPI_Request *request, dpt_hope *has_hope, void *state) {
    const patience manner = idly(has_hope, state);
    return wait_with(&manner, request);
}

/* FNV-1a, cut to 63 bits so that it can be negated. */
static int64_t hash(const char *text) {
    uint64_t value = UINT64_C(0xCBF29CE484222325);
    for (; *text; text++) {
        value = (value ^ (uint8_t)*text) * UINT64_C(0x100000001B3);
    }
    return (int64_t)(value >> 1);
}

dpt_status dpt_world_offer(dpt_world *team, const char *call) {
    if (team->is_out_of_step) {
        return DPT_FAIL(DPT_BAD_RANKS, "a backward pass failed while gradients were on their way, "
                                       "so the ranks cannot communicate any more");
    }
    team->meetings++;
    team->extremes[0] = hash(call);
    team->extremes[1] = -team->extremes[0];
    return DPT_MPI(MPI_Iallreduce(MPI_IN_PLACE, team->extremes, 2, MPI_INT64_T, MPI_MAX,
                                  team->in_line, &team->request));
}

bool dpt_world_agrees(const dpt_world *team) {
    return team->extremes[0] == -team->extremes[1];
}

dpt_status dpt_world_gather_calls(dpt_world *team, const char *call) {
    team->calls = calloc(team->size, sizeof *team->calls);
    if (!team->calls) {
        return DPT_FAIL_NO_MEMORY();
    }
    char place[DPT_PLACE_BYTES];
    dpt_activity_find_place(place);
    snprintf(team->calls[team->rank].text, DPT_DOING_BYTES, "at %.*s%s", DPT_CALL_BYTES - 1, call,
             place);
    return DPT_MPI(MPI_Iallgather(MPI_IN_PLACE, 0, MPI_CHAR, team->calls, sizeof *team->calls,
                                  MPI_CHAR, team->in_line, &team->request));
}

void dpt_world_forget_calls(dpt_world *team) {
    free(team->calls);
    team->calls = NULL;
}

static dpt_status explain(dpt_world *team, const char *call) {
    DPT_TRY(dpt_world_gather_calls(team, call));
    DPT_TRY(dpt_world_wait(&team->request));
    dpt_error_set("the ranks are not making the same collective call:");
    dpt_roll_call(team->calls, NULL, team->size);
    dpt_world_forget_calls(team);
    return DPT_OK;
}

static dpt_status compare(dpt_world *team, const char *call, const patience *manner,
                          bool *is_same) {
    DPT_TRY(dpt_world_offer(team, call));
    dpt_activity_begin_call(call, team == dpt_world_whole() ? team->meetings : 0);
    DPT_TRY(wait_with(manner, &team->request));
    *is_same = dpt_world_agrees(team);
    return *is_same ? DPT_OK : explain(team, call);
}

dpt_status dpt_world_compare(const char *call, bool *is_same) {
    return compare(dpt_world_get(), call, &EAGER, is_same);
}

dpt_status dpt_world_compare_whole(const char *call, dpt_hope *meanwhile, void *state,
                                   bool *is_same) {
    const patience manner = idly(meanwhile, state);
    return compare(dpt_world_whole(), call, &manner, is_same);
}
