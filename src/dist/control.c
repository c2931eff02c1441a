#include "dist/control.h"

#include "dist/world.h"

void dpt_control_post(int rank, dpt_control_tag tag, const void *bytes, int count) {
    MPI_Request request = MPI_REQUEST_NULL;
    if (MPI_Isend(bytes, count, MPI_BYTE, rank, (int)tag, dpt_world_whole()->control, &request) ==
        MPI_SUCCESS) {
        MPI_Request_free(&request);
    }
}

/* Notices are small, so one that has been seen has arrived whole, and receiving it cannot block. */
int dpt_control_collect(dpt_control_tag tag, void *bytes, int count) {
    const MPI_Comm control = dpt_world_whole()->control;
    MPI_Status status;
    int has_come = 0;
    /* Open MPI looks at what it has matched before it reads the network, and not after. */
    for (int look = 0; look < 2 && !has_come; look++) {
        MPI_Iprobe(MPI_ANY_SOURCE, (int)tag, control, &has_come, &status);
    }
    const bool is_read = has_come && MPI_Recv(bytes, count, MPI_BYTE, status.MPI_SOURCE, (int)tag,
                                              control, MPI_STATUS_IGNORE) == MPI_SUCCESS;
    return is_read ? status.MPI_SOURCE : -1;
}
