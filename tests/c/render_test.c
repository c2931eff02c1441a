/* Rendering from the part of a JPEG that is needed, with boxes and in every orientation. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "data/render.h"

#define FIXTURES "tests/fixtures/images/"

enum { HEIGHT = 91, WIDTH = 117, MOST_BYTES = HEIGHT * WIDTH * DPT_RGB_CHANNELS };
enum { ORIENTATIONS = 8, MOST_FILE_BYTES = 1 << 14 };

static const char *const photos[] = {FIXTURES "photo.jpg", FIXTURES "photo_progressive.jpg",
                                     FIXTURES "photo_cmyk.jpg"};

/* A JPEG file, and its upright pixels when it is decoded whole. */
typedef struct photo {
    uint8_t file[MOST_FILE_BYTES], pixels[MOST_BYTES];
    dpt_picture encoded, decoded;
} photo;

static void load_photo(const char *path, int orientation, photo *loaded) {
    /* The start of a JPEG, then EXIF data with one entry, of which the last byte is the value. */
    static const char start[] = "\xFF\xD8\xFF\xE1\0\x22"
                                "Exif\0\0MM\0*\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0";
    enum { START_MARKER_BYTES = 2, EXIF_END = 38 };
    dpt_image_scratch scratch = {0};
    size_t bytes = 0;
    assert_int_equal(dpt_image_read_file(path, &scratch.file, &bytes), DPT_OK);
    bytes -= START_MARKER_BYTES;
    assert_true(EXIF_END + bytes <= MOST_FILE_BYTES);
    memset(loaded->file, 0, EXIF_END);
    memcpy(loaded->file, start, sizeof start);
    loaded->file[sizeof start - 1] = (uint8_t)orientation;
    memcpy(loaded->file + EXIF_END, (uint8_t *)scratch.file.data + START_MARKER_BYTES, bytes);
    loaded->encoded = (dpt_picture){loaded->file, .encoded_bytes = EXIF_END + bytes};

    dpt_open_image opened;
    dpt_image whole;
    assert_int_equal(dpt_image_open(loaded->file, EXIF_END + bytes, &scratch, &opened), DPT_OK);
    assert_int_equal(dpt_image_decode_whole(&opened, &scratch, &whole), DPT_OK);
    assert_int_equal(whole.size.height, orientation > 4 ? WIDTH : HEIGHT);
    memcpy(loaded->pixels, whole.pixels, MOST_BYTES);
    loaded->decoded = (dpt_picture){.decoded = {loaded->pixels, whole.size, DPT_RGB_CHANNELS}};
    dpt_image_scratch_release(&scratch);
}

typedef struct result {
    dpt_size size;
    size_t bytes, decoded_bytes;
    uint8_t pixels[MOST_BYTES];
} result;

static void render(const dpt_picture *picture, const dpt_transforms *transforms, uint64_t key,
                   result *made) {
    dpt_render_scratch scratch = {0};
    assert_int_equal(dpt_render_size(picture, transforms, &scratch, &made->size), DPT_OK);
    made->bytes = dpt_image_bytes(made->size, DPT_RGB_CHANNELS);
    dpt_random_stream draws = {.key = key};
    const dpt_rendering rendering = {transforms, &draws, made->size, DPT_RGB_CHANNELS,
                                     made->pixels};
    assert_int_equal(dpt_render(picture, &rendering, &scratch), DPT_OK);
    made->decoded_bytes = scratch.image.decoded.capacity;
    dpt_render_scratch_release(&scratch);
}

typedef struct comparison {
    int largest;
    double mean, share_decoded;
} comparison;

/* Of rendering from the file and from all of its pixels, over photos, orientations and draws. */
static comparison compare_with_whole(const dpt_transforms *transforms) {
    enum { KEYS = 12, RENDERINGS = DPT_COUNT_OF(photos) * ORIENTATIONS * KEYS };
    static photo loaded;
    static result part;
    static result whole;
    comparison found = {0};
    for (int key = 0; key < RENDERINGS; key++) {
        if (key % KEYS == 0) {
            load_photo(photos[key / KEYS / ORIENTATIONS], key / KEYS % ORIENTATIONS + 1, &loaded);
        }
        render(&loaded.encoded, transforms, key, &part);
        render(&loaded.decoded, transforms, key, &whole);
        for (size_t index = 0; index < whole.bytes; index++) {
            const int gap = abs(part.pixels[index] - whole.pixels[index]);
            found.largest = (int)dpt_max(found.largest, gap);
            found.mean += (double)gap / (double)whole.bytes / RENDERINGS;
        }
        found.share_decoded += (double)part.decoded_bytes / MOST_BYTES / RENDERINGS;
    }
    return found;
}

static dpt_transform resized_crop(int64_t side, dpt_move_kind method, dpt_interval area) {
    return (dpt_transform){DPT_TRANSFORM_RANDOM_RESIZED_CROP,
                           {side, side},
                           .method = method,
                           .area = area,
                           .aspect = {0.75, 4.0 / 3}};
}

