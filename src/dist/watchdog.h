/* A thread that finds out why a job has stopped moving, says so, and in the end ends it. */
#ifndef DPT_DIST_WATCHDOG_H
#define DPT_DIST_WATCHDOG_H

#include "dist/dist.h"

/* Collective over the whole job. */
dpt_status dpt_watchdog_start(void);

/* Harmless if there is none. */
void dpt_watchdog_stop(void);

#endif
