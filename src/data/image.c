#include "data/image.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "data/decoders.h"

enum { SIGNATURE_BYTES = 18 };

typedef struct image_format {
    const char *name;
    const char *signature; /* `?` stands for any byte, and a space for any white space */
    size_t signature_bytes;
    dpt_decoder *decode; /* NULL for a format that is only named, when it is refused */
} image_format;

#define SIGNATURE(text) text, sizeof(text) - 1

static const image_format formats[] = {
    {"JPEG", SIGNATURE("\xFF\xD8\xFF"), dpt_jpeg_read_header},
    {"PNG", SIGNATURE("\x89PNG"), dpt_png_decode},
    {"GIF", SIGNATURE("GIF8?a"), dpt_gif_decode},
    {"WebP", SIGNATURE("RIFF????WEBP"), dpt_webp_decode},
    {"BMP", SIGNATURE("BM?????????????\0\0\0"), dpt_bmp_decode},
    {"TIFF", SIGNATURE("II*\0"), dpt_tiff_decode},
    {"TIFF", SIGNATURE("MM\0*"), dpt_tiff_decode},
    {"BigTIFF", SIGNATURE("II+\0"), dpt_tiff_decode},
    {"BigTIFF", SIGNATURE("MM\0+"), dpt_tiff_decode},
    {"PGM", SIGNATURE("P5 "), dpt_pnm_decode},
    {"PPM", SIGNATURE("P6 "), dpt_pnm_decode},
    {"PBM", SIGNATURE("P4\n"), NULL},
    {"plain-text PBM", SIGNATURE("P1\n"), NULL},
    {"plain-text PGM", SIGNATURE("P2\n"), NULL},
    {"plain-text PPM", SIGNATURE("P3\n"), NULL},
    {"JPEG 2000", SIGNATURE("\0\0\0\x0CjP"), NULL},
    {"JPEG XL", SIGNATURE("\0\0\0\x0CJXL"), NULL},
    {"AVIF", SIGNATURE("????ftypavif"), NULL},
    {"HEIC", SIGNATURE("????ftypheic"), NULL},
};

static bool has_signature(const image_format *format, const uint8_t *file, size_t bytes) {
    if (bytes < format->signature_bytes) {
        return false;
    }
    for (size_t index = 0; index < format->signature_bytes; index++) {
        const uint8_t expected = (uint8_t)format->signature[index];
        const bool matches = expected == ' ' ? isspace(file[index]) : expected == file[index];
        if (expected != '?' && !matches) {
            return false;
        }
    }
    return true;
}

static const image_format *find_format(const uint8_t *file, size_t bytes) {
    for (int index = 0; index < DPT_COUNT_OF(formats); index++) {
        if (has_signature(&formats[index], file, bytes)) {
            return &formats[index];
        }
    }
    return NULL;
}

/* Failed downloads are the usual cause of a file that is no image. */
static const char *guess_content(const uint8_t *file, size_t bytes) {
    if (bytes == 0) {
        return "is empty";
    }
    int first_visible = 0;
    for (size_t index = 0; index < bytes; index++) {
        if (iscntrl(file[index]) && !isspace(file[index])) {
            return "holds binary data of another kind";
        }
        if (!first_visible && isgraph(file[index])) {
            first_visible = file[index];
        }
    }
    return first_visible == '<' ? "seems to be an HTML or XML page" : "seems to be text";
}

dpt_status dpt_image_open(const uint8_t *file, size_t bytes, dpt_image_scratch *scratch,
                          dpt_open_image *image) {
    const image_format *format = find_format(file, bytes);
    if (!format) {
        return DPT_FAIL(DPT_BAD_FILE, "not an image: the file %s", guess_content(file, bytes));
    }
    if (!format->decode) {
        return DPT_FAIL(DPT_BAD_FILE, "%s images are not supported; convert it to JPEG or PNG",
                        format->name);
    }
    dpt_decoding decoding = {file, bytes, .pixels = &scratch->decoded};
    const dpt_status status = format->decode(&decoding);
    if (status != DPT_OK) {
        return status == DPT_INVALID ? DPT_BAD_FILE : status; /* such as a size beyond the limit */
    }
    const uint8_t *pixels = format->decode == dpt_jpeg_read_header ? NULL : scratch->decoded.data;
    *image = (dpt_open_image){
        {pixels, decoding.size, DPT_RGB_CHANNELS}, decoding.orientation, file, bytes};
    return DPT_OK;
}

dpt_size dpt_image_upright_size(const dpt_open_image *image) {
    const dpt_size stored = image->stored.size;
    return image->orientation.transpose ? (dpt_size){stored.width, stored.height} : stored;
}

dpt_status dpt_image_decode_part(const dpt_open_image *image, dpt_region wanted, int reduction,
                                 dpt_image_scratch *scratch, dpt_image_part *part) {
    *part = (dpt_image_part){image->stored, .reduction = 1};
    if (!image->stored.pixels) {
        dpt_decoding decoding = {image->file, image->file_bytes, .pixels = &scratch->decoded};
        dpt_region region = dpt_region_stored(wanted, image->stored.size, image->orientation);
        DPT_TRY(dpt_jpeg_decode(&decoding, &region, reduction));
        region = dpt_region_upright(region, image->stored.size, image->orientation);
        const dpt_image decoded = {scratch->decoded.data, decoding.size, DPT_RGB_CHANNELS};
        *part = (dpt_image_part){decoded, region.top, region.left, reduction};
    }
    return dpt_orientation_apply(image->orientation, &scratch->upright, &part->image);
}

