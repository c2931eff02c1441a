/* Turns a source's picture into the bytes that a batch holds: decoded, upright, transformed and
 * ready for the pixel map. Any thread may render, with scratch of its own. */
#ifndef DPT_DATA_RENDER_H
#define DPT_DATA_RENDER_H

#include "data/transforms.h"

/* Columns from `left` up to, but without, `right`, and rows likewise, of an image as it is stored:
 * before EXIF data turns it. What lies outside the image is cut off. A zeroed one is all of it. */
typedef struct dpt_box {
    int32_t left, top, right, bottom;
    /* The size that the box's author took the image to have, if any. Where the image has another,
     * the box is scaled to it. */
    int32_t frame_width, frame_height;
} dpt_box;

typedef struct dpt_picture {
    /* Either the bytes of an image file, which give DPT_RGB_CHANNELS, */
    const uint8_t *encoded;
    size_t encoded_bytes;
    /* or, where `encoded` is NULL, pixels. */
    dpt_image decoded;
    dpt_box box; /* is cut out before the transforms */
} dpt_picture;

/* Memory that is reused from one picture to the next. A zeroed one is ready. */
typedef struct dpt_render_scratch {
    dpt_image_scratch image;
    dpt_buffer resampling, canvas;
} dpt_render_scratch;

void dpt_render_scratch_release(dpt_render_scratch *scratch);

typedef struct dpt_rendering {
    const dpt_transforms *transforms;
    dpt_random_stream *draws; /* NULL makes random transforms take their deterministic forms */
    dpt_size size;            /* that the result must come to, as the dataset's others do */
    /* Of the result: dpt_transforms_channels of the source's. A gray picture may stand among
     * colour ones, and the reverse. */
    int channels;
    uint8_t *pixels; /* receives it */
} dpt_rendering;

/* DPT_BAD_FILE means that the picture is at fault: it is damaged, too large, or misses its box.
 * Only what the result shows need be decoded, so damage elsewhere in a file may go unnoticed. */
dpt_status dpt_render(const dpt_picture *picture, const dpt_rendering *rendering,
                      dpt_render_scratch *scratch);

/* The size that the picture comes to. Of a JPEG file only the header is read. */
dpt_status dpt_render_size(const dpt_picture *picture, const dpt_transforms *transforms,
                           dpt_render_scratch *scratch, dpt_size *size);

/* Refuses a picture that comes to another size than the dataset's first. */
dpt_status dpt_render_check_size(dpt_size found, dpt_size expected);

/* Decodes all of the picture, to find any damage, and gives the upright size of its box. */
dpt_status dpt_picture_check(const dpt_picture *picture, dpt_render_scratch *scratch,
                             dpt_size *size);

#endif
