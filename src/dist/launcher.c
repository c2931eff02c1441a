#include "dist/launcher.h"

#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { LINGER_MILLISECONDS = 4000, MOST_DESCRIPTORS = 1 << 16 };

bool dpt_launcher_exists(void) {
    return getenv("OMPI_COMM_WORLD_SIZE") || getenv("PMIX_RANK") || getenv("PMI_RANK");
}

/* Through a wrapper script the parent is something else, which the name tells. */
static bool is_child_of_mpirun(void) {
    const char *mpirun = getenv("OMPI_MCA_orte_hnp_uri");
    const char *daemon = getenv("OMPI_MCA_orte_local_daemon_uri");
    char link[sizeof "/proc/2147483647/exe"];
    char program[PATH_MAX] = "";
    snprintf(link, sizeof link, "/proc/%d/exe", (int)getppid());
    const char *name = readlink(link, program, sizeof program - 1) > 0 ? basename(program) : "";
    return mpirun && daemon && strcmp(mpirun, daemon) == 0 && strstr(name, "orterun") == name;
}

void dpt_launcher_limit_lingering(void) {
    /* A handle, since the number may be another process's by then. */
    const int mpirun = is_child_of_mpirun() ? (int)syscall(SYS_pidfd_open, getppid(), 0) : -1;
    if (mpirun < 0 || fork() != 0) {
        return;
    }
    setsid(); /* out of the group that mpirun is about to kill */
    for (int descriptor = 0; descriptor < MOST_DESCRIPTORS; descriptor++) {
        if (descriptor != mpirun) {
            close(descriptor);
        }
    }
    if (poll(&(struct pollfd){.fd = mpirun, .events = POLLIN}, 1, LINGER_MILLISECONDS) == 0) {
        syscall(SYS_pidfd_send_signal, mpirun, SIGKILL, NULL, 0);
    }
    _exit(EXIT_SUCCESS);
}
