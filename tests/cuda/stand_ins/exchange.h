/* Memory that the ranks of a communicator share. Nothing here blocks. */
#ifndef STAND_INS_EXCHANGE_H
#define STAND_INS_EXCHANGE_H

#include <nccl.h>

#include "common.h"

typedef struct stand_in_exchange stand_in_exchange;

/* A sum, and how far it has come. It goes in pieces, each of which all ranks post. */
typedef struct stand_in_sum {
    const void *from;
    void *to;
    bool is_bf16;
    size_t count;
    size_t summed;
    bool has_posted;
} stand_in_sum;

/* The id is good for as long as this process lives. */
ncclUniqueId stand_in_exchange_create(void);

stand_in_exchange *stand_in_exchange_join(const ncclUniqueId *id, int rank, int ranks, int card);
void stand_in_exchange_leave(stand_in_exchange *exchange);

/* ncclInProgress until all ranks have joined, and ncclInvalidUsage if two have one card. */
ncclResult_t stand_in_exchange_state(const stand_in_exchange *exchange);

/* Goes as far as the other ranks allow, and says whether the sum is done. Device memory must be
 * revealed. */
bool stand_in_exchange_sum(stand_in_exchange *exchange, stand_in_sum *sum);

/* Whether another rank has posted a piece that this one has not. */
bool stand_in_exchange_is_behind(const stand_in_exchange *exchange);

#endif
