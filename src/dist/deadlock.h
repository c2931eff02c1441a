/* A message from a rank that waits in a collective of the whole job, or at the end of its script,
 * can never come unless this rank joins it there. So a long wait asks. A wait for any rank also
 * ends once an entry of the REPL has failed on one, since the rest may be waiting for this. */
#ifndef DPT_DIST_DEADLOCK_H
#define DPT_DIST_DEADLOCK_H

#include "dist/world.h"

/* Waits for a receive from `source`, or from any rank if that is negative. If it cannot end, it is
 * cancelled, with a message that shows where the ranks are. */
dpt_status dpt_deadlock_await(MPI_Request *request, int source);

/* For the watchdog, with the lock held. */
void dpt_deadlock_answer(void);

#endif
