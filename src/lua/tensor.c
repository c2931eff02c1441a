/* The tensor type, and those of its methods that are not ops. */
#include <string.h>

#include "backend/devices.h"
#include "core/machine.h"
#include "lua/binding.h"
#include "ops/tape.h"

#define TENSOR "dptlua.tensor"

/* What Lua spends on a table, and on a number in one. */
enum { TABLE_BYTES = 80, SLOT_BYTES = 16 };

dpt_tensor *dpt_lua_test_tensor(lua_State *L, int index) {
    return luaL_testudata(L, index, TENSOR);
}

dpt_tensor *dpt_lua_push_tensor(lua_State *L) {
    dpt_tensor *tensor = lua_newuserdatauv(L, sizeof *tensor, 0);
    *tensor = (dpt_tensor){0};
    luaL_setmetatable(L, TENSOR);
    return tensor;
}

dpt_status dpt_lua_bring_to_host(const dpt_tensor *tensor, dpt_tensor *host) {
    DPT_TRY(dpt_op_check_usable(tensor));
    return dpt_tensor_device(tensor) == dpt_device_placeholder()
               ? dpt_op_full(host, dpt_device_cpu(), tensor->dtype, &tensor->shape, 0)
               : dpt_op_bring(tensor, dpt_device_cpu(), tensor->dtype, host);
}

void dpt_lua_push_tensor_methods(lua_State *L) {
    luaL_getsubtable(L, LUA_REGISTRYINDEX, TENSOR ".methods");
}

static dpt_tensor *self(lua_State *L) {
    if (!dpt_lua_test_tensor(L, 1)) {
        dpt_lua_raise(L, "a tensor's method needs the tensor first: call it with a colon, t:f()");
    }
    return dpt_lua_tensor(L, 1, "self");
}

static dpt_tensor *readable_self(lua_State *L) {
    dpt_tensor *tensor = self(L);
    dpt_lua_check(L, dpt_op_check_usable(tensor));
    return tensor;
}

static int release(lua_State *L) {
    dpt_tensor *tensor = dpt_lua_test_tensor(L, 1);
    if (tensor) {
        dpt_tensor_release(tensor);
    }
    return 0;
}

static int shape(lua_State *L) {
    dpt_lua_push_shape(L, &self(L)->shape);
    return 1;
}

static int size(lua_State *L) {
    const dpt_tensor *tensor = self(L);
    int dim = 0;
    dpt_lua_check_as(L, "size",
                     dpt_shape_resolve(&tensor->shape, dpt_lua_integer(L, 2, "size: dim"), &dim));
    lua_pushinteger(L, tensor->shape.dims[dim]);
    return 1;
}

static int numel(lua_State *L) {
    lua_pushinteger(L, dpt_tensor_count(self(L)));
    return 1;
}

static int dtype(lua_State *L) {
    lua_pushstring(L, dpt_dtype_names[self(L)->dtype]);
    return 1;
}

static int device(lua_State *L) {
    const dpt_device *own = dpt_tensor_device(self(L));
    /* So that a layer can make its tensors beside a placeholder, as it would beside real input. */
    const bool is_placeholder = own == dpt_device_placeholder();
    lua_pushstring(L, is_placeholder ? dpt_lua_default_device()->name : own->name);
    return 1;
}

typedef struct reader {
    const char *next;
    dpt_dtype dtype;
    dpt_shape shape;
} reader;

static void push_element(lua_State *L, reader *elements) {
    const double value = dpt_element_get(elements->next, elements->dtype, 0);
    elements->next += dpt_dtype_size(elements->dtype);
    if (dpt_dtype_is_float(elements->dtype)) {
        lua_pushnumber(L, value);
    } else {
        lua_pushinteger(L, (lua_Integer)value);
    }
}

static void push_nested(lua_State *L, reader *elements, int dim) {
    if (dim == elements->shape.rank) {
        push_element(L, elements);
        return;
    }
    lua_createtable(L, (int)elements->shape.dims[dim], 0);
    for (int64_t index = 1; index <= elements->shape.dims[dim]; index++) {
        push_nested(L, elements, dim + 1);
        lua_rawseti(L, -2, index);
    }
}

