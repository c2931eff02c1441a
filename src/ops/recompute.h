/* Recomputation: calls that let go of one another's results, and make them again for backward.
 *
 * The tape already knows how each result was made, so no script runs twice and nothing that a
 * forward pass changes, such as moving statistics or the order of random draws, happens again. */
#ifndef DPT_OPS_RECOMPUTE_H
#define DPT_OPS_RECOMPUTE_H

#include "ops/tape.h"

/* Gives the node's call all that its backward reads. Its sources must not have been spent. */
dpt_status dpt_recompute_prepare(dpt_node *node);

#endif
