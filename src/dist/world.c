#include "dist/world.h"

#include <math.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/machine.h"

enum { CALL_BYTES = 256, MAX_CALLS_SHOWN = 4 };

/* How to wait. Once it has stopped spinning, a pause is a part of the time waited, within limits.
 */
typedef struct patience {
    int polls; /* between pauses */
    double spin_seconds, shortest_pause, longest_pause;
} patience;

static const patience EAGER = {64, 5e-3, 1e-4, 1e-4};
static const patience IDLE = {2, 0, 2e-5, 1e-3};
static const double PAUSE_PART = 1.0 / 16;

dpt_status dpt_world_check(int mpi_result) {
    if (mpi_result == MPI_SUCCESS) {
        return DPT_OK;
    }
    char text[MPI_MAX_ERROR_STRING];
    int length = 0;
    MPI_Error_string(mpi_result, text, &length);
    return DPT_FAIL(DPT_BAD_RANKS, "MPI failed: %s", text);
}

static dpt_status wait_with(const patience *manner, MPI_Request *request) {
    const double began = dpt_machine_clock();
    for (;;) {
        for (int poll = 0; poll < manner->polls; poll++) {
            int is_done = 0;
            DPT_TRY(dpt_world_check(MPI_Test(request, &is_done, MPI_STATUS_IGNORE)));
            if (is_done) {
                return DPT_OK;
            }
        }
        const double waited = dpt_machine_clock() - began;
        if (waited < manner->spin_seconds) {
            sched_yield();
        } else {
            dpt_machine_sleep(
                fmin(fmax(waited * PAUSE_PART, manner->shortest_pause), manner->longest_pause));
        }
    }
}

dpt_status dpt_world_wait(MPI_Request *request) {
    return wait_with(&EAGER, request);
}

dpt_status dpt_world_wait_idly(MPI_Request *request) {
    return wait_with(&IDLE, request);
}

/* FNV-1a, cut to 63 bits so that it can be negated. */
static int64_t hash(const char *text) {
    uint64_t value = UINT64_C(0xCBF29CE484222325);
    for (; *text; text++) {
        value = (value ^ (uint8_t)*text) * UINT64_C(0x100000001B3);
    }
    return (int64_t)(value >> 1);
}

/* Names the first rank of each run of ranks that make the same call. */
static void describe(char (*calls)[CALL_BYTES]) {
    dpt_error_set("the ranks are not making the same collective call:");
    int shown = 0;
    for (int rank = 0; rank < dpt_dist_size() && shown < MAX_CALLS_SHOWN; rank++) {
        if (rank == 0 || strcmp(calls[rank], calls[rank - 1]) != 0) {
            dpt_error_set("%s\n  rank %d is at %s", dpt_error_message(), rank, calls[rank]);
            shown++;
        }
    }
}

static dpt_status explain(const char *call) {
    char mine[CALL_BYTES] = {0};
    snprintf(mine, sizeof mine, "%s", call);
    char(*calls)[CALL_BYTES] = calloc(dpt_dist_size(), CALL_BYTES);
    if (!calls) {
        return DPT_FAIL_NO_MEMORY();
    }
    const dpt_status status = dpt_world_check(MPI_Allgather(
        mine, CALL_BYTES, MPI_CHAR, calls, CALL_BYTES, MPI_CHAR, dpt_world_get()->in_line));
    if (status == DPT_OK) {
        describe(calls);
    }
    free(calls);
    return status;
}

dpt_status dpt_world_compare(const char *call, bool *is_same) {
    if (dpt_world_get()->is_out_of_step) {
        return DPT_FAIL(DPT_BAD_RANKS, "a backward pass failed while gradients were on their way, "
                                       "so the ranks cannot communicate any more");
    }
    const int64_t mine = hash(call);
    int64_t extremes[2] = {mine, -mine};
    MPI_Request request = MPI_REQUEST_NULL;
    DPT_TRY(dpt_world_check(MPI_Iallreduce(MPI_IN_PLACE, extremes, 2, MPI_INT64_T, MPI_MAX,
                                           dpt_world_get()->in_line, &request)));
    DPT_TRY(dpt_world_wait(&request));
    *is_same = extremes[0] == -extremes[1];
    return *is_same ? DPT_OK : explain(call);
}
