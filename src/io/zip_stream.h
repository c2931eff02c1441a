/* Lets libzip work on our files, so that it holds no descriptor and makes no temporary file. */
#ifndef DPT_IO_ZIP_STREAM_H
#define DPT_IO_ZIP_STREAM_H

#include <zip.h>

#include "io/input.h"
#include "io/output.h"

enum { DPT_DEFLATE_BEST_RATIO = 1032 };

/* Set either file and zero the rest. It must outlive the archive. */
typedef struct dpt_zip_stream {
    dpt_input *input;
    const dpt_output *output;
    int64_t position;
    int64_t size;
    int64_t last_read; /* the offset at which the latest read began */
    dpt_status status; /* of the file's last failure, whose message says more than libzip's */
    zip_error_t error;
} dpt_zip_stream;

dpt_status dpt_zip_open(dpt_zip_stream *stream, zip_t **archive);

/* Reports why a call on the archive, or on a member, has left `error`. */
dpt_status dpt_zip_failure(const dpt_zip_stream *stream, zip_error_t *error);

#endif
