#include "data/ranks.h"

#include <stdio.h>

#include "dist/collectives.h"

dpt_status dpt_ranks_share(const char *call, void *data, size_t bytes) {
    return dpt_dist_broadcast(call, (dpt_wire_buffer){data, (int64_t)bytes, DPT_WIRE_U8}, 0);
}

dpt_status dpt_ranks_share_status(const char *call, dpt_status status) {
    struct {
        dpt_status status;
        char message[DPT_MESSAGE_BYTES];
    } outcome = {.status = status};
    snprintf(outcome.message, sizeof outcome.message, "%s", dpt_error_message());
    DPT_TRY(dpt_ranks_share(call, &outcome, sizeof outcome));
    return outcome.status == DPT_OK ? DPT_OK : DPT_FAIL(outcome.status, "%s", outcome.message);
}
