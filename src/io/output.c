#include "io/output.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* Counted, because files need not be closed in the reverse order of their opening. */
static int open_outputs;
static struct sigaction size_limit_action;

dpt_status dpt_output_failure(const dpt_output *output) {
    return DPT_FAIL(DPT_BAD_FILE, "cannot write %s: %s", output->path,
                    errno ? strerror(errno) : "the format's library refused");
}

/* The rename would replace a link, or a device, and not write through it. */
static dpt_status find_destination(const char *path, char **destination) {
    struct stat facts;
    if (stat(path, &facts) == 0 && !S_ISREG(facts.st_mode)) {
        return DPT_FAIL(DPT_BAD_FILE, "cannot write %s: it is not an ordinary file", path);
    }
    const bool is_link = lstat(path, &facts) == 0 && S_ISLNK(facts.st_mode);
    char *target = is_link ? realpath(path, NULL) : NULL;
    *destination = target ? target : strdup(path);
    return *destination ? DPT_OK : DPT_FAIL_NO_MEMORY();
}

static char *partial_name(const dpt_output *output) {
    char *name = NULL;
    return asprintf(&name, "%s.%d.partial", output->path, (int)getpid()) < 0 ? NULL : name;
}

static int open_folder(const dpt_output *output, int flags) {
    char *copy = strdup(output->path);
    const int descriptor = copy ? open(dirname(copy), flags | O_CLOEXEC, 0666) : -1;
    free(copy);
    return descriptor;
}

static void adopt_temporary(dpt_output *output, char *temporary) {
    output->temporary = temporary;
    if (open_outputs++ == 0) {
        sigaction(SIGXFSZ, &(struct sigaction){.sa_handler = SIG_IGN}, &size_limit_action);
    }
}

static dpt_status open_named(dpt_output *output) {
    char *temporary = partial_name(output);
    if (!temporary) {
        return DPT_FAIL_NO_MEMORY();
    }
    output->descriptor = open(temporary, O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    if (output->descriptor < 0) {
        const dpt_status status = dpt_output_failure(output);
        free(temporary);
        return status;
    }
    adopt_temporary(output, temporary);
    return DPT_OK;
}

dpt_status dpt_output_open(dpt_output *output, const char *path) {
    *output = (dpt_output){0};
    DPT_TRY(find_destination(path, &output->path));
    return open_named(output);
}

dpt_status dpt_output_open_unnamed(dpt_output *output, const char *path) {
    *output = (dpt_output){0};
    DPT_TRY(find_destination(path, &output->path));
    output->descriptor =
        access("/proc/self/fd", R_OK) == 0 ? open_folder(output, O_TMPFILE | O_RDWR) : -1;
    if (output->descriptor < 0) {
        return open_named(output);
    }
    char *temporary = NULL;
    if (asprintf(&temporary, "/proc/self/fd/%d", output->descriptor) < 0) {
        close(output->descriptor);
        return DPT_FAIL_NO_MEMORY();
    }
    output->is_unnamed = true;
    adopt_temporary(output, temporary);
    return DPT_OK;
}

dpt_status dpt_output_write(const dpt_output *output, int64_t offset, const void *bytes,
                            size_t count) {
    for (size_t done = 0; done < count;) {
        const ssize_t written =
            pwrite(output->descriptor, (const char *)bytes + done, count - done, offset + done);
        if (written < 0 && errno != EINTR) {
            return dpt_output_failure(output);
        }
        done += dpt_max(written, 0);
    }
    return DPT_OK;
}

static void release_temporary(dpt_output *output) {
    close(output->descriptor);
    free(output->temporary);
    output->temporary = NULL;
    if (--open_outputs == 0) {
        sigaction(SIGXFSZ, &size_limit_action, NULL);
    }
}

/* Until then, a power cut could undo the rename. Some folders cannot be opened or synced. */
static dpt_status sync_folder(const dpt_output *output) {
    const int folder = open_folder(output, O_RDONLY | O_DIRECTORY);
    if (folder < 0) {
        return DPT_OK;
    }
    const bool is_synced = fsync(folder) == 0 || errno == EINVAL || errno == ENOTSUP;
    const dpt_status status = is_synced ? DPT_OK : dpt_output_failure(output);
    close(folder);
    return status;
}

/* A link cannot replace a file, as the rename that follows does. */
static dpt_status give_name(dpt_output *output) {
    char *name = partial_name(output);
    if (!name) {
        return DPT_FAIL_NO_MEMORY();
    }
    unlink(name);
    if (linkat(AT_FDCWD, output->temporary, AT_FDCWD, name, AT_SYMLINK_FOLLOW) != 0) {
        const dpt_status status = dpt_output_failure(output);
        free(name);
        return status;
    }
    free(output->temporary);
    output->temporary = name;
    output->is_unnamed = false;
    return DPT_OK;
}

dpt_status dpt_output_commit(dpt_output *output) {
    if (fsync(output->descriptor) != 0) {
        return dpt_output_failure(output);
    }
    if (output->is_unnamed) {
        DPT_TRY(give_name(output));
    }
    if (rename(output->temporary, output->path) != 0) {
        return dpt_output_failure(output);
    }
    release_temporary(output);
    return sync_folder(output);
}

void dpt_output_close(dpt_output *output) {
    if (output->temporary) {
        /* HDF5 never closes a file whose write failed, which would keep the disk full. */
        const int ignored = ftruncate(output->descriptor, 0);
        (void)ignored;
        if (!output->is_unnamed) {
            unlink(output->temporary);
        }
        release_temporary(output);
    }
    free(output->path);
    output->path = NULL;
}
