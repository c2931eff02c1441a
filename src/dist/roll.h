/* Lists what every rank is doing, in a few lines however many there are. */
#ifndef DPT_DIST_ROLL_H
#define DPT_DIST_ROLL_H

#include "core/base.h"

enum { DPT_DOING_BYTES = 400, DPT_HOST_BYTES = 64 };

/* What follows "rank 3 is" or "ranks 0-2 are". */
typedef struct dpt_doing {
    char text[DPT_DOING_BYTES];
} dpt_doing;

typedef struct dpt_host {
    char name[DPT_HOST_BYTES];
} dpt_host;

/* Adds to this thread's error message a line for each thing that ranks are doing. Where there is
 * no room for all, the commonest is the first to be left out. `hosts` is optional. */
void dpt_roll_call(const dpt_doing *ranks, const dpt_host *hosts, int count);

#endif