static void a_crop_decodes_a_part_and_gives_the_same_pixels(void **state) {
    (void)state;
    const dpt_transforms transforms = {
        2, {{DPT_TRANSFORM_RANDOM_CROP, {13, 20}, .padding = 9}, {.type = DPT_TRANSFORM_FLIP}}};
    const comparison found = compare_with_whole(&transforms);
    assert_int_equal(found.largest, 0);
    assert_true(found.share_decoded < 0.2);
}

static void resizes_and_warps_of_a_part_differ_only_in_rounding(void **state) {
    (void)state;
    const dpt_transform warp = {DPT_TRANSFORM_AFFINE, .rotation = {-180, 180}, .shift = {-0.3, 0.3},
                                .shear = {-20, 20},   .zoom = {0.5, 1.5},      .probability = 1};
    const dpt_move_kind methods[] = {DPT_MOVE_NEAREST, DPT_MOVE_BILINEAR, DPT_MOVE_ANTIALIAS,
                                     DPT_MOVE_BICUBIC};
    for (int index = 0; index < DPT_COUNT_OF(methods); index++) {
        const dpt_transform crop = resized_crop(24, methods[index], (dpt_interval){0.01, 0.3});
        assert_in_range(compare_with_whole(&(dpt_transforms){1, {crop}}).largest, 0, 1);
        assert_in_range(compare_with_whole(&(dpt_transforms){2, {warp, crop}}).largest, 0, 1);
        assert_in_range(compare_with_whole(&(dpt_transforms){2, {crop, warp}}).largest, 0, 1);
    }
}

/* The photos' saturated waves are a hard case, as colour is stored at half the resolution. */
static void strong_antialiasing_decodes_at_a_smaller_scale(void **state) {
    (void)state;
    static const struct {
        int64_t side, reduction;
        double mean_difference;
    } cases[] = {{16, 2, 1.2}, {8, 4, 3}, {4, 8, 3.5}};
    for (int index = 0; index < DPT_COUNT_OF(cases); index++) {
        const dpt_transform crop =
            resized_crop(cases[index].side, DPT_MOVE_ANTIALIAS, (dpt_interval){0.6, 1});
        const comparison found =
            compare_with_whole(&(dpt_transforms){2, {crop, {.type = DPT_TRANSFORM_FLIP}}});
        assert_true(found.mean < cases[index].mean_difference);
        assert_true(found.share_decoded * pow((double)cases[index].reduction, 2) < 1.5);
    }
}

/* Where a stored pixel lies in the upright image, by the table in the EXIF standard. */
static dpt_region upright_pixel(int orientation, int64_t y, int64_t x) {
    const int64_t up = HEIGHT - 1 - y;
    const int64_t back = WIDTH - 1 - x;
    const int64_t places[ORIENTATIONS][2] = {{y, x}, {y, back}, {up, back}, {up, x},
                                             {x, y}, {x, up},   {back, up}, {back, y}};
    return (dpt_region){places[orientation - 1][0], places[orientation - 1][1], {1, 1}};
}

static void assert_shows(const photo *loaded, dpt_box box, dpt_region upright) {
    static result made;
    dpt_picture boxed = loaded->encoded;
    boxed.box = box;
    render(&boxed, &(dpt_transforms){0}, 0, &made);
    assert_true(dpt_size_equal(made.size, upright.size));
    const int64_t row_bytes = upright.size.width * DPT_RGB_CHANNELS;
    for (int64_t row = 0; row < upright.size.height; row++) {
        const int64_t first = (upright.top + row) * loaded->decoded.decoded.size.width;
        assert_memory_equal(made.pixels + row * row_bytes,
                            loaded->pixels + (first + upright.left) * DPT_RGB_CHANNELS, row_bytes);
    }
}

static void a_box_is_in_stored_pixels_and_comes_out_upright(void **state) {
    (void)state;
    static photo loaded;
    const dpt_box box = {.left = 37, .top = 19, .right = 101, .bottom = 50};
    for (int orientation = 1; orientation <= ORIENTATIONS; orientation++) {
        load_photo(photos[0], orientation, &loaded);
        const dpt_region a = upright_pixel(orientation, box.top, box.left);
        const dpt_region b = upright_pixel(orientation, box.bottom - 1, box.right - 1);
        const dpt_size size = {llabs(a.top - b.top) + 1, llabs(a.left - b.left) + 1};
        assert_shows(&loaded, box,
                     (dpt_region){dpt_min(a.top, b.top), dpt_min(a.left, b.left), size});
    }
}

static void a_box_is_clipped_and_scaled_to_the_image(void **state) {
    (void)state;
    static photo loaded;
    load_photo(photos[0], 1, &loaded);
    assert_shows(&loaded, (dpt_box){.left = -5, .top = 80, .right = 7, .bottom = INT32_MAX},
                 (dpt_region){80, 0, {HEIGHT - 80, 7}});
    assert_shows(&loaded, (dpt_box){20, 30, 61, 90, 2 * WIDTH, 3 * HEIGHT},
                 (dpt_region){10, 10, {20, 21}});
}

