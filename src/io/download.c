#include "io/download.h"

#include <curl/curl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    HTTP_OK = 200,
    HTTP_PARTIAL = 206,
    MAX_REDIRECTS = 10,
    MAX_HEADER_BYTES = 1 << 16,
    WAIT_MILLISECONDS = 100,
};

struct dpt_download {
    CURLM *multi;
    CURL *easy;
    const dpt_output *output;
    int64_t first_byte, next_byte; /* of this response, in the file */
    bool has_body;
    dpt_status output_status;
    size_t header_bytes;
    char headers[MAX_HEADER_BYTES];
    char reason[CURL_ERROR_SIZE];
};

static long http_status(const dpt_download *download) {
    long status = 0;
    curl_easy_getinfo(download->easy, CURLINFO_RESPONSE_CODE, &status);
    return status;
}

static size_t take_header(char *line, size_t size, size_t count, void *shared) {
    dpt_download *download = shared;
    if (download->header_bytes + size * count >= MAX_HEADER_BYTES) {
        return 0;
    }
    memcpy(download->headers + download->header_bytes, line, size * count);
    download->header_bytes += size * count;
    return size * count;
}

static dpt_status write_body(dpt_download *download, const char *bytes, size_t count) {
    /* A server may answer a range with the whole. */
    if (!download->has_body && http_status(download) == HTTP_OK) {
        download->first_byte = download->next_byte = 0;
        if (ftruncate(download->output->descriptor, 0) != 0) {
            return dpt_output_failure(download->output);
        }
    }
    download->has_body = true;
    DPT_TRY(dpt_output_write(download->output, download->next_byte, bytes, count));
    download->next_byte += (int64_t)count;
    return DPT_OK;
}

static size_t take_body(char *bytes, size_t size, size_t count, void *shared) {
    dpt_download *download = shared;
    const long status = http_status(download);
    if (download->output && (status == HTTP_OK || status == HTTP_PARTIAL)) {
        download->output_status = write_body(download, bytes, size * count);
    }
    return download->output_status == DPT_OK ? size * count : 0;
}

static void set_options(dpt_download *download, const dpt_request *request) {
    CURL *easy = download->easy;
    curl_easy_setopt(easy, CURLOPT_URL, request->url);
    curl_easy_setopt(easy, CURLOPT_USERAGENT, "dptlua/" DPT_VERSION);
    curl_easy_setopt(easy, CURLOPT_NOBODY, (long)!request->output);
    curl_easy_setopt(easy, CURLOPT_FOLLOWLOCATION, 1L);
    curl_easy_setopt(easy, CURLOPT_MAXREDIRS, (long)MAX_REDIRECTS);
#if CURL_AT_LEAST_VERSION(7, 85, 0)
    curl_easy_setopt(easy, CURLOPT_PROTOCOLS_STR, "http,https");
#else
    curl_easy_setopt(easy, CURLOPT_PROTOCOLS, (long)(CURLPROTO_HTTP | CURLPROTO_HTTPS));
#endif
    curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(easy, CURLOPT_CONNECTTIMEOUT, request->patience_seconds);
    curl_easy_setopt(easy, CURLOPT_LOW_SPEED_LIMIT, 1L);
    curl_easy_setopt(easy, CURLOPT_LOW_SPEED_TIME, request->patience_seconds);
    curl_easy_setopt(easy, CURLOPT_ERRORBUFFER, download->reason);
    curl_easy_setopt(easy, CURLOPT_HEADERFUNCTION, take_header);
    curl_easy_setopt(easy, CURLOPT_HEADERDATA, download);
    curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, take_body);
    curl_easy_setopt(easy, CURLOPT_WRITEDATA, download);
    if (request->token) {
        curl_easy_setopt(easy, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
        curl_easy_setopt(easy, CURLOPT_XOAUTH2_BEARER, request->token);
    }
    if (request->certificates) {
        curl_easy_setopt(easy, CURLOPT_CAINFO, request->certificates);
    }
    if (request->offset > 0) {
        char range[sizeof "9223372036854775807-"];
        snprintf(range, sizeof range, "%" PRId64 "-", request->offset);
        curl_easy_setopt(easy, CURLOPT_RANGE, range);
    }
}

dpt_status dpt_download_start(dpt_download **download, const dpt_request *request) {
    dpt_download *started = *download = calloc(1, sizeof **download);
    if (!started) {
        return DPT_FAIL_NO_MEMORY();
    }
    started->output = request->output;
    started->first_byte = started->next_byte = request->offset;
    started->easy = curl_easy_init();
    started->multi = curl_multi_init();
    DPT_REQUIRE(started->easy && started->multi, "libcurl did not start");
    set_options(started, request);
    const CURLMcode code = curl_multi_add_handle(started->multi, started->easy);
    DPT_REQUIRE(code == CURLM_OK, "libcurl did not start: %s", curl_multi_strerror(code));
    return DPT_OK;
}

static const char *failure_of(dpt_download *download) {
    int left = 0;
    const CURLMsg *message = curl_multi_info_read(download->multi, &left);
    if (!message || message->data.result == CURLE_OK) {
        return NULL;
    }
    return download->reason[0] ? download->reason : curl_easy_strerror(message->data.result);
}

dpt_status dpt_download_advance(dpt_download *download, dpt_download_state *state) {
    int running = 0;
    CURLMcode code = curl_multi_poll(download->multi, NULL, 0, WAIT_MILLISECONDS, NULL);
    if (code == CURLM_OK) {
        code = curl_multi_perform(download->multi, &running);
    }
    DPT_TRY(download->output_status);
    curl_off_t length = -1;
    curl_easy_getinfo(download->easy, CURLINFO_CONTENT_LENGTH_DOWNLOAD_T, &length);
    *state = (dpt_download_state){
        .is_over = running == 0,
        .http_status = http_status(download),
        .bytes = download->next_byte,
        .total = download->has_body && length >= 0 && length <= INT64_MAX - download->first_byte
                     ? download->first_byte + length
                     : -1,
        .headers = download->headers,
        .failure = code == CURLM_OK ? failure_of(download) : curl_multi_strerror(code),
    };
    return DPT_OK;
}

void dpt_download_close(dpt_download *download) {
    if (download) {
        curl_multi_remove_handle(download->multi, download->easy);
        curl_easy_cleanup(download->easy);
        curl_multi_cleanup(download->multi);
        free(download);
    }
}
