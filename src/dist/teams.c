#include "dist/teams.h"

#include <stdlib.h>

#include "dist/collectives.h"
#include "dist/world.h"

/* All that were made, latest first. */
static dpt_team *made;

dpt_world *dpt_world_latest_team(void) {
    return made;
}

static dpt_status connect_team(dpt_team *team, int color) {
    DPT_TRY(
        DPT_MPI(MPI_Comm_split(dpt_world_get()->in_line, color, dpt_dist_rank(), &team->in_line)));
    DPT_TRY(DPT_MPI(MPI_Comm_rank(team->in_line, &team->rank)));
    DPT_TRY(DPT_MPI(MPI_Comm_size(team->in_line, &team->size)));
    return DPT_MPI(MPI_Comm_dup(team->in_line, &team->buckets));
}

dpt_status dpt_team_split(int color, dpt_team **team) {
    if (dpt_dist_size() == 1) {
        *team = dpt_team_current();
        return DPT_OK;
    }
    DPT_TRY(dpt_dist_barrier("split"));
    *team = calloc(1, sizeof **team);
    if (!*team) {
        return DPT_FAIL_NO_MEMORY();
    }
    (*team)->older = made;
    made = *team;
    return connect_team(*team, color);
}

void dpt_team_free_all(void) {
    while (made) {
        dpt_team *team = made;
        made = team->older;
        MPI_Comm_free(&team->in_line);
        MPI_Comm_free(&team->buckets);
        free(team);
    }
}

int dpt_team_next_serial(void) {
    return ++dpt_world_get()->serials;
}

bool dpt_team_is_whole_job(void) {
    return dpt_world_get() == dpt_world_whole();
}
