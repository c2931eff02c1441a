/* The host's tensors, and their passage to and from Lua. */
#include <stdlib.h>
#include <string.h>

#include "api/host.h"
#include "api/library.h"
#include "backend/devices.h"

struct dptlua_tensor {
    int64_t owners;
    dpt_tensor value;
};

static const dpt_dtype inner_dtypes[] = {
    [DPTLUA_F32] = DPT_F32, [DPTLUA_BF16] = DPT_BF16, [DPTLUA_I32] = DPT_I32, [DPTLUA_U8] = DPT_U8};
static const dptlua_dtype outer_dtypes[] = {
    [DPT_F32] = DPTLUA_F32, [DPT_BF16] = DPTLUA_BF16, [DPT_I32] = DPTLUA_I32, [DPT_U8] = DPTLUA_U8};

static dpt_status adopt(dpt_tensor *value, dptlua_tensor **tensor) {
    *tensor = malloc(sizeof **tensor);
    if (!*tensor) {
        return DPT_FAIL_NO_MEMORY();
    }
    **tensor = (dptlua_tensor){1, dpt_tensor_take(value)};
    return DPT_OK;
}

static dpt_status wrap(const dptlua_buffer *buffer, dptlua_tensor **tensor) {
    DPT_REQUIRE(buffer, "the buffer is NULL");
    DPT_REQUIRE((unsigned)buffer->dtype < DPT_COUNT_OF(inner_dtypes), "%d is no dptlua_dtype",
                (int)buffer->dtype);
    DPT_REQUIRE(buffer->rank >= 0 && buffer->rank <= DPT_MAX_RANK,
                "the rank must be from 0 to %d, not %d", DPT_MAX_RANK, buffer->rank);
    DPT_REQUIRE(buffer->shape || buffer->rank == 0, "the shape is NULL");
    dpt_shape shape = {.rank = buffer->rank};
    for (int dim = 0; dim < shape.rank; dim++) {
        shape.dims[dim] = buffer->shape[dim];
    }
    DPT_TRY(dpt_shape_check(&shape));
    const dpt_dtype dtype = inner_dtypes[buffer->dtype];
    DPT_REQUIRE(buffer->data || dpt_shape_count(&shape) == 0, "the data is NULL");
    DPT_REQUIRE((uintptr_t)buffer->data % dpt_dtype_size(dtype) == 0,
                "the data is not aligned for %s", dpt_dtype_names[dtype]);
    /* Inside, a tensor with no elements has an address too. */
    static float nothing;
    DPT_SCOPED value = {0};
    DPT_TRY(dpt_tensor_create_over(&value, dpt_device_cpu(), dtype, &shape,
                                   buffer->data ? buffer->data : &nothing));
    return adopt(&value, tensor);
}

dptlua_status dptlua_tensor_wrap(const dptlua_buffer *buffer, void (*on_release)(void *),
                                 void *context, dptlua_tensor **tensor) {
    DPT_HOST_REQUIRE(tensor, "the place for the tensor is NULL");
    *tensor = NULL;
    DPT_HOST_REQUIRE(wrap(buffer, tensor) == DPT_OK, dpt_error_message());
    (*tensor)->value.storage->lender = (dpt_lender){on_release, context};
    return DPTLUA_OK;
}

dptlua_buffer dptlua_tensor_buffer(const dptlua_tensor *tensor) {
    if (!tensor) {
        return (dptlua_buffer){0};
    }
    const dpt_tensor *value = &tensor->value;
    return (dptlua_buffer){dpt_tensor_device(value)->is_host ? dpt_tensor_data(value) : NULL,
                           outer_dtypes[value->dtype], value->shape.rank, value->shape.dims};
}

dptlua_tensor *dptlua_tensor_retain(dptlua_tensor *tensor) {
    if (tensor) {
        tensor->owners++;
    }
    return tensor;
}

void dptlua_tensor_release(dptlua_tensor *tensor) {
    if (tensor && --tensor->owners == 0) {
        dpt_tensor_release(&tensor->value);
        free(tensor);
    }
}

void dpt_host_release_tensors(dptlua_tensor **tensors, int count) {
    for (int index = 0; index < count; index++) {
        dptlua_tensor_release(tensors[index]);
        tensors[index] = NULL;
    }
}

void dpt_host_push_tensor(lua_State *L, const dptlua_tensor *tensor) {
    luaL_checkstack(L, LUA_MINSTACK, "too many tensors");
    dpt_library_require(L); /* which defines the type */
    dpt_tensor *pushed = dpt_lua_push_tensor(L);
    *pushed = dpt_tensor_detach(&tensor->value);
}

static dpt_status from_number(float number, dptlua_tensor **tensor) {
    DPT_SCOPED value = {0};
    DPT_TRY(dpt_tensor_create(&value, dpt_device_cpu(), DPT_F32, &(dpt_shape){0}));
    memcpy(dpt_tensor_elements(&value), &number, sizeof number);
    return adopt(&value, tensor);
}

static dpt_status from_tensor(const dpt_tensor *given, dptlua_tensor **tensor) {
    DPT_REQUIRE(dpt_tensor_device(given) != dpt_device_placeholder(),
                "it has a shape and no data, since the model is only being built");
    DPT_SCOPED value = dpt_tensor_detach(given);
    if (dpt_tensor_device(&value)->is_host) {
        return adopt(&value, tensor);
    }
    DPT_SCOPED copy = {0};
    DPT_TRY(dpt_tensor_create(&copy, dpt_device_cpu(), value.dtype, &value.shape));
    DPT_TRY(dpt_tensor_copy(&copy, &value));
    return adopt(&copy, tensor);
}

dptlua_tensor *dpt_host_read_tensor(lua_State *L, int index, const char *kind, int position,
                                    const char *function) {
    luaL_checkstack(L, LUA_MINSTACK, "too many tensors");
    const dpt_tensor *given = dpt_lua_test_tensor(L, index);
    const bool is_number = lua_type(L, index) == LUA_TNUMBER;
    if (!is_number && !(given && dpt_tensor_exists(given))) {
        dpt_lua_raise(L, "%s %d of %s must be a tensor or a number, not %s", kind, position,
                      function, dpt_lua_describe(L, index));
    }
    dptlua_tensor *tensor = NULL;
    if ((is_number ? from_number((float)lua_tonumber(L, index), &tensor)
                   : from_tensor(given, &tensor)) != DPT_OK) {
        dpt_lua_raise(L, "%s %d of %s: %s", kind, position, function, dpt_error_message());
    }
    return tensor;
}
