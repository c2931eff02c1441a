/* What the files of this folder share. Only they see MPI. */
#ifndef DPT_DIST_WORLD_H
#define DPT_DIST_WORLD_H

#include <mpi.h>

#include "dist/activity.h"

/* The whole job, or a team. Each kind of traffic has its own order, and so its own communicator;
 * there are none without a launcher. */
typedef struct dpt_world {
    int rank, size;
    MPI_Comm in_line, buckets;
    MPI_Comm control, messages; /* only the whole job has these */
    bool is_out_of_step;        /* a failure left collectives unfinished */
    bool has_sought_link[2];    /* for a card, and for the host */
    int64_t meetings;           /* the comparisons of calls that it has begun */
    int serials;                /* given out */
    struct dpt_world *older;    /* the team made before this one */
} dpt_world;

/* The current team's, which is at first the whole job. */
dpt_world *dpt_world_get(void);
dpt_world *dpt_world_whole(void);

/* Makes a call of MPI's under the lock, and gives a status. The watchdog cannot answer for this
 * rank meanwhile, so the call should not block. */
#define DPT_MPI(call) (dpt_activity_lock(), dpt_world_unlock_and_check(call))
dpt_status dpt_world_unlock_and_check(int mpi_result);

/* Open MPI's own wait would hold a core for as long as another rank is busy. */
dpt_status dpt_world_wait(MPI_Request *request);

/* The same without any spinning, for a rank that spends most of its time waiting. It fails, with
 * the request still open, as soon as `has_hope` does. */
typedef dpt_status dpt_hope(void *state, double waited);
dpt_status dpt_world_wait_idly(MPI_Request *request, dpt_hope *has_hope, void *state);

/* For a process that is exiting. After success it waits for the other ranks to end too, and returns
 * true; only then is it safe to do anything collective. */
bool dpt_world_end(int exit_status);

/* Whether all ranks are about to make the call that `call` describes. If they are not, the message
 * shows what each is doing. */
dpt_status dpt_world_compare(const char *call, bool *is_same);

#endif
