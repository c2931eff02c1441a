/* Synthetic data, for timing. Each image is a window into one block of noise, so that making it
 * costs nothing. The samples are the same under every seed, as those of real data are. */
#include <stdlib.h>

#include "core/random.h"
#include "data/sources.h"

enum { SAMPLES = 1281167, WINDOW_STARTS = 1 << 20 };
enum { DRAW_NOISE, DRAW_SAMPLE };

typedef struct synthetic_source {
    dpt_source base;
    dpt_random_block *noise;
    int32_t classes;
} synthetic_source;

static dpt_status read_sample(const dpt_source *base, int64_t index, const dpt_sample *sample) {
    const synthetic_source *source = (const synthetic_source *)base;
    const uint8_t *noise = (const uint8_t *)source->noise;
    dpt_random_stream draws = {.key = dpt_random_key(0, DPT_RANDOM_SYNTHETIC, DRAW_SAMPLE, index)};
    const uint8_t *window = noise + dpt_random_next(&draws) % WINDOW_STARTS;
    if (sample->picture) {
        sample->picture->decoded = dpt_image_of_shape(window, &base->layout.fields[0].shape);
    }
    dpt_sample_set_label(sample, (int32_t)(dpt_random_next(&draws) % source->classes));
    return DPT_OK;
}

static void destroy(dpt_source *base) {
    free(((synthetic_source *)base)->noise);
}

static const dpt_source_table table = {.read = read_sample, .destroy = destroy};

static dpt_status fill(synthetic_source *source, dpt_size size) {
    source->base.count = SAMPLES;
    source->base.layout = dpt_layout_of_pictures(size, DPT_RGB_CHANNELS);

    const size_t bytes = dpt_image_bytes(size, DPT_RGB_CHANNELS) + WINDOW_STARTS;
    const size_t blocks = bytes / sizeof *source->noise + 1;
    source->noise = malloc(blocks * sizeof *source->noise);
    if (!source->noise) {
        return DPT_FAIL_NO_MEMORY();
    }
    const uint64_t key = dpt_random_key(0, DPT_RANDOM_SYNTHETIC, DRAW_NOISE, 0);
    for (size_t block = 0; block < blocks; block++) {
        source->noise[block] = dpt_random_philox(key, block, 0);
    }
    return DPT_OK;
}

dpt_status dpt_source_create_synthetic(int64_t side, int32_t classes, dpt_source **source) {
    const dpt_size size = {side, side};
    DPT_TRY(dpt_image_check_size(size));
    DPT_TRY(dpt_source_allocate(&table, sizeof(synthetic_source), source));
    ((synthetic_source *)*source)->classes = classes;
    return fill((synthetic_source *)*source, size);
}