static int item(lua_State *L) {
    const dpt_tensor *tensor = readable_self(L);
    if (dpt_tensor_count(tensor) != 1) {
        dpt_lua_raise(L, "item: the tensor must have one element, but its shape is %s",
                      DPT_SHAPE_TEXT(&tensor->shape));
    }
    union {
        float f32;
        int32_t i32;
        uint16_t bf16;
        char bytes[sizeof(float)];
    } element;
    dpt_lua_check(L, dpt_tensor_read(tensor, &element));
    push_element(L, &(reader){.next = element.bytes, .dtype = tensor->dtype});
    return 1;
}

static int totable(lua_State *L) {
    dpt_tensor *host = dpt_lua_push_tensor(L);
    const dpt_tensor *tensor = readable_self(L);
    size_t bytes = dpt_tensor_count(tensor) * SLOT_BYTES;
    for (int dim = 1; dim < tensor->shape.rank; dim++) {
        bytes += dpt_shape_product(&tensor->shape, 0, dim) * TABLE_BYTES;
    }
    if (bytes > UINT32_MAX / 64 && bytes > dpt_machine_free_memory()) {
        dpt_lua_raise(L, "totable: out of memory: tables of shape %s would take %zu MB",
                      DPT_SHAPE_TEXT(&tensor->shape), bytes >> 20);
    }
    dpt_lua_check(L, dpt_tensor_create(host, dpt_device_cpu(), tensor->dtype, &tensor->shape));
    dpt_lua_check(L, dpt_tensor_read(self(L), dpt_tensor_data(host)));
    push_nested(L, &(reader){host->storage->data, host->dtype, host->shape}, 0);
    dpt_tensor_release(host);
    return 1;
}

static int to(lua_State *L) {
    lua_settop(L, 2);
    const dpt_tensor *tensor = readable_self(L);
    dpt_device *target = dpt_tensor_device(tensor);
    const char *name = dpt_lua_string(L, 2, "to: the type or device");
    int type = 0;
    while (dpt_dtype_names[type] && strcmp(name, dpt_dtype_names[type]) != 0) {
        type++;
    }
    if (!dpt_dtype_names[type]) {
        if (!dpt_device_is_name(name)) {
            dpt_lua_raise(L,
                          "to: \"%s\" is neither a type (f32, bf16, i32, u8) nor a device (cpu, "
                          "cuda, cuda:N, auto)",
                          name);
        }
        type = (int)tensor->dtype;
        target = dpt_lua_device(L, 2, "to: the device");
    }
    dpt_tensor *result = dpt_lua_push_tensor(L);
    dpt_lua_check(L, dpt_op_convert(self(L), target, type, result));
    return 1;
}

static dpt_status move_storage(const dpt_tensor *given, dpt_device *target) {
    DPT_SCOPED tensor = dpt_tensor_share(given);
    DPT_SCOPED place = {0};
    DPT_TRY(dpt_tensor_create(&place, target, tensor.dtype, &tensor.shape));
    DPT_TRY(dpt_tensor_relocate(&tensor, &place, 0));
    tensor.storage->version++;
    if (dpt_tape_leaf(&tensor)) {
        dpt_tape_forget_gradient(dpt_tape_leaf(&tensor));
    }
    return DPT_OK;
}

/* In place, so that all who hold a model's array see it move. */
static int move(lua_State *L) {
    dpt_device *target = dpt_lua_device(L, 2, "to: the device");
    const dpt_tensor *tensor = readable_self(L);
    if (dpt_tensor_device(tensor) != target) {
        dpt_lua_check(L, move_storage(tensor, target));
    }
    return 0;
}

static int detach(lua_State *L) {
    dpt_tensor *result = dpt_lua_push_tensor(L);
    *result = dpt_tensor_detach(self(L));
    return 1;
}

static dpt_status assign_tensor(const dpt_tensor *tensor, const dpt_tensor *source) {
    DPT_TRY(dpt_op_check_usable(source));
    DPT_REQUIRE(dpt_shape_equal(&tensor->shape, &source->shape),
                "assign: the tensor has shape %s but the values have %s",
                DPT_SHAPE_TEXT(&tensor->shape), DPT_SHAPE_TEXT(&source->shape));
    if (dpt_tensor_device(source) == dpt_device_placeholder()) {
        return DPT_OK;
    }
    DPT_SCOPED target = dpt_tensor_detach(tensor);
    DPT_SCOPED values = {0};
    DPT_TRY(dpt_op_cast(source, target.dtype, &values));
    target.storage->version++;
    return dpt_tensor_copy(&target, &values);
}

