/* A rank that has come to the end of its script, or of an entry of the REPL, waits for all the
 * others to do so. Meanwhile it answers the collectives of the job and of each of its teams, so
 * that a rank which is still in one gets an error. */
#ifndef DPT_DIST_ENDING_H
#define DPT_DIST_ENDING_H

#include "dist/dist.h"

dpt_status dpt_ending_of_script(void);

/* A rank whose entry has failed also drops the messages for it, and ends the waits for any rank's.
 * After a failure of this call the job cannot go on. */
dpt_status dpt_ending_of_entry(bool has_failed);

#endif
