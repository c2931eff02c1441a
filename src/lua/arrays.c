/* Array files, for the Lua library. */
#include "io/arrays.h"

#include "backend/devices.h"
#include "io/crc32c.h"
#include "io/save.h"
#include "io/zip_member.h"
#include "lua/binding.h"
#include "ops/op.h"

#define ARRAY_FILE "dptlua.array_file"

static int crc32c_masked(lua_State *L) {
    size_t count = 0;
    const char *bytes = luaL_checklstring(L, 1, &count);
    lua_pushinteger(L, dpt_crc32c_masked(bytes, count));
    return 1;
}

static int file_format(lua_State *L) {
    dpt_format format = DPT_FORMAT_UNKNOWN;
    dpt_lua_check(L, dpt_format_detect_path(dpt_lua_string(L, 1, "the path"), &format));
    lua_pushstring(L, dpt_format_names[format]);
    lua_pushstring(L, dpt_format_explain(format));
    return 2;
}

/* zip_member_size(path, name) is nil if the archive has no such member. */
static int zip_member_size(lua_State *L) {
    int64_t size = 0;
    dpt_lua_check(L, dpt_zip_member_size(dpt_lua_string(L, 1, "the path"),
                                         dpt_lua_string(L, 2, "the member"), &size));
    if (size < 0) {
        lua_pushnil(L);
    } else {
        lua_pushinteger(L, size);
    }
    return 1;
}

/* zip_member(path, name, size) */
static int zip_member(lua_State *L) {
    const char *path = dpt_lua_string(L, 1, "the path");
    const char *name = dpt_lua_string(L, 2, "the member");
    const int64_t size = dpt_lua_integer(L, 3, "the size");
    luaL_Buffer bytes;
    dpt_lua_check(L, dpt_zip_member_read(path, name, luaL_buffinitsize(L, &bytes, size), size));
    luaL_pushresultsize(&bytes, size);
    return 1;
}

/* The writers need elements, so each placeholder in the list gives way to what it reads as. */
static void replace_placeholders(lua_State *L, int list) {
    luaL_checktype(L, list, LUA_TTABLE);
    for (lua_Integer index = 1; index <= (lua_Integer)lua_rawlen(L, list); index++) {
        lua_rawgeti(L, list, index);
        dpt_tensor *zeros = dpt_lua_push_tensor(L);
        const dpt_tensor *tensor = dpt_lua_tensor(L, -2, "io.save: an array");
        if (dpt_tensor_device(tensor) == dpt_device_placeholder()) {
            dpt_lua_check_as(L, "io.save", dpt_lua_bring_to_host(tensor, zeros));
            lua_pushvalue(L, -1);
            lua_rawseti(L, list, index);
        }
        lua_pop(L, 2);
    }
}

static int save_arrays(lua_State *L) {
    const char *path = dpt_lua_string(L, 1, "io.save: the path");
    const dpt_format format = dpt_lua_choice(L, 2, "io.save: the format", dpt_format_names);
    const dpt_lua_strings names = dpt_lua_borrow_strings(L, 3, "io.save: a name");
    replace_placeholders(L, 4);
    dpt_named_tensors named = {.names = names.items};
    named.tensors = dpt_lua_borrow_list(L, 4, "io.save: the table", &named.count);
    luaL_argcheck(L, named.count == names.count, 4, "one tensor for each name");
    dpt_lua_check(L, dpt_arrays_save(path, format, &named));
    return 0;
}

static int close_file(lua_State *L) {
    dpt_array_file **handle = luaL_checkudata(L, 1, ARRAY_FILE);
    dpt_array_file_close(*handle);
    *handle = NULL;
    return 0;
}

