#include "dist/pairs.h"

#include <math.h>
#include <stdio.h>

#include "core/machine.h"
#include "dist/collectives.h"
#include "dist/world.h"

enum { ROUND_TRIPS = 16, TAG = 0 };

static dpt_status send_to(int rank, const void *data, int bytes) {
    MPI_Request request = MPI_REQUEST_NULL;
    DPT_TRY(
        DPT_MPI(MPI_Isend(data, bytes, MPI_BYTE, rank, TAG, dpt_world_get()->in_line, &request)));
    return dpt_world_wait(&request);
}

static dpt_status receive_from(int rank, void *data, int bytes) {
    MPI_Request request = MPI_REQUEST_NULL;
    DPT_TRY(
        DPT_MPI(MPI_Irecv(data, bytes, MPI_BYTE, rank, TAG, dpt_world_get()->in_line, &request)));
    return dpt_world_wait(&request);
}

static dpt_status tell_time(int rank) {
    for (int trip = 0; trip < ROUND_TRIPS; trip++) {
        DPT_TRY(receive_from(rank, NULL, 0));
        const double now = dpt_machine_clock();
        DPT_TRY(send_to(rank, &now, sizeof now));
    }
    return DPT_OK;
}

/* Cristian's method: rank 0 read its clock about half way through the trip. */
static dpt_status ask_time(double *offset) {
    double quickest = INFINITY;
    for (int trip = 0; trip < ROUND_TRIPS; trip++) {
        double told = 0;
        const double asked = dpt_machine_clock();
        DPT_TRY(send_to(0, NULL, 0));
        DPT_TRY(receive_from(0, &told, sizeof told));
        const double seconds = dpt_machine_clock() - asked;
        if (seconds < quickest) {
            quickest = seconds;
            *offset = told - (asked + seconds / 2);
        }
    }
    return DPT_OK;
}

dpt_status dpt_dist_clock_offset(double *seconds) {
    *seconds = 0;
    DPT_TRY(dpt_dist_barrier("the comparison of clocks"));
    if (dpt_dist_rank() != 0) {
        return ask_time(seconds);
    }
    for (int rank = 1; rank < dpt_dist_size(); rank++) {
        DPT_TRY(tell_time(rank));
    }
    return DPT_OK;
}

dpt_status dpt_dist_send_to_first(int sender, void *data, int bytes) {
    char call[64];
    snprintf(call, sizeof call, "the sending of %d bytes from rank %d", bytes, sender);
    DPT_TRY(dpt_dist_barrier(call));
    if (sender == 0) {
        return DPT_OK;
    }
    if (dpt_dist_rank() == sender) {
        return send_to(0, data, bytes);
    }
    return dpt_dist_rank() == 0 ? receive_from(sender, data, bytes) : DPT_OK;
}
