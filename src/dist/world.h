/* What the files of this folder share. Only they see MPI. */
#ifndef DPT_DIST_WORLD_H
#define DPT_DIST_WORLD_H

#include <mpi.h>

#include "dist/activity.h"
#include "dist/roll.h"

/* The whole job, or a team. Each kind of traffic has its own order, and so its own communicator;
 * there are none without a launcher. */
typedef struct dpt_world {
    int rank, size;
    MPI_Comm in_line, buckets;
    MPI_Comm control, messages; /* only the whole job has these */
    bool is_out_of_step;        /* a failure left collectives unfinished */
    bool has_sought_link[2];    /* for a card, and for the host */
    int64_t meetings;           /* the comparisons of calls that it has begun */
    MPI_Request request;        /* of the latest, or of the gathering of `calls` after it */
    int64_t extremes[2];        /* of the hashes of the ranks' calls, and of their negatives */
    dpt_doing *calls;           /* of each rank, while a difference is being explained */
    int serials;                /* given out */
    struct dpt_world *older;    /* the team made before this one */
} dpt_world;

/* The current team's, which is at first the whole job. */
dpt_world *dpt_world_get(void);
dpt_world *dpt_world_whole(void);

/* The latest team of this rank, from which `older` leads to the rest, or NULL. */
dpt_world *dpt_world_latest_team(void);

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

/* The same in the whole job, with the wait of dpt_world_wait_idly. */
dpt_status dpt_world_compare_whole(const char *call, dpt_hope *meanwhile, void *state,
                                   bool *is_same);

/* The steps of a comparison, for a rank that cannot wait in one team. It offers its call and, if
 * the team does not agree, gathers the calls and forgets them. Offering and gathering each begin
 * `team->request`, which must end before the next step. */
dpt_status dpt_world_offer(dpt_world *team, const char *call);
bool dpt_world_agrees(const dpt_world *team);
dpt_status dpt_world_gather_calls(dpt_world *team, const char *call);
void dpt_world_forget_calls(dpt_world *team);

#endif
