/* Sends what rank 0 has found to the other ranks. Both are collective, and `call` is as for
 * dist/collectives.h. */
#ifndef DPT_DATA_RANKS_H
#define DPT_DATA_RANKS_H

#include "core/base.h"
#include "core/status.h"

dpt_status dpt_ranks_share(const char *call, void *data, size_t bytes);

/* Gives every rank the status of rank 0, with its message. */
dpt_status dpt_ranks_share_status(const char *call, dpt_status status);

#endif
