#include "dist/ending.h"

#include <string.h>

#include "dist/messages.h"
#include "dist/world.h"

static const char OF_SCRIPT[] = "the end of its script";
static const char OF_ENTRY[] = "the end of the entry";

typedef struct ending {
    const char *call;
    bool has_failed;
} ending;

/* Once the team's request has ended. It begins another unless all of the team have come. */
static dpt_status go_on(dpt_world *team, const char *call) {
    if (team->calls) {
        dpt_world_forget_calls(team);
        return dpt_world_offer(team, call);
    }
    return dpt_world_agrees(team) ? DPT_OK : dpt_world_gather_calls(team, call);
}

static dpt_status serve_others(void *shared, double waited) {
    (void)waited;
    const ending *end = shared;
    for (dpt_world *team = dpt_world_latest_team(); team; team = team->older) {
        int is_done = 0;
        DPT_TRY(DPT_MPI(MPI_Test(&team->request, &is_done, MPI_STATUS_IGNORE)));
        if (is_done) {
            DPT_TRY(go_on(team, end->call));
        }
    }
    return end->has_failed ? dpt_message_drop_all() : DPT_OK;
}

/* All ranks have come by now, and take their common teams in the same order. */
static dpt_status finish_teams(const char *call) {
    for (dpt_world *team = dpt_world_latest_team(); team; team = team->older) {
        while (team->request != MPI_REQUEST_NULL) {
            DPT_TRY(dpt_world_wait(&team->request));
            DPT_TRY(go_on(team, call));
        }
    }
    return DPT_OK;
}

static dpt_status meet(ending *end) {
    for (dpt_world *team = dpt_world_latest_team(); team; team = team->older) {
        DPT_TRY(dpt_world_offer(team, end->call));
    }
    for (bool have_all_come = false; !have_all_come;) {
        DPT_TRY(dpt_world_compare_whole(end->call, serve_others, end, &have_all_come));
        if (!have_all_come && end->call == OF_ENTRY && strstr(dpt_error_message(), OF_SCRIPT)) {
            return DPT_BAD_RANKS;
        }
    }
    DPT_TRY(finish_teams(end->call));
    return end->has_failed ? dpt_message_drop_all() : DPT_OK;
}

static dpt_status meet_patiently(ending end) {
    dpt_activity_set_ending(true, end.has_failed);
    const dpt_status status = meet(&end);
    dpt_activity_set_ending(false, false);
    return status;
}

dpt_status dpt_ending_of_script(void) {
    return meet_patiently((ending){OF_SCRIPT, false});
}

dpt_status dpt_ending_of_entry(bool has_failed) {
    return meet_patiently((ending){OF_ENTRY, has_failed});
}
