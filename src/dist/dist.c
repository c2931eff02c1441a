#include "dist/dist.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/binary.h"
#include "core/machine.h"
#include "dist/control.h"
#include "dist/ending.h"
#include "dist/launcher.h"
#include "dist/teams.h"
#include "dist/watchdog.h"
#include "dist/world.h"

enum { EXIT_PREEMPTED = 75 };

/* How long a failing rank listens for a lower one that fails too, and then waits to be ended. */
static const double LISTEN_SECONDS = 0.5;
static const double ABORT_SECONDS = 5;

static struct {
    bool has_started, all_ended;
    bool is_guest; /* MPI is a host program's */
    int local_rank;
    dpt_core_share cores;
    dpt_world world;
    dpt_team *team; /* the current one */
} job = {.world = {.size = 1}, .team = &job.world, .cores = {.threads = 1}};

int dpt_dist_rank(void) {
    return job.team->rank;
}

int dpt_dist_size(void) {
    return job.team->size;
}

int dpt_dist_local_rank(void) {
    return job.local_rank;
}

dpt_core_share dpt_dist_core_share(void) {
    return job.cores;
}

dpt_world *dpt_world_get(void) {
    return job.team;
}

dpt_world *dpt_world_whole(void) {
    return &job.world;
}

dpt_team *dpt_team_current(void) {
    return job.team;
}

dpt_team *dpt_team_enter(dpt_team *team) {
    dpt_team *previous = job.team;
    job.team = team;
    return previous;
}

/* `masks` are those of all the host's ranks. */
static dpt_core_share share_cores(const dpt_core_set *masks, int count, int mine) {
    dpt_core_set unused = dpt_launcher_exists() ? dpt_machine_launcher_cores() : masks[mine];
    const int quota = dpt_machine_core_quota();
    const int offered = dpt_core_set_count(&unused);
    int sharers = 0;
    for (int rank = 0; rank < count; rank++) {
        bool overlaps = false;
        for (int word = 0; word < DPT_COUNT_OF(unused.bits); word++) {
            overlaps |= (masks[rank].bits[word] & masks[mine].bits[word]) != 0;
            unused.bits[word] &= ~masks[rank].bits[word];
        }
        sharers += overlaps;
    }
    const int64_t fair = dpt_core_set_count(&masks[mine]) / dpt_max(sharers, 1);
    const int used = offered - dpt_core_set_count(&unused);
    return (dpt_core_share){.threads = (int)dpt_max(dpt_min(fair, quota / count), 1),
                            .idle = (int)dpt_max(dpt_min(offered, quota) - used, 0)};
}

static dpt_status meet_host_ranks(MPI_Comm host) {
    int count = 0;
    MPI_Comm_rank(host, &job.local_rank);
    MPI_Comm_size(host, &count);
    const dpt_core_set mine = dpt_machine_cores();
    dpt_core_set *masks = calloc(count, sizeof *masks);
    if (!masks) {
        return DPT_FAIL_NO_MEMORY();
    }
    const dpt_status status =
        DPT_MPI(MPI_Allgather(&mine, sizeof mine, MPI_BYTE, masks, sizeof mine, MPI_BYTE, host));
    job.cores = share_cores(masks, count, job.local_rank);
    free(masks);
    return status;
}

static bool is_mpi_running(void) {
    int has_begun = 0;
    int has_ended = 0;
    MPI_Initialized(&has_begun);
    MPI_Finalized(&has_ended);
    return has_begun && !has_ended;
}

bool dpt_world_end(int exit_status) {
    if (exit_status != EXIT_SUCCESS && exit_status != EXIT_PREEMPTED) {
        return false;
    }
    fflush(NULL);
    dpt_team_enter(&job.world);
    job.all_ended = job.all_ended || job.world.size == 1 || !is_mpi_running() ||
                    dpt_ending_of_script() == DPT_OK;
    return job.all_ended;
}

static void finalize(int exit_status, void *unused) {
    (void)unused;
    const bool have_all_ended = dpt_world_end(exit_status);
    dpt_watchdog_stop();
    if (have_all_ended) {
        MPI_Finalize();
    }
}

const char *dpt_dist_library(void) {
    static char text[MPI_MAX_LIBRARY_VERSION_STRING];
    int length = 0;
    MPI_Get_library_version(text, &length);
    text[strcspn(text, ",\n")] = '\0';
    return text;
}

