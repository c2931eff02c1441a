/* dpt.image */
#include <string.h>

#include "lua/data.h"

static dpt_status read_tensor(const char *path, dpt_device *device, dpt_image_scratch *scratch,
                              dpt_tensor *tensor) {
    dpt_image image;
    DPT_TRY(dpt_image_read(path, scratch, &image));
    const dpt_shape shape = {3, {image.size.height, image.size.width, image.channels}};
    DPT_TRY(dpt_tensor_create(tensor, device, DPT_U8, &shape));
    return dpt_tensor_write(tensor, image.pixels);
}

static int image_read(lua_State *L) {
    const char *path = dpt_lua_string(L, 1, "image.read: the path");
    dpt_device *device = dpt_lua_default_device();
    dpt_tensor *tensor = dpt_lua_push_tensor(L);
    dpt_image_scratch scratch = {0};
    const dpt_status status = read_tensor(path, device, &scratch, tensor);
    dpt_image_scratch_release(&scratch);
    dpt_lua_check(L, status);
    return 1;
}

static dpt_status write_tensor(const char *path, const dpt_tensor *tensor) {
    DPT_SCOPED host = {0};
    DPT_TRY(dpt_lua_bring_to_host(tensor, &host));
    const dpt_image image = dpt_image_of_shape(dpt_tensor_data(&host), &host.shape);
    return dpt_image_write_png(path, &image);
}

static int image_write(lua_State *L) {
    const char *path = dpt_lua_string(L, 1, "image.write: the path");
    const char *extension = strrchr(path, '.');
    if (!extension || strcasecmp(extension, ".png") != 0) {
        dpt_lua_raise(L, "image.write: it writes PNG files, but %s does not end in .png", path);
    }
    const dpt_tensor *tensor = dpt_lua_tensor(L, 2, "image.write: the image");
    const int64_t *sizes = tensor->shape.dims;
    if (tensor->dtype != DPT_U8 || tensor->shape.rank != 3 ||
        (sizes[2] != 1 && sizes[2] != DPT_RGB_CHANNELS)) {
        dpt_lua_raise(L,
                      "image.write: the image must be u8 of height x width x 1 or 3, not %s of %s",
                      dpt_dtype_names[tensor->dtype], DPT_SHAPE_TEXT(&tensor->shape));
    }
    dpt_lua_check(L, write_tensor(path, tensor));
    return 0;
}

void dpt_lua_open_image(lua_State *L) {
    lua_pushcfunction(L, image_write);
    lua_setfield(L, -2, "image_write");
    lua_pushcfunction(L, image_read);
    lua_setfield(L, -2, "image_read");
}
