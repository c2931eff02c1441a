/* What this rank is doing, as the thread that runs the script tells it and the watchdog reads it.
 * One lock covers this and every call to MPI, which the two threads share. */
#ifndef DPT_DIST_ACTIVITY_H
#define DPT_DIST_ACTIVITY_H

#include "dist/dist.h"

enum { DPT_CALL_BYTES = 200, DPT_PLACE_BYTES = 120 };

typedef struct dpt_activity {
    bool is_waiting;
    bool is_patient;    /* its wait may rightly last for as long as the others work */
    bool has_failed;    /* it waits at the end of an entry that has */
    const char *excuse; /* static: long work that others must expect to wait for, or NULL */
    int64_t meeting;    /* the number of the whole job's collective that it waits in, or 0 */
    double wait_began;
    uint64_t moves;              /* counts ended waits and excuses, and noted progress */
    char call[DPT_CALL_BYTES];   /* the latest */
    char place[DPT_PLACE_BYTES]; /* of a long wait, as " (script.lua:12)" */
} dpt_activity;

void dpt_activity_lock(void);
void dpt_activity_unlock(void);

/* With the lock held. */
const dpt_activity *dpt_activity_get(void);

/* The rest take the lock, and are for the script's thread. */
void dpt_activity_begin_call(const char *call, int64_t meeting);
void dpt_activity_set_ending(bool is_ending, bool has_failed);

/* Says that a wait is going on, and once it is long, where in the script. */
void dpt_activity_note_wait(double began, double now);
void dpt_activity_end_wait(double began);

/* Counts the time since `began` as communication. */
void dpt_activity_spend(double began);

void dpt_activity_find_place(char place[DPT_PLACE_BYTES]);

#endif
