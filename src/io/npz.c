#include "io/npz.h"

#include <stdlib.h>
#include <string.h>
#include <zlib.h>

#include "io/npy.h"
#include "io/zip_stream.h"

#define EXTENSION ".npy"

enum { PIECE_BYTES = 1 << 18, LARGEST_OUTPUT = 1 << 30 };

typedef struct open_member {
    const dpt_array_entry *entry;
    dpt_zip_stream *stream;
    zip_t *archive;
    zip_file_t *handle;
} open_member;

static void close_member(const open_member *member) {
    if (member->handle) {
        zip_fclose(member->handle);
    }
}

static dpt_status start_member(open_member *member, zip_uint64_t index, zip_flags_t flags) {
    close_member(member);
    member->handle = zip_fopen_index(member->archive, index, flags);
    return member->handle ? DPT_OK
                          : dpt_zip_failure(member->stream, zip_get_error(member->archive));
}

static dpt_status read_member(void *state, void *to, size_t count) {
    const open_member *member = state;
    const zip_int64_t got = zip_fread(member->handle, to, count);
    if (got < 0) {
        return dpt_zip_failure(member->stream, zip_file_get_error(member->handle));
    }
    return (size_t)got == count ? DPT_OK : DPT_ARRAY_FAIL(member->entry, "is cut short");
}

static dpt_status describe(dpt_array_entry *entry, dpt_zip_stream *stream, zip_t *archive,
                           const zip_stat_t *facts) {
    const bool is_deflated = facts->comp_method == ZIP_CM_DEFLATE;
    if (facts->encryption_method != ZIP_EM_NONE ||
        (!is_deflated && facts->comp_method != ZIP_CM_STORE)) {
        return dpt_array_entry_obstruct(entry, "is encrypted, or compressed as NumPy does not");
    }
    if (facts->comp_size > (zip_uint64_t)stream->size ||
        (is_deflated ? facts->size / DPT_DEFLATE_BEST_RATIO > facts->comp_size
                     : facts->size != facts->comp_size)) {
        return DPT_ARRAY_FAIL(entry, "is damaged: it claims more bytes than it could hold");
    }
    __attribute__((cleanup(close_member))) open_member member = {entry, stream, archive, NULL};
    /* libzip has no call for a member's offset, but its first raw byte shows where that is. */
    uint8_t first = 0;
    DPT_TRY(start_member(&member, facts->index, ZIP_FL_COMPRESSED));
    DPT_TRY(read_member(&member, &first, sizeof first));
    entry->member = (dpt_zip_member){.offset = stream->last_read,
                                     .stored_size = (int64_t)facts->comp_size,
                                     .size = (int64_t)facts->size,
                                     .checksum = facts->crc,
                                     .is_deflated = is_deflated};
    DPT_TRY(start_member(&member, facts->index, 0));
    return dpt_npy_describe(entry, entry->member.size, read_member, &member);
}

static dpt_status add_member(dpt_array_file *file, dpt_zip_stream *stream, zip_t *archive,
                             zip_uint64_t index) {
    zip_stat_t facts;
    if (zip_stat_index(archive, index, 0, &facts) != 0) {
        return dpt_zip_failure(stream, zip_get_error(archive));
    }
    const size_t length = strlen(facts.name);
    if (length > 0 && facts.name[length - 1] == '/') {
        return DPT_OK;
    }
    const char *extension = strrchr(facts.name, '.');
    const bool is_npy = extension && strcmp(extension, EXTENSION) == 0;
    dpt_array_entry *entry = NULL;
    DPT_TRY(
        dpt_array_entry_add(file, facts.name, length - (is_npy ? strlen(EXTENSION) : 0), &entry));
    return is_npy ? describe(entry, stream, archive, &facts)
                  : dpt_array_entry_obstruct(entry, "is not in the npy format");
}

dpt_status dpt_npz_scan(dpt_array_file *file) {
    dpt_zip_stream stream = {.input = file->input};
    zip_t *archive = NULL;
    DPT_TRY(dpt_zip_open(&stream, &archive));
    const zip_int64_t count = zip_get_num_entries(archive, 0);
    dpt_status status = DPT_OK;
    for (zip_int64_t index = 0; status == DPT_OK && index < count; index++) {
        status = add_member(file, &stream, archive, index);
    }
    zip_discard(archive);
    return status;
}

static dpt_status compare_checksum(const dpt_array_entry *entry, uLong checksum) {
    return checksum == entry->member.checksum
               ? DPT_OK
               : DPT_ARRAY_FAIL(entry, "is damaged: its checksum does not match");
}

static dpt_status read_piece(const dpt_array_entry *entry, int64_t done, uint8_t *piece,
                             uInt *count) {
    *count = dpt_min(PIECE_BYTES, entry->member.stored_size - done);
    return dpt_input_read(entry->file->input, entry->member.offset + done, piece, *count);
}

dpt_status dpt_npz_verify_stored(const dpt_array_entry *entry) {
    DPT_SCOPED_MEMORY *piece = NULL;
    DPT_TRY(dpt_array_entry_allocate(entry, PIECE_BYTES, &piece));
    uLong checksum = 0;
    for (int64_t done = 0; done < entry->member.size; done += PIECE_BYTES) {
        uInt count = 0;
        DPT_TRY(read_piece(entry, done, piece, &count));
        checksum = crc32(checksum, piece, count);
    }
    return compare_checksum(entry, checksum);
}

dpt_status dpt_npz_inflate(const dpt_array_entry *entry, uint8_t **member) {
    const int64_t size = entry->member.size;
    DPT_SCOPED_MEMORY *piece = NULL;
    DPT_TRY(dpt_array_entry_allocate(entry, PIECE_BYTES, &piece));
    DPT_TRY(dpt_array_entry_allocate(entry, size, member));
    __attribute__((cleanup(inflateEnd))) z_stream zlib = {.next_out = *member};
    int code = inflateInit2(&zlib, -MAX_WBITS);
    while (code == Z_OK) {
        if (zlib.avail_in == 0) {
            zlib.next_in = piece;
            DPT_TRY(read_piece(entry, (int64_t)zlib.total_in, piece, &zlib.avail_in));
        }
        zlib.avail_out = dpt_min(size - (int64_t)zlib.total_out, LARGEST_OUTPUT);
        code = inflate(&zlib, Z_NO_FLUSH);
    }
    if (code == Z_MEM_ERROR) {
        return DPT_FAIL_NO_MEMORY();
    }
    if (code != Z_STREAM_END || (int64_t)zlib.total_out != size) {
        return DPT_ARRAY_FAIL(entry, "is damaged: it cannot be inflated");
    }
    return compare_checksum(entry, crc32_z(0, *member, size));
}

dpt_status dpt_npz_keep_inflated(const dpt_array_entry *entry, const uint8_t **member) {
    dpt_array_file *file = entry->file;
    uint8_t **kept = &file->entries[entry - file->entries].member.inflated;
    pthread_mutex_lock(&file->lock);
    const dpt_status status = *kept ? DPT_OK : dpt_npz_inflate(entry, kept);
    if (status != DPT_OK) {
        free(*kept);
        *kept = NULL;
    }
    *member = *kept;
    pthread_mutex_unlock(&file->lock);
    return status;
}