dpt_status dpt_image_decode_whole(const dpt_open_image *image, dpt_image_scratch *scratch,
                                  dpt_image *upright) {
    const dpt_region whole = {.size = dpt_image_upright_size(image)};
    dpt_image_part part;
    DPT_TRY(dpt_image_decode_part(image, whole, 1, scratch, &part));
    *upright = part.image;
    return DPT_OK;
}

static dpt_status fail_with_errno(void) {
    char text[DPT_MESSAGE_BYTES];
    return DPT_FAIL(DPT_BAD_FILE, "%s", strerror_r(errno, text, sizeof text));
}

static dpt_status read_open_file(int file, size_t at_most, dpt_buffer *buffer, size_t *bytes) {
    struct stat about;
    if (fstat(file, &about) != 0) {
        return fail_with_errno();
    }
    if (!S_ISREG(about.st_mode)) {
        return DPT_FAIL(DPT_BAD_FILE, "is %s",
                        S_ISDIR(about.st_mode) ? "a folder, not a file" : "not a regular file");
    }
    const size_t wanted = (size_t)about.st_size < at_most ? (size_t)about.st_size : at_most;
    if (wanted > DPT_MAX_IMAGE_FILE_BYTES) {
        return DPT_FAIL(DPT_BAD_FILE, "the file is too large: the limit for an image is %d bytes",
                        DPT_MAX_IMAGE_FILE_BYTES);
    }
    DPT_TRY(dpt_buffer_reserve(buffer, wanted));
    for (*bytes = 0; *bytes < wanted;) {
        const ssize_t got =
            TEMP_FAILURE_RETRY(read(file, (char *)buffer->data + *bytes, wanted - *bytes));
        if (got <= 0) {
            return got == 0 ? DPT_OK : fail_with_errno();
        }
        *bytes += got;
    }
    return DPT_OK;
}

static dpt_status read_file(const char *path, size_t at_most, dpt_buffer *buffer, size_t *bytes) {
    /* Without O_NONBLOCK, opening a named pipe would wait for a writer. */
    const int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (file < 0) {
        return fail_with_errno();
    }
    const dpt_status status = read_open_file(file, at_most, buffer, bytes);
    close(file);
    return status;
}

static dpt_status name_path(const char *path, dpt_status status) {
    return status == DPT_OK ? DPT_OK : DPT_FAIL(status, "%s: %s", path, dpt_error_message());
}

dpt_status dpt_image_read(const char *path, dpt_image_scratch *scratch, dpt_image *image) {
    size_t bytes = 0;
    DPT_TRY(dpt_image_read_file(path, &scratch->file, &bytes));
    dpt_open_image opened;
    DPT_TRY(name_path(path, dpt_image_open(scratch->file.data, bytes, scratch, &opened)));
    return name_path(path, dpt_image_decode_whole(&opened, scratch, image));
}

dpt_status dpt_image_read_file(const char *path, dpt_buffer *buffer, size_t *bytes) {
    return name_path(path, read_file(path, SIZE_MAX, buffer, bytes));
}

bool dpt_image_has_extension(const char *name) {
    static const char *const extensions[] = {
        "jpg", "jpeg", "jpe", "jfif", "png", "gif",  "webp", "bmp",
        "tif", "tiff", "ppm", "pgm",  "pnm", "avif", "heic",
    };
    const char *dot = strrchr(name, '.');
    for (int index = 0; dot && index < DPT_COUNT_OF(extensions); index++) {
        if (strcasecmp(dot + 1, extensions[index]) == 0) {
            return true;
        }
    }
    return false;
}

dpt_status dpt_image_detect(const char *path, bool *is_image) {
    *is_image = dpt_image_has_extension(path);
    if (*is_image) {
        return DPT_OK;
    }
    dpt_buffer start = {0};
    size_t bytes = 0;
    const dpt_status status = read_file(path, SIGNATURE_BYTES, &start, &bytes);
    *is_image = status == DPT_OK && find_format(start.data, bytes);
    dpt_buffer_release(&start);
    return name_path(path, status);
}

dpt_status dpt_image_check_size(dpt_size size) {
    DPT_REQUIRE(size.height > 0 && size.width > 0,
                "an image of %" PRId64 " x %" PRId64 " has no pixels", size.height, size.width);
    DPT_REQUIRE(size.height <= DPT_MAX_IMAGE_PIXELS / size.width,
                "an image of %" PRId64 " x %" PRId64 " is too large: the limit is %d pixels",
                size.height, size.width, DPT_MAX_IMAGE_PIXELS);
    return DPT_OK;
}

void dpt_image_scratch_release(dpt_image_scratch *scratch) {
    dpt_buffer_release(&scratch->file);
    dpt_buffer_release(&scratch->decoded);
    dpt_buffer_release(&scratch->upright);
}
