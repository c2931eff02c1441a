/* The job: this process and its fellow ranks. Without a launcher it is one rank, and MPI is never
 * started. */
#ifndef DPT_DIST_DIST_H
#define DPT_DIST_DIST_H

#include "core/base.h"
#include "core/status.h"

/* Collective the first time, and nothing after that. MPI is finalised when the process exits with
 * status 0 or 75; after any other, waiting for the other ranks could hang. */
dpt_status dpt_dist_start(void);

/* The same within a communicator of a host program's, given by its Fortran handle. The host keeps
 * MPI, and calls dpt_dist_leave before it finalises. Stalls are watched for only if it has asked
 * for MPI_THREAD_MULTIPLE, since its own calls would meet the watchdog's. */
dpt_status dpt_dist_start_within(int communicator);

/* Collective. Ends a job within a host's MPI, after which another may start. It does nothing to one
 * that started MPI itself, which lasts as long as the process. */
void dpt_dist_leave(void);

/* In the current team; see dist/teams.h. */
int dpt_dist_rank(void);
int dpt_dist_size(void);

int dpt_dist_local_rank(void);

/* MPI's name and version. */
const char *dpt_dist_library(void);

typedef struct dpt_core_share {
    int threads; /* that fit beside the other ranks of this host */
    int idle;    /* cores that the launcher could use, and bound no rank to */
} dpt_core_share;

dpt_core_share dpt_dist_core_share(void);

/* The host of a rank of the whole job, or NULL if it is not known. */
const char *dpt_dist_host_of(int rank);

/* Seconds of a stall before it is reported, and before the job is ended; 0 for never. */
enum { DPT_USUAL_STALL_WARNING = 60, DPT_USUAL_TIMEOUT = 1800 };
typedef struct dpt_patience {
    double warning, timeout;
} dpt_patience;

/* Writes the place in the script that is running, as "script.lua:12", or nothing. */
typedef struct dpt_locator {
    void (*find)(void *state, char *place, size_t bytes);
    void *state;
} dpt_locator;

/* Each returns what it replaces. While a rank has an excuse, a static string such as "a
 * checkpoint", the others' waiting for it is no stall. */
dpt_patience dpt_dist_set_patience(dpt_patience patience);
dpt_locator dpt_dist_set_locator(dpt_locator locator);
const char *dpt_dist_set_excuse(const char *excuse);

/* For work that involves no other rank, but shows that this one is not stuck. */
void dpt_dist_note_progress(void);

/* The time that this process has spent communicating, and waiting to. */
double dpt_dist_seconds(void);

/* Prints the message to stderr and ends every rank. When several fail at about the same time, only
 * the lowest prints. Returns only if this is the only rank. */
void dpt_dist_fail(const char *message, int exit_status);

#endif