static dpt_status read_tensor(const dpt_array_file *file, const dpt_array *array,
                              dpt_tensor *tensor) {
    const dpt_dtype dtype = dpt_stored_dtype(array->element.type);
    /* Reading no rows reports an obstacle before any memory is taken. */
    DPT_TRY(dpt_array_read(array, 0, 0, dtype, NULL));
    DPT_SCOPED host = {0};
    const dpt_status status = dpt_tensor_create(&host, dpt_device_cpu(), dtype, &array->shape);
    if (status != DPT_OK) {
        return DPT_FAIL(status, "%s: \"%s\": %s", dpt_array_file_path(file), array->name,
                        dpt_error_message());
    }
    DPT_TRY(dpt_array_read(array, 0, dpt_array_rows(array), dtype, dpt_tensor_data(&host)));
    return dpt_op_bring(&host, dpt_lua_default_device(), dtype, tensor);
}

static void load_named(lua_State *L, const dpt_array_file *file, int names) {
    for (lua_Integer index = 1; index <= (lua_Integer)lua_rawlen(L, names); index++) {
        lua_rawgeti(L, names, index);
        const dpt_array *array = NULL;
        const char *name = dpt_lua_string(L, -1, "io.load: a name");
        dpt_lua_check(L, dpt_array_file_require(file, name, &array));
        dpt_lua_check(L, read_tensor(file, array, dpt_lua_push_tensor(L)));
        lua_rawset(L, -3);
    }
}

static void load_all(lua_State *L, const dpt_array_file *file) {
    for (int64_t index = 0; index < dpt_array_file_count(file); index++) {
        const dpt_array *array = dpt_array_file_at(file, index);
        if (read_tensor(file, array, dpt_lua_push_tensor(L)) != DPT_OK) {
            dpt_lua_raise(L, "%s%s", dpt_error_message(),
                          dpt_array_file_count(file) > 1 ? " (the option names loads only some)"
                                                         : "");
        }
        lua_setfield(L, -2, array->name);
    }
}

/* Pushes a handle that closes the file when the calling function ends. */
static dpt_array_file **push_file(lua_State *L, const char *path) {
    dpt_array_file **file = lua_newuserdatauv(L, sizeof(dpt_array_file *), 0);
    *file = NULL;
    luaL_setmetatable(L, ARRAY_FILE);
    lua_toclose(L, -1);
    dpt_lua_check(L, dpt_array_file_open(file, path));
    return file;
}

static int list_arrays(lua_State *L) {
    const dpt_array_file *file = *push_file(L, dpt_lua_string(L, 1, "the path"));
    lua_newtable(L);
    for (int64_t index = 0; index < dpt_array_file_count(file); index++) {
        lua_pushstring(L, dpt_array_file_at(file, index)->name);
        lua_rawseti(L, -2, index + 1);
    }
    lua_pushstring(L, dpt_array_file_list(file).text);
    return 2;
}

static int load_arrays(lua_State *L) {
    const char *path = dpt_lua_string(L, 1, "io.load: the path");
    const bool has_names = lua_istable(L, 2);
    dpt_array_file **file = push_file(L, path);
    if (dpt_array_file_format(*file) == DPT_FORMAT_NPY) {
        if (has_names) {
            dpt_lua_raise(L, "io.load: %s is an npy file, whose one array has no name", path);
        }
        dpt_lua_check(L, read_tensor(*file, dpt_array_file_at(*file, 0), dpt_lua_push_tensor(L)));
        return 1;
    }
    lua_newtable(L);
    if (has_names) {
        load_named(L, *file, 2);
    } else {
        load_all(L, *file);
    }
    return 1;
}

void dpt_lua_open_arrays(lua_State *L) {
    static const luaL_Reg methods[] = {{"__gc", close_file}, {"__close", close_file}, {NULL, NULL}};
    dpt_lua_define_class(L, ARRAY_FILE, methods);
    static const luaL_Reg functions[] = {
        {"crc32c_masked", crc32c_masked}, {"file_format", file_format},
        {"array_names", list_arrays},     {"arrays_load", load_arrays},
        {"arrays_save", save_arrays},     {"zip_member_size", zip_member_size},
        {"zip_member", zip_member},       {NULL, NULL}};
    luaL_setfuncs(L, functions, 0);
}
