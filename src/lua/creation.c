/* Tensor constructors. */
#include <stdio.h>

#include "backend/devices.h"
#include "core/context.h"
#include "lua/binding.h"
#include "ops/tape.h"

typedef struct creation {
    const char *name;
    dpt_dtype dtype;
    dpt_device *device;
    bool requires_grad;
} creation;

static creation read_options(lua_State *L, int index, const char *name) {
    static const char *const names[] = {"dtype", "device", "requires_grad", NULL};
    lua_settop(L, index);
    dpt_lua_check_options(L, index, name, names);
    creation options = {name, DPT_F32, dpt_lua_default_device(), false};
    if (lua_isnil(L, index)) {
        return options;
    }
    if (lua_getfield(L, index, "dtype") != LUA_TNIL) {
        options.dtype = dpt_lua_dtype(L, -1, "dtype");
    }
    lua_getfield(L, index, "device");
    options.device = dpt_lua_device(L, -1, "device");
    if (lua_getfield(L, index, "requires_grad") != LUA_TNIL) {
        options.requires_grad = dpt_lua_boolean(L, -1, "requires_grad");
    }
    return options;
}

static dpt_shape read_shape(lua_State *L, const char *name) {
    char what[32];
    snprintf(what, sizeof what, "%s: the shape", name);
    return dpt_lua_integers(L, 1, what);
}

static dpt_tensor *push_new(lua_State *L, const creation *options, const dpt_shape *shape) {
    dpt_tensor *tensor = dpt_lua_push_tensor(L);
    dpt_lua_check_as(L, options->name,
                     dpt_tensor_create(tensor, options->device, options->dtype, shape));
    if (options->requires_grad) {
        dpt_lua_check_as(L, options->name, dpt_tape_make_leaf(tensor));
    }
    return tensor;
}

static int push_filled(lua_State *L, const char *name, int options_index, double value) {
    const dpt_shape shape = read_shape(L, name);
    const creation options = read_options(L, options_index, name);
    if (options_index > 2) {
        value = dpt_lua_element(L, 2, "full: the value", options.dtype);
    }
    dpt_lua_check_as(L, options.name,
                     options.device->kernels->fill(push_new(L, &options, &shape), value));
    return 1;
}

static int zeros(lua_State *L) {
    return push_filled(L, "zeros", 2, 0);
}

static int ones(lua_State *L) {
    return push_filled(L, "ones", 2, 1);
}

static int full(lua_State *L) {
    return push_filled(L, "full", 3, 0);
}

static int push_random(lua_State *L, const char *name, dpt_distribution distribution,
                       bool is_noise) {
    const dpt_shape shape = read_shape(L, name);
    const creation options = read_options(L, 2, name);
    if (options.dtype != DPT_F32) {
        dpt_lua_raise(L, "%s: dtype must be f32; scale the result and convert it with :to", name);
    }
    const dpt_tensor *tensor = push_new(L, &options, &shape);
    distribution.key = is_noise ? dpt_context_noise_key() : dpt_context_tensor_key();
    const dpt_share *share = dpt_context_share();
    if (is_noise && share && shape.rank > 0 && shape.dims[0] == share->count) {
        distribution.offset = dpt_context_noise_offset(dpt_shape_count(&shape));
    }
    dpt_lua_check_as(L, options.name, options.device->kernels->random(&distribution, tensor));
    return 1;
}

static int uniform(lua_State *L) {
    return push_random(L, "rand", (dpt_distribution){.kind = DPT_UNIFORM, .scale = 1}, true);
}

static int normal(lua_State *L) {
    return push_random(L, "randn", (dpt_distribution){.kind = DPT_NORMAL, .scale = 1}, true);
}

/* draw(shape, distribution, scale, shift), for initial weights. */
static int draw(lua_State *L) {
    static const char *const kinds[] = {"uniform", "normal", "truncated_normal", NULL};
    const dpt_distribution distribution = {.kind = dpt_lua_choice(L, 2, "the distribution", kinds),
                                           .scale = (float)dpt_lua_number(L, 3, "scale"),
                                           .shift = (float)dpt_lua_number(L, 4, "shift")};
    lua_settop(L, 1);
    return push_random(L, "weights", distribution, false);
}

