#include "data/dataset.h"

#include <string.h>

enum { PROBED_SAMPLES = 8 };

static dpt_status probe_size(const dpt_dataset *dataset, dpt_dataset_scratch *scratch,
                             dpt_size *size) {
    const dpt_source *source = dataset->source;
    const int64_t stride = dpt_ceil_div(source->count, PROBED_SAMPLES);
    for (int64_t index = 0; index < source->count; index += stride) {
        dpt_picture picture = {0};
        const dpt_sample sample = {.picture = &picture, .scratch = &scratch->source};
        DPT_TRY(source->table->read(source, index, &sample));
        dpt_size found;
        DPT_TRY(dpt_source_blame(
            source, index,
            dpt_render_size(&picture, &dataset->transforms, &scratch->render, &found)));
        if (index == 0) {
            *size = found;
        }
        DPT_TRY(dpt_source_blame(source, index, dpt_render_check_size(found, *size)));
    }
    return DPT_OK;
}

static dpt_status plan_picture(const dpt_transforms *transforms, dpt_delivery *delivery) {
    dpt_shape *shape = &delivery->layout.fields[0].shape;
    const dpt_image stored = dpt_image_of_shape(NULL, shape);
    DPT_TRY(dpt_transforms_pixel_map(transforms, stored.channels, &delivery->pixel_map));
    dpt_size size;
    DPT_TRY(stored.size.height > 0 ? dpt_transforms_size(transforms, stored.size, &size)
                                   : dpt_transforms_fixed_size(transforms, &size));
    delivery->map_channels = dpt_transforms_channels(transforms, stored.channels);
    *shape = (dpt_shape){3, {size.height, size.width, delivery->map_channels}};
    return DPT_OK;
}

static dpt_status plan_numbers(const dpt_transforms *transforms, dpt_delivery *delivery) {
    const dpt_shape *shape = &delivery->layout.fields[0].shape;
    for (int index = 0; index < transforms->count; index++) {
        const dpt_transform_type type = transforms->items[index].type;
        DPT_REQUIRE(type == DPT_TRANSFORM_SCALE || type == DPT_TRANSFORM_NORMALIZE,
                    "%s needs images of unsigned bytes, height x width x channels, but the inputs "
                    "are numbers of shape %s, which only scale and normalize can change",
                    dpt_transform_names[type], DPT_SHAPE_TEXT(shape));
    }
    const int64_t last = shape->rank > 0 ? shape->dims[shape->rank - 1] : 1;
    delivery->map_channels = last <= DPT_MAX_PIXEL_CHANNELS ? (int)last : 1;
    return dpt_transforms_pixel_map(transforms, delivery->map_channels, &delivery->pixel_map);
}

dpt_status dpt_dataset_known_delivery(const dpt_dataset *dataset, dpt_delivery *delivery) {
    delivery->layout = dataset->source->layout;
    return dpt_layout_has_picture(&delivery->layout) ? plan_picture(&dataset->transforms, delivery)
                                                     : plan_numbers(&dataset->transforms, delivery);
}

dpt_status dpt_dataset_delivery(const dpt_dataset *dataset, dpt_delivery *delivery) {
    DPT_TRY(dpt_dataset_known_delivery(dataset, delivery));
    dpt_shape *shape = &delivery->layout.fields[0].shape;
    if (dpt_shape_count(shape) > 0) {
        return DPT_OK;
    }
    dpt_dataset_scratch scratch = {0};
    dpt_size size = {0};
    const dpt_status status = probe_size(dataset, &scratch, &size);
    dpt_dataset_scratch_release(&scratch);
    shape->dims[0] = size.height;
    shape->dims[1] = size.width;
    return status;
}

static void map_numbers(const dpt_delivery *delivery, float *values) {
    const dpt_pixel_map *map = &delivery->pixel_map;
    const int64_t count = dpt_shape_count(&delivery->layout.fields[0].shape);
    for (int64_t first = 0; first < count; first += delivery->map_channels) {
        for (int channel = 0; channel < delivery->map_channels; channel++) {
            values[first + channel] =
                values[first + channel] * map->scale[channel] + map->shift[channel];
        }
    }
}

dpt_status dpt_dataset_read(const dpt_dataset *dataset, const dpt_sample_request *request,
                            dpt_dataset_scratch *scratch) {
    const dpt_source *source = dataset->source;
    dpt_picture picture = {0};
    dpt_sample sample = {.scratch = &scratch->source, .key = request->key};
    memcpy(sample.values, request->values, sizeof sample.values);
    if (dpt_layout_has_picture(&source->layout)) {
        sample.picture = &picture;
        sample.values[0] = NULL;
    }
    DPT_TRY(source->table->read(source, request->index, &sample));
    if (!sample.picture) {
        if (dataset->transforms.count > 0) {
            map_numbers(request->delivery, request->values[0]);
        }
        return DPT_OK;
    }
    const dpt_image result = dpt_image_of_shape(NULL, &request->delivery->layout.fields[0].shape);
    dpt_random_stream draws = {.key = request->key};
    const dpt_rendering rendering = {.transforms = &dataset->transforms,
                                     .draws = dataset->augment ? &draws : NULL,
                                     .size = result.size,
                                     .channels = result.channels,
                                     .pixels = request->values[0]};
    return dpt_source_blame(source, request->index,
                            dpt_render(&picture, &rendering, &scratch->render));
}

void dpt_dataset_scratch_release(dpt_dataset_scratch *scratch) {
    dpt_buffer_release(&scratch->source);
    dpt_render_scratch_release(&scratch->render);
}