static void a_box_is_resized_without_its_surroundings(void **state) {
    (void)state;
    static photo loaded;
    static result cut;
    static result expected;
    static result actual;
    load_photo(photos[0], 6, &loaded);
    loaded.encoded.box = (dpt_box){.left = 37, .top = 19, .right = 77, .bottom = 50};
    render(&loaded.encoded, &(dpt_transforms){0}, 0, &cut);
    const dpt_picture alone = {.decoded = {cut.pixels, cut.size, DPT_RGB_CHANNELS}};
    const dpt_transform resizes[] = {
        {DPT_TRANSFORM_RESIZE, {64, 64}, .method = DPT_MOVE_BILINEAR},
        {DPT_TRANSFORM_RESIZE, {16, 16}, .method = DPT_MOVE_ANTIALIAS},
    };
    for (int index = 0; index < DPT_COUNT_OF(resizes); index++) {
        const dpt_transforms resize = {1, {resizes[index]}};
        render(&alone, &resize, 0, &expected);
        render(&loaded.encoded, &resize, 0, &actual);
        assert_memory_equal(actual.pixels, expected.pixels, expected.bytes);
    }
}

static void assert_bad(dpt_status status, const char *message) {
    assert_int_equal(status, DPT_BAD_FILE);
    assert_string_equal(dpt_error_message(), message);
}

static void a_box_that_misses_the_image_is_the_files_fault(void **state) {
    (void)state;
    static photo loaded;
    load_photo(photos[0], 1, &loaded);
    loaded.encoded.box = (dpt_box){.left = 117, .top = 0, .right = 200, .bottom = 50};
    dpt_render_scratch scratch = {0};
    dpt_size size;
    assert_bad(dpt_picture_check(&loaded.encoded, &scratch, &size),
               "the box with x from 117 to 200 and y from 0 to 50 holds no pixel of the "
               "image, which is 117 wide and 91 high");
    dpt_render_scratch_release(&scratch);
}

static void a_halved_file_fails_even_for_a_crop_of_its_top(void **state) {
    (void)state;
    static photo loaded;
    load_photo(photos[0], 1, &loaded);
    loaded.encoded.encoded_bytes /= 2;
    loaded.encoded.box = (dpt_box){.right = 1, .bottom = 1};
    uint8_t pixel[DPT_RGB_CHANNELS];
    const dpt_rendering rendering = {&(dpt_transforms){0}, NULL, {1, 1}, DPT_RGB_CHANNELS, pixel};
    dpt_render_scratch scratch = {0};
    assert_bad(dpt_render(&loaded.encoded, &rendering, &scratch), "the JPEG file is truncated");
    dpt_render_scratch_release(&scratch);
}

/* The grays are Pillow's. */
static void two_pixels_change_their_channels(void **state) {
    (void)state;
    static const uint8_t stored[] = {200, 100, 0, 9, 50, 250, 30, 70};
    static const struct {
        int from, to;
        bool is_asked; /* or else the picture only differs from the others of its dataset */
        uint8_t expected[2 * DPT_RGB_CHANNELS];
    } cases[] = {
        {3, 1, true, {118, 61}},
        {3, 1, false, {118, 61}},
        {4, 1, true, {118, 165}},
        {2, 1, true, {200, 0}},
        {1, 3, true, {200, 200, 200, 100, 100, 100}},
        {1, 3, false, {200, 200, 200, 100, 100, 100}},
        {2, 3, true, {200, 200, 200, 0, 0, 0}},
        {4, 3, true, {200, 100, 0, 50, 250, 30}},
    };
    dpt_render_scratch scratch = {0};
    for (int index = 0; index < DPT_COUNT_OF(cases); index++) {
        const int channels = cases[index].to;
        const dpt_transforms transforms = {cases[index].is_asked,
                                           {{DPT_TRANSFORM_CHANNELS, .channels = channels}}};
        const dpt_picture picture = {.decoded = {stored, {1, 2}, cases[index].from}};
        uint8_t pixels[2 * DPT_RGB_CHANNELS] = {0};
        const dpt_rendering rendering = {&transforms, NULL, {1, 2}, channels, pixels};
        assert_int_equal(dpt_render(&picture, &rendering, &scratch), DPT_OK);
        assert_memory_equal(pixels, cases[index].expected, sizeof pixels);
    }
    dpt_render_scratch_release(&scratch);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_crop_decodes_a_part_and_gives_the_same_pixels),
        cmocka_unit_test(resizes_and_warps_of_a_part_differ_only_in_rounding),
        cmocka_unit_test(strong_antialiasing_decodes_at_a_smaller_scale),
        cmocka_unit_test(a_box_is_in_stored_pixels_and_comes_out_upright),
        cmocka_unit_test(a_box_is_clipped_and_scaled_to_the_image),
        cmocka_unit_test(a_box_is_resized_without_its_surroundings),
        cmocka_unit_test(a_box_that_misses_the_image_is_the_files_fault),
        cmocka_unit_test(a_halved_file_fails_even_for_a_crop_of_its_top),
        cmocka_unit_test(two_pixels_change_their_channels),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
