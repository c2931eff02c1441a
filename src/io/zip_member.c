#include "io/zip_member.h"

#include "io/zip_stream.h"

typedef struct reader {
    dpt_zip_stream stream;
    zip_t *archive;
    zip_file_t *member;
} reader;

static void close_reader(const reader *open) {
    if (open->member) {
        zip_fclose(open->member);
    }
    if (open->archive) {
        zip_discard(open->archive);
    }
    dpt_input_close(open->stream.input);
}

static dpt_status open_reader(reader *open, const char *path) {
    DPT_TRY(dpt_input_open(&open->stream.input, path));
    return dpt_zip_open(&open->stream, &open->archive);
}

static dpt_status refuse_size(const char *path, const char *name) {
    return DPT_FAIL(DPT_BAD_FILE, "%s is damaged: \"%s\" does not have the size that it claims",
                    path, name);
}

dpt_status dpt_zip_member_size(const char *path, const char *name, int64_t *size) {
    __attribute__((cleanup(close_reader))) reader open = {0};
    DPT_TRY(open_reader(&open, path));
    zip_stat_t facts;
    *size = -1;
    if (zip_stat(open.archive, name, 0, &facts) != 0) {
        return DPT_OK;
    }
    const zip_uint64_t ratio = facts.comp_method == ZIP_CM_STORE ? 1 : DPT_DEFLATE_BEST_RATIO;
    if (facts.size / ratio > (zip_uint64_t)open.stream.size) {
        return refuse_size(path, name);
    }
    *size = (int64_t)facts.size;
    return DPT_OK;
}

dpt_status dpt_zip_member_read(const char *path, const char *name, void *to, int64_t size) {
    __attribute__((cleanup(close_reader))) reader open = {0};
    DPT_TRY(open_reader(&open, path));
    if (!(open.member = zip_fopen(open.archive, name, 0))) {
        return dpt_zip_failure(&open.stream, zip_get_error(open.archive));
    }
    /* libzip compares the checksum only when it is asked for more than there is. */
    uint8_t beyond = 0;
    const zip_int64_t got = zip_fread(open.member, to, size);
    const zip_int64_t more = got < 0 ? got : zip_fread(open.member, &beyond, sizeof beyond);
    if (more < 0) {
        return dpt_zip_failure(&open.stream, zip_file_get_error(open.member));
    }
    return got == size && more == 0 ? DPT_OK : refuse_size(path, name);
}