/* Follows the first entries down. */
static dpt_shape measure_nested(lua_State *L) {
    dpt_shape shape = {0};
    lua_pushvalue(L, 1);
    while (lua_istable(L, -1)) {
        if (shape.rank == DPT_MAX_RANK) {
            dpt_lua_raise(L, "tensor: the lists are nested more than %d deep", DPT_MAX_RANK);
        }
        shape.dims[shape.rank++] = (int64_t)lua_rawlen(L, -1);
        lua_rawgeti(L, -1, 1);
        lua_remove(L, -2);
    }
    lua_pop(L, 1);
    return shape;
}

static void check_list(lua_State *L, int64_t length, int depth) {
    if (!lua_istable(L, -1)) {
        dpt_lua_raise(L, "tensor: at depth %d there should be a list, not %s", depth,
                      dpt_lua_describe(L, -1));
    }
    lua_Integer keys = 0;
    for (lua_pushnil(L); lua_next(L, -2); lua_pop(L, 1)) {
        if (!lua_isinteger(L, -2)) {
            dpt_lua_raise(L, "tensor: a list has the key %s; options go in a second table",
                          luaL_tolstring(L, -2, NULL));
        }
        keys++;
    }
    if (keys != length) {
        dpt_lua_raise(L, "tensor: the lists at depth %d differ in length: %lld and %lld", depth,
                      (long long)length, (long long)keys);
    }
}

/* Stores the value on top of the stack from `position` on, and returns the next position. */
static int64_t store_nested(lua_State *L, const dpt_tensor *host, int dim, int64_t position) {
    if (dim < host->shape.rank) {
        check_list(L, host->shape.dims[dim], dim + 1);
        luaL_checkstack(L, LUA_MINSTACK, "tensor");
        for (int64_t index = 1; index <= host->shape.dims[dim]; index++) {
            lua_rawgeti(L, -1, index);
            position = store_nested(L, host, dim + 1, position);
            lua_pop(L, 1);
        }
        return position;
    }
    const double value = dpt_lua_element(L, -1, "tensor: an element", host->dtype);
    dpt_element_set(host->storage->data, host->dtype, position, value);
    return position + 1;
}

static int from_values(lua_State *L) {
    const creation options = read_options(L, 2, "tensor");
    const dpt_shape shape = measure_nested(L);
    dpt_tensor *host =
        push_new(L, &(creation){"tensor", options.dtype, dpt_device_cpu(), false}, &shape);
    lua_pushvalue(L, 1);
    store_nested(L, host, 0, 0);
    dpt_lua_check_as(L, options.name, dpt_tensor_copy(push_new(L, &options, &shape), host));
    dpt_tensor_release(host);
    return 1;
}

static int placeholder(lua_State *L) {
    const dpt_shape shape = dpt_lua_integers(L, 1, "the input's shape");
    push_new(L, &(creation){"the input", DPT_F32, dpt_device_placeholder(), false}, &shape);
    return 1;
}

/* A copy with no history, or a new leaf. */
static int copy(lua_State *L) {
    const dpt_tensor source = *dpt_lua_tensor(L, 1, "the tensor");
    const bool is_placeholder = dpt_tensor_device(&source) == dpt_device_placeholder();
    const creation options = {dpt_lua_string(L, 2, "the caller"), source.dtype,
                              dpt_tensor_device(&source), lua_toboolean(L, 3)};
    if (is_placeholder) {
        dpt_lua_raise(L,
                      "%s: the values come from the input, which has no data while the model "
                      "is being built",
                      options.name);
    }
    const dpt_tensor *result = push_new(L, &options, &source.shape);
    dpt_lua_check_as(L, options.name, dpt_tensor_copy(result, dpt_lua_tensor(L, 1, "the tensor")));
    return 1;
}

void dpt_lua_open_creation(lua_State *L) {
    static const luaL_Reg functions[] = {
        {"tensor", from_values}, {"zeros", zeros},  {"ones", ones}, {"full", full},
        {"rand", uniform},       {"randn", normal}, {"draw", draw}, {"placeholder", placeholder},
        {"copy", copy},          {NULL, NULL}};
    luaL_setfuncs(L, functions, 0);
}
