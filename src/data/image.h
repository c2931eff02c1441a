/* Image files, recognised by their content. Any thread may read them, with scratch of its own. */
#ifndef DPT_DATA_IMAGE_H
#define DPT_DATA_IMAGE_H

#include "data/buffer.h"

enum {
    DPT_RGB_CHANNELS = 3,
    DPT_MAX_IMAGE_PIXELS = 1 << 27,
    DPT_MAX_IMAGE_FILE_BYTES = 1 << 30,
    DPT_MAX_REDUCTION = 8,
};

typedef struct dpt_size {
    int64_t height, width;
} dpt_size;

typedef struct dpt_region {
    int64_t top, left;
    dpt_size size;
} dpt_region;

/* What makes stored pixels upright: mirror them, then swap rows and columns. Zeroed is upright. */
typedef struct dpt_orientation {
    bool mirror_rows, mirror_columns, transpose;
} dpt_orientation;

/* A view of packed rows of bytes: height x width x channels. */
typedef struct dpt_image {
    const uint8_t *pixels;
    dpt_size size;
    int channels;
} dpt_image;

/* Memory that is reused from one image to the next. A zeroed one is ready. */
typedef struct dpt_image_scratch {
    dpt_buffer file, decoded, upright;
} dpt_image_scratch;

void dpt_image_scratch_release(dpt_image_scratch *scratch);

/* Gives upright RGB, which lies in `scratch` until that is used again. Messages start with the
 * path. */
dpt_status dpt_image_read(const char *path, dpt_image_scratch *scratch, dpt_image *image);

/* An image whose size is known. It borrows the file's bytes and the scratch that opened it. */
typedef struct dpt_open_image {
    dpt_image stored; /* without pixels if they are best decoded when the part is known */
    dpt_orientation orientation;
    const uint8_t *file;
    size_t file_bytes;
} dpt_open_image;

/* Recognises a file's bytes. Here and in decoding, messages name no file. */
dpt_status dpt_image_open(const uint8_t *file, size_t bytes, dpt_image_scratch *scratch,
                          dpt_open_image *image);

dpt_size dpt_image_upright_size(const dpt_open_image *image);

dpt_status dpt_image_decode_whole(const dpt_open_image *image, dpt_image_scratch *scratch,
                                  dpt_image *upright);

/* Some of an upright image. Each pixel stands for a square of `reduction` on a side. */
typedef struct dpt_image_part {
    dpt_image image;
    int64_t top, left; /* in the whole image's pixels; a reduced part may overhang that */
    int reduction;
} dpt_image_part;

/* Decodes at least a region of the upright image, or all of it if it has its pixels already.
 * `reduction` is a power of 2, up to DPT_MAX_REDUCTION. */
dpt_status dpt_image_decode_part(const dpt_open_image *image, dpt_region wanted, int reduction,
                                 dpt_image_scratch *scratch, dpt_image_part *part);

/* Writes a gray or RGB image as a PNG file. */
dpt_status dpt_image_write_png(const char *path, const dpt_image *image);

/* Reads a regular file of at most DPT_MAX_IMAGE_FILE_BYTES. Messages start with the path. */
dpt_status dpt_image_read_file(const char *path, dpt_buffer *buffer, size_t *bytes);

/* Whether the name ends as an image's does, in any case. Some of those formats are only refused. */
bool dpt_image_has_extension(const char *name);

/* Whether the file is named as an image or starts as one, even one that cannot be decoded. */
dpt_status dpt_image_detect(const char *path, bool *is_image);

/* Refuses an empty image, and one of over DPT_MAX_IMAGE_PIXELS. */
dpt_status dpt_image_check_size(dpt_size size);

static inline bool dpt_size_equal(dpt_size a, dpt_size b) {
    return a.height == b.height && a.width == b.width;
}

static inline size_t dpt_image_bytes(dpt_size size, int channels) {
    return (size_t)(size.height * size.width * channels);
}

#endif
