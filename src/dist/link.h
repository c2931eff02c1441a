/* Sums between the ranks' devices that do not pass through the host, where they can be had. */
#ifndef DPT_DIST_LINK_H
#define DPT_DIST_LINK_H

#include "core/device.h"

/* Whether there is anything to sum: several ranks, or one that DPTLUA_NCCL=always has told to try
 * its device's link. */
bool dpt_link_is_needed(const dpt_device *device);

/* Collective the first time in each team. Joins the link if every rank has a card to itself, and a
 * link that no other team has taken; if cards are shared, rank 0 warns that MPI will carry the
 * sums.
 */
dpt_status dpt_link_join(dpt_device *device, bool *is_linked);

/* Queues a sum that starts when the kernels queued so far are done. */
dpt_status dpt_link_sum(dpt_device *device, void *data, dpt_dtype dtype, int64_t count);

/* Makes later kernels wait for the sums queued so far. */
dpt_status dpt_link_await(dpt_device *device);

/* The link would pair sums wrongly if ranks differed in this. */
int64_t dpt_link_sums_queued(void);

#endif