static int assign(lua_State *L) {
    const dpt_tensor *tensor = readable_self(L);
    if (lua_type(L, 2) != LUA_TNUMBER) {
        dpt_lua_check(L, assign_tensor(tensor, dpt_lua_tensor(L, 2, "assign: the value")));
    } else if (dpt_kernels_of(tensor)) {
        const double value = dpt_lua_element(L, 2, "assign: the value", tensor->dtype);
        tensor->storage->version++;
        dpt_lua_check(L, dpt_kernels_of(tensor)->fill(tensor, value));
    }
    lua_settop(L, 1);
    return 1;
}

static int backward(lua_State *L) {
    const dpt_tensor *tensor = self(L);
    if (!lua_isnoneornil(L, 2)) {
        dpt_lua_raise(L, "backward takes no arguments; for an upstream gradient g, use "
                         "(t * g):sum():backward()");
    }
    dpt_lua_check(L, dpt_tape_backward(tensor));
    return 0;
}

static bool key_is(lua_State *L, const char *name) {
    return lua_type(L, 2) == LUA_TSTRING && strcmp(lua_tostring(L, 2), name) == 0;
}

static int push_gradient(lua_State *L) {
    dpt_tensor *gradient = dpt_lua_push_tensor(L);
    const dpt_node *leaf = dpt_tape_leaf(self(L));
    if (!leaf || !dpt_tensor_exists(&leaf->gradient)) {
        return 0;
    }
    *gradient = dpt_tensor_detach(&leaf->gradient);
    return 1;
}

static int get_field(lua_State *L) {
    lua_pushvalue(L, 2);
    if (lua_rawget(L, lua_upvalueindex(1)) != LUA_TNIL) {
        return 1;
    }
    if (key_is(L, "grad")) {
        return push_gradient(L);
    }
    if (key_is(L, "requires_grad")) {
        lua_pushboolean(L, dpt_tape_is_tracked(self(L)));
        return 1;
    }
    if (lua_type(L, 2) != LUA_TSTRING) {
        dpt_lua_raise(L, "a tensor cannot be indexed; use :slice, :item or :totable");
    }
    return 0;
}

static int set_field(lua_State *L) {
    dpt_node *leaf = dpt_tape_leaf(self(L));
    if (!key_is(L, "grad") || !lua_isnil(L, 3)) {
        dpt_lua_raise(L, "the only field of a tensor that can be set is grad, and only to nil; "
                         "use :assign to change elements");
    }
    if (leaf && leaf->group) {
        dpt_lua_check(L, dpt_kernels_of(&leaf->gradient)->fill(&leaf->gradient, 0));
    } else if (leaf) {
        dpt_tensor_release(&leaf->gradient);
    }
    return 0;
}

static int is_tensor(lua_State *L) {
    lua_pushboolean(L, dpt_lua_test_tensor(L, 1) != NULL);
    return 1;
}

static int is_leaf(lua_State *L) {
    const dpt_tensor *tensor = dpt_lua_test_tensor(L, 1);
    lua_pushboolean(L, tensor && dpt_tape_leaf(tensor));
    return 1;
}

static int set_frozen(lua_State *L) {
    dpt_node *leaf = dpt_tape_leaf(self(L));
    if (leaf) {
        leaf->is_frozen = lua_toboolean(L, 2);
    }
    return 0;
}

void dpt_lua_open_tensor(lua_State *L) {
    static const luaL_Reg methods[] = {
        {"shape", shape},   {"size", size},     {"numel", numel},       {"dtype", dtype},
        {"device", device}, {"item", item},     {"totable", totable},   {"to", to},
        {"detach", detach}, {"assign", assign}, {"backward", backward}, {NULL, NULL}};
    static const luaL_Reg metamethods[] = {
        {"__gc", release}, {"__close", release}, {"__newindex", set_field}, {NULL, NULL}};
    static const luaL_Reg functions[] = {{"is_leaf", is_leaf},       {"is_tensor", is_tensor},
                                         {"release", release},       {"move", move},
                                         {"set_frozen", set_frozen}, {NULL, NULL}};
    luaL_setfuncs(L, functions, 0);
    luaL_newmetatable(L, TENSOR);
    luaL_setfuncs(L, metamethods, 0);
    dpt_lua_push_tensor_methods(L);
    luaL_setfuncs(L, methods, 0);
    lua_pushcclosure(L, get_field, 1);
    lua_setfield(L, -2, "__index");
    lua_setfield(L, -2, "tensor_metatable");
}
