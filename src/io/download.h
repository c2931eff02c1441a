/* One HTTP request, whose body goes into a file. The caller drives it, and so can show progress
 * and be interrupted. For the main thread. */
#ifndef DPT_IO_DOWNLOAD_H
#define DPT_IO_DOWNLOAD_H

#include "io/output.h"

typedef struct dpt_download dpt_download;

typedef struct dpt_request {
    const char *url;
    const char *token;        /* optional; it does not follow a redirect to another host */
    const char *certificates; /* optional: a file that replaces the system's */
    long patience_seconds;    /* for a connection, and for the next byte */
    const dpt_output *output; /* NULL asks for the headers alone */
    int64_t offset;           /* bytes that `output` has already */
} dpt_request;

typedef struct dpt_download_state {
    bool is_over;
    long http_status;    /* 0 until there is one */
    int64_t bytes;       /* in the output */
    int64_t total;       /* -1 if it is not known */
    const char *headers; /* of every response so far, as sent */
    const char *failure; /* of the transfer, or NULL */
} dpt_download_state;

/* Close `download` even if this fails. The output must outlive it. */
dpt_status dpt_download_start(dpt_download **download, const dpt_request *request);

/* Works for a fraction of a second. It fails only if the output does. `state` is valid until the
 * next call. */
dpt_status dpt_download_advance(dpt_download *download, dpt_download_state *state);

void dpt_download_close(dpt_download *download);

#endif
