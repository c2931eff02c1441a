/* The process that started this rank. */
#ifndef DPT_DIST_LAUNCHER_H
#define DPT_DIST_LAUNCHER_H

#include "core/base.h"

bool dpt_launcher_exists(void);

/* When a host is cut off, mpirun ends the other ranks and then waits for that host until TCP gives
 * up, a quarter of an hour later. If mpirun is this rank's parent, this leaves a process behind
 * that kills it unless it has ended within a few seconds. */
void dpt_launcher_limit_lingering(void);

#endif
