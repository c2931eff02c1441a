/* Tagged messages between two ranks, which are numbered in the whole job whatever team is current.
 *
 * A message is an envelope and then its contents, so that the receiver can make room. Those with
 * one sender, receiver and tag arrive in order. All buffers are in host memory. */
#ifndef DPT_DIST_MESSAGES_H
#define DPT_DIST_MESSAGES_H

#include "core/tensor.h"
#include "dist/dist.h"

/* MPI promises 32,768 tags, and a message takes two. */
enum { DPT_ANY_RANK = -1, DPT_MAX_TAG = 16383, DPT_REPL_TAG = DPT_MAX_TAG };

typedef struct dpt_route {
    int rank; /* the other one */
    int tag;  /* from 0 to DPT_MAX_TAG */
} dpt_route;

typedef struct dpt_envelope {
    int sender; /* filled in on the way */
    dpt_dtype dtype;
    dpt_shape shape;
} dpt_envelope;

/* Returns once `contents` may be changed, which for all but a small message is when the receiver
 * has taken it. */
dpt_status dpt_message_send(dpt_route route, dpt_envelope envelope, const void *contents);

/* Sleeps until there is a message, from DPT_ANY_RANK if the route says so. It must then be
 * taken. */
dpt_status dpt_message_await(dpt_route route, dpt_envelope *envelope);
dpt_status dpt_message_take(int tag, const dpt_envelope *envelope, void *contents);

/* Whether one has arrived. */
dpt_status dpt_message_is_waiting(dpt_route route, bool *is_waiting);

/* Throws away those that have, but for the REPL's own. */
dpt_status dpt_message_drop_all(void);

#endif
