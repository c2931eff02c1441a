/* Files that are written whole or not at all. They are named PATH.PID.partial until the commit.
 * For the main thread. */
#ifndef DPT_IO_OUTPUT_H
#define DPT_IO_OUTPUT_H

#include "core/base.h"
#include "core/status.h"

/* A zeroed one is safe to close. */
typedef struct dpt_output {
    char *path;
    char *temporary; /* NULL unless the file is being written */
    int descriptor;  /* of the temporary file, for reading too */
    bool is_unnamed; /* `temporary` then leads to the descriptor */
} dpt_output;

/* Close `output` even if this fails. While it is open, passing a limit on file size is an error
 * and not a fatal signal. */
dpt_status dpt_output_open(dpt_output *output, const char *path);

/* The same, but where the file system allows it the file has no name until the commit, so that even
 * a kill leaves nothing. */
dpt_status dpt_output_open_unnamed(dpt_output *output, const char *path);

dpt_status dpt_output_write(const dpt_output *output, int64_t offset, const void *bytes,
                            size_t count);

/* Syncs the file, renames it and syncs its folder. */
dpt_status dpt_output_commit(dpt_output *output);

/* Discards a file that was not committed. */
void dpt_output_close(dpt_output *output);

/* Reports the path, with errno as the cause. */
dpt_status dpt_output_failure(const dpt_output *output);

#endif
