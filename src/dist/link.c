#include "dist/link.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "backend/devices.h"
#include "dist/collectives.h"
#include "dist/world.h"

/* A process has one card, and so at most one link. */
static struct {
    const dpt_world *team; /* that joined it */
    dpt_event *event;
    int64_t sums;
} state;

typedef struct seat {
    bool wants_link;
    char card[160]; /* host and address */
} seat;

static bool is_told(const char *word) {
    const char *setting = getenv("DPTLUA_NCCL");
    return setting && strcmp(setting, word) == 0;
}

bool dpt_link_is_needed(const dpt_device *device) {
    return dpt_dist_size() > 1 || (device->link && is_told("always"));
}

static int compare_cards(const void *left, const void *right) {
    return strcmp(((const seat *)left)->card, ((const seat *)right)->card);
}

static bool can_link(seat *seats) {
    qsort(seats, dpt_dist_size(), sizeof *seats, compare_cards);
    for (int rank = 0; rank < dpt_dist_size(); rank++) {
        if (!seats[rank].wants_link) {
            return false;
        }
    }
    for (int rank = 1; rank < dpt_dist_size(); rank++) {
        if (compare_cards(&seats[rank - 1], &seats[rank]) == 0) {
            if (dpt_dist_rank() == 0) {
                fprintf(stderr,
                        "Warning: ranks share a GPU (%s), which NCCL does not allow, so gradients "
                        "go through host memory and MPI. One rank for each GPU is faster.\n",
                        seats[rank].card);
            }
            return false;
        }
    }
    return true;
}

static dpt_status survey(const dpt_device *device, bool *is_possible) {
    const char *setting = getenv("DPTLUA_NCCL");
    DPT_REQUIRE(!setting || !*setting || is_told("always") || is_told("never"),
                "DPTLUA_NCCL must be always or never, not \"%s\"", setting);
    seat mine = {.wants_link = device->link && !state.team && !is_told("never")};
    char host[96] = {0};
    gethostname(host, sizeof host - 1);
    snprintf(mine.card, sizeof mine.card, "%s %s", host, device->link ? device->address : "");
    seat *seats = calloc(dpt_dist_size(), sizeof *seats);
    if (!seats) {
        return DPT_FAIL_NO_MEMORY();
    }
    const dpt_status status = dpt_dist_allgather(
        "the survey of devices", (dpt_wire_buffer){&mine, sizeof mine, DPT_WIRE_U8}, NULL, seats);
    *is_possible = status == DPT_OK && can_link(seats);
    free(seats);
    return status;
}

/* Registered after the card's runtime and NCCL, so that it runs while they are still there. */
static void leave(int exit_status, void *unused) {
    (void)unused;
    if (dpt_world_end(exit_status)) {
        dpt_device_close_card();
    }
}

static dpt_status join(dpt_device *device) {
    dpt_link_id id = {0};
    if (dpt_dist_rank() == 0) {
        DPT_TRY(device->link->create_id(device, &id));
    }
    DPT_TRY(
        dpt_dist_broadcast("the start of NCCL", (dpt_wire_buffer){&id, sizeof id, DPT_WIRE_U8}, 0));
    DPT_TRY(device->table->event_create(device, &state.event));
    DPT_TRY(device->link->join(device, &id, dpt_dist_rank(), dpt_dist_size()));
    on_exit(leave, NULL);
    state.team = dpt_world_get();
    return DPT_OK;
}

dpt_status dpt_link_join(dpt_device *device, bool *is_linked) {
    dpt_world *team = dpt_world_get();
    if (!team->has_sought_link[device->is_host]) {
        bool is_possible = false;
        DPT_TRY(survey(device, &is_possible));
        if (is_possible) {
            DPT_TRY(join(device));
        }
        team->has_sought_link[device->is_host] = true;
    }
    *is_linked = state.team == team && !device->is_host;
    return DPT_OK;
}

dpt_status dpt_link_sum(dpt_device *device, void *data, dpt_dtype dtype, int64_t count) {
    state.sums++;
    DPT_TRY(dpt_device_order(device, state.event, DPT_STREAM_COMPUTE, DPT_STREAM_REDUCE));
    return device->link->sum(device, data, dtype, count);
}

dpt_status dpt_link_await(dpt_device *device) {
    return dpt_device_order(device, state.event, DPT_STREAM_REDUCE, DPT_STREAM_COMPUTE);
}

int64_t dpt_link_sums_queued(void) {
    return state.sums;
}
