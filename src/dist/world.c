#include "dist/world.h"

#include <math.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/machine.h"
#include "dist/roll.h"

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

dpt_status dpt_world_wait_idly(MPI_Request *request, dpt_hope *has_hope, void *state) {
    return wait_with(&(patience){2, 0, 2e-5, 1e-3, has_hope, state}, request);
}

/* FNV-1a, cut to 63 bits so that it can be negated. */
static int64_t hash(const char *text) {
    uint64_t value = UINT64_C(0xCBF29CE484222325);
    for (; *text; text++) {
        value = (value ^ (uint8_t)*text) * UINT64_C(0x100000001B3);
    }
    return (int64_t)(value >> 1);
}

static dpt_status gather_calls(dpt_doing *calls) {
    char place[DPT_PLACE_BYTES];
    dpt_activity_find_place(place);
    dpt_doing mine = {0};
    dpt_activity_lock();
    snprintf(mine.text, sizeof mine.text, "at %s%s", dpt_activity_get()->call, place);
    dpt_activity_unlock();
    MPI_Request request = MPI_REQUEST_NULL;
    DPT_TRY(DPT_MPI(MPI_Iallgather(&mine, sizeof mine, MPI_CHAR, calls, sizeof mine, MPI_CHAR,
                                   dpt_world_get()->in_line, &request)));
    return dpt_world_wait(&request);
}

static dpt_status explain(void) {
    dpt_doing *calls = calloc(dpt_dist_size(), sizeof *calls);
    const dpt_status status = calls ? gather_calls(calls) : DPT_FAIL_NO_MEMORY();
    if (status == DPT_OK) {
        dpt_error_set("the ranks are not making the same collective call:");
        dpt_roll_call(calls, NULL, dpt_dist_size());
    }
    free(calls);
    return status;
}

dpt_status dpt_world_compare(const char *call, bool *is_same) {
    if (dpt_world_get()->is_out_of_step) {
        return DPT_FAIL(DPT_BAD_RANKS, "a backward pass failed while gradients were on their way, "
                                       "so the ranks cannot communicate any more");
    }
    dpt_world *team = dpt_world_get();
    team->meetings++;
    dpt_activity_begin_call(call, team == dpt_world_whole() ? team->meetings : 0);
    const int64_t mine = hash(call);
    int64_t extremes[2] = {mine, -mine};
    MPI_Request request = MPI_REQUEST_NULL;
    DPT_TRY(DPT_MPI(MPI_Iallreduce(MPI_IN_PLACE, extremes, 2, MPI_INT64_T, MPI_MAX,
                                   dpt_world_get()->in_line, &request)));
    DPT_TRY(dpt_world_wait(&request));
    *is_same = extremes[0] == -extremes[1];
    return *is_same ? DPT_OK : explain();
}
