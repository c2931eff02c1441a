#include "data/render.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "data/exif.h"

/* A decoder may reduce an image only so far that antialiasing still shrinks it by this much. The
 * two filters together then blur little more than the second alone. */
static const double LEAST_SHRINK = 2;

static dpt_status open_picture(const dpt_picture *picture, dpt_render_scratch *scratch,
                               dpt_open_image *image) {
    if (picture->encoded) {
        return dpt_image_open(picture->encoded, picture->encoded_bytes, &scratch->image, image);
    }
    *image = (dpt_open_image){.stored = picture->decoded};
    return DPT_OK;
}

static dpt_range clip_box_side(int64_t begin, int64_t end, int64_t frame, int64_t length) {
    if (frame > 0 && end > begin) {
        begin = begin * length / frame;
        end = dpt_ceil_div(end * length, frame);
    }
    return (dpt_range){dpt_max(begin, 0), dpt_min(end, length)};
}

static dpt_status find_box(dpt_box box, const dpt_open_image *image, dpt_region *upright) {
    if (box.left == 0 && box.top == 0 && box.right == 0 && box.bottom == 0) {
        *upright = (dpt_region){.size = dpt_image_upright_size(image)};
        return DPT_OK;
    }
    const dpt_size size = image->stored.size;
    const dpt_range rows = clip_box_side(box.top, box.bottom, box.frame_height, size.height);
    const dpt_range columns = clip_box_side(box.left, box.right, box.frame_width, size.width);
    if (rows.begin >= rows.end || columns.begin >= columns.end) {
        return DPT_FAIL(DPT_BAD_FILE,
                        "the box with x from %d to %d and y from %d to %d holds no pixel of the "
                        "image, which is %" PRId64 " wide and %" PRId64 " high",
                        box.left, box.right, box.top, box.bottom, size.width, size.height);
    }
    const dpt_region stored = {
        rows.begin, columns.begin, {rows.end - rows.begin, columns.end - columns.begin}};
    *upright = dpt_region_upright(stored, size, image->orientation);
    return DPT_OK;
}

static dpt_status plan(const dpt_picture *picture, const dpt_rendering *rendering,
                       dpt_render_scratch *scratch, dpt_open_image *image, dpt_geometry *geometry) {
    DPT_TRY(open_picture(picture, scratch, image));
    dpt_region box;
    DPT_TRY(find_box(picture->box, image, &box));
    DPT_TRY(dpt_transforms_plan(rendering->transforms, box.size, rendering->draws, geometry));
    dpt_geometry_start_with_crop(geometry, dpt_image_upright_size(image), box);
    return DPT_OK;
}

/* Gives the pixels that the geometry reads, and makes it start from them. */
static dpt_status decode_needed(const dpt_open_image *image, dpt_geometry *geometry,
                                dpt_image_scratch *scratch, dpt_image *pixels) {
    if (geometry->count == 0 || image->stored.pixels) {
        return dpt_image_decode_whole(image, scratch, pixels);
    }
    const dpt_pass pass = dpt_geometry_pass(geometry, 0);
    const double shrink =
        fmin(dpt_pass_radius(&pass, DPT_ROWS), dpt_pass_radius(&pass, DPT_COLUMNS));
    int reduction = 1;
    while (pass.kinds & DPT_MOVE_ANTIALIAS && reduction < DPT_MAX_REDUCTION &&
           shrink >= 2 * reduction * LEAST_SHRINK) {
        reduction *= 2;
    }
    dpt_image_part part;
    DPT_TRY(dpt_image_decode_part(image, dpt_pass_footprint(&pass, reduction - 1), reduction,
                                  scratch, &part));
    dpt_geometry_start_from(geometry, &part);
    *pixels = part.image;
    return DPT_OK;
}

static dpt_status paint(const dpt_geometry *geometry, dpt_image image,
                        const dpt_rendering *rendering, dpt_render_scratch *scratch) {
    const dpt_size size = rendering->size;
    dpt_canvas canvas = {rendering->pixels, size.height * size.width, image.channels};
    const bool converts = image.channels != rendering->channels ||
                          dpt_transforms_convert_channels(rendering->transforms);
    if (converts) {
        DPT_REQUIRE(rendering->channels == 1 || rendering->channels == DPT_RGB_CHANNELS,
                    "the images differ in their channels: this one has %d and the first %d",
                    image.channels, rendering->channels);
        DPT_TRY(dpt_buffer_reserve(&scratch->canvas, canvas.count * DPT_MAX_PIXEL_CHANNELS));
        canvas.pixels = scratch->canvas.data;
    }
    DPT_TRY(dpt_resample(&image, geometry, &scratch->resampling, canvas.pixels));
    if (!dpt_transforms_convert_channels(rendering->transforms)) {
        dpt_color_set_channels(&canvas, rendering->channels);
    }
    dpt_transforms_recolor(rendering->transforms, rendering->draws, &canvas);
    if (converts) {
        memcpy(rendering->pixels, canvas.pixels, dpt_image_bytes(size, rendering->channels));
    }
    return DPT_OK;
}

dpt_status dpt_render_check_size(dpt_size found, dpt_size expected) {
    DPT_REQUIRE(dpt_size_equal(found, expected),
                "the images differ in size: this one comes to %" PRId64 " x %" PRId64
                " and the first to %" PRId64 " x %" PRId64 "; resize or crop them to one size",
                found.height, found.width, expected.height, expected.width);
    return DPT_OK;
}

dpt_status dpt_render(const dpt_picture *picture, const dpt_rendering *rendering,
                      dpt_render_scratch *scratch) {
    dpt_open_image image;
    dpt_geometry geometry;
    DPT_TRY(plan(picture, rendering, scratch, &image, &geometry));
    DPT_TRY(dpt_render_check_size(geometry.output, rendering->size));
    dpt_image pixels;
    DPT_TRY(decode_needed(&image, &geometry, &scratch->image, &pixels));
    return paint(&geometry, pixels, rendering, scratch);
}

dpt_status dpt_render_size(const dpt_picture *picture, const dpt_transforms *transforms,
                           dpt_render_scratch *scratch, dpt_size *size) {
    const dpt_rendering rendering = {.transforms = transforms};
    dpt_open_image image;
    dpt_geometry geometry;
    DPT_TRY(plan(picture, &rendering, scratch, &image, &geometry));
    *size = geometry.output;
    return DPT_OK;
}

dpt_status dpt_picture_check(const dpt_picture *picture, dpt_render_scratch *scratch,
                             dpt_size *size) {
    dpt_open_image image;
    DPT_TRY(open_picture(picture, scratch, &image));
    dpt_region box;
    DPT_TRY(find_box(picture->box, &image, &box));
    *size = box.size;
    dpt_image pixels;
    return dpt_image_decode_whole(&image, &scratch->image, &pixels);
}

void dpt_render_scratch_release(dpt_render_scratch *scratch) {
    dpt_image_scratch_release(&scratch->image);
    dpt_buffer_release(&scratch->resampling);
    dpt_buffer_release(&scratch->canvas);
}