static dpt_status join(MPI_Comm ranks) {
    dpt_world *world = &job.world;
    DPT_TRY(DPT_MPI(MPI_Comm_dup(ranks, &world->in_line)));
    MPI_Comm_set_errhandler(world->in_line, MPI_ERRORS_RETURN);
    DPT_TRY(DPT_MPI(MPI_Comm_dup(world->in_line, &world->buckets)));
    DPT_TRY(DPT_MPI(MPI_Comm_dup(world->in_line, &world->control)));
    DPT_TRY(DPT_MPI(MPI_Comm_dup(world->in_line, &world->messages)));
    MPI_Comm_rank(world->in_line, &job.world.rank);
    MPI_Comm_size(world->in_line, &job.world.size);

    MPI_Comm host = MPI_COMM_NULL;
    DPT_TRY(DPT_MPI(MPI_Comm_split_type(world->in_line, MPI_COMM_TYPE_SHARED, job.world.rank,
                                        MPI_INFO_NULL, &host)));
    const dpt_status status = meet_host_ranks(host);
    MPI_Comm_free(&host);
    DPT_TRY(status);
    int level = MPI_THREAD_SINGLE;
    MPI_Query_thread(&level);
    const bool can_watch = level >= (job.is_guest ? MPI_THREAD_MULTIPLE : MPI_THREAD_SERIALIZED);
    return can_watch && world->size > 1 ? dpt_watchdog_start() : DPT_OK;
}

static dpt_status start_mpi(void) {
    int has_ended = 0;
    MPI_Finalized(&has_ended);
    DPT_REQUIRE(!has_ended, "MPI has been finalised, and cannot start again");
    job.is_guest = is_mpi_running();
    if (!job.is_guest) {
        dpt_binary_share_library_of((void (*)(void))MPI_Initialized);
        int granted = 0;
        DPT_TRY(DPT_MPI(MPI_Init_thread(NULL, NULL, MPI_THREAD_SERIALIZED, &granted)));
        on_exit(finalize, NULL);
    }
    return join(MPI_COMM_WORLD);
}

dpt_status dpt_dist_start_within(int communicator) {
    DPT_REQUIRE(!job.has_started, "this process is in a job already");
    DPT_REQUIRE(is_mpi_running(), "a communicator was given, but MPI is not running");
    const MPI_Comm ranks = MPI_Comm_f2c(communicator);
    DPT_REQUIRE(ranks && ranks != MPI_COMM_NULL, "the communicator is not a valid one");
    job.has_started = job.is_guest = true;
    return join(ranks);
}

void dpt_dist_leave(void) {
    if (!job.has_started || (!job.is_guest && dpt_launcher_exists())) {
        return;
    }
    if (job.is_guest && is_mpi_running()) {
        dpt_world_end(EXIT_SUCCESS);
        dpt_watchdog_stop();
        dpt_team_free_all();
        MPI_Comm *const own[] = {&job.world.in_line, &job.world.buckets, &job.world.control,
                                 &job.world.messages};
        for (int index = 0; index < DPT_COUNT_OF(own); index++) {
            MPI_Comm_free(own[index]);
        }
    }
    job.has_started = job.all_ended = job.is_guest = false;
    job.local_rank = 0;
    job.world = (dpt_world){.size = 1};
    job.team = &job.world;
}

dpt_status dpt_dist_start(void) {
    if (job.has_started) {
        return DPT_OK;
    }
    job.has_started = true;
    if (dpt_launcher_exists()) {
        return start_mpi();
    }
    const dpt_core_set mine = dpt_machine_cores();
    job.cores = share_cores(&mine, 1, 0);
    return DPT_OK;
}

/* Tells the higher ranks that this one has failed, and listens for a lower one saying the same. */
static bool is_lowest_to_fail(void) {
    const double deadline = dpt_machine_clock() + (job.world.rank > 0 ? LISTEN_SECONDS : 0);
    bool has_told = false;
    do {
        if (dpt_control_collect(DPT_FAILURE_TAG, NULL, 0) >= 0) {
            return false;
        }
        for (int rank = job.world.rank + 1; rank < job.world.size && !has_told; rank++) {
            dpt_control_post(rank, DPT_FAILURE_TAG, NULL, 0);
        }
        has_told = true;
        dpt_machine_sleep(1e-3);
    } while (dpt_machine_clock() < deadline);
    return true;
}

void dpt_dist_fail(const char *message, int exit_status) {
    fflush(stdout);
    if (job.world.size == 1) {
        fprintf(stderr, "%s\n", message);
        return;
    }
    dpt_watchdog_stop();
    if (!is_lowest_to_fail()) {
        dpt_machine_sleep(ABORT_SECONDS);
    }
    fprintf(stderr, "[rank %d] %s\n", job.world.rank, message);
    MPI_Abort(job.world.control, exit_status);
}
