/* HDF5 files, as handles for the Lua library. */
#include <string.h>

#include "io/hdf5.h"
#include "io/seal.h"
#include "lua/binding.h"

#define HDF5_FILE "dptlua.hdf5"

static dpt_hdf5 **push_handle(lua_State *L) {
    dpt_hdf5 **handle = lua_newuserdatauv(L, sizeof(dpt_hdf5 *), 0);
    *handle = NULL;
    luaL_setmetatable(L, HDF5_FILE);
    return handle;
}

static int push_file(lua_State *L, dpt_status (*start)(dpt_hdf5 **, const char *)) {
    const char *path = dpt_lua_string(L, 1, "the path");
    dpt_lua_check(L, start(push_handle(L), path));
    return 1;
}

static int create_file(lua_State *L) {
    static const char *const options[] = {"sealed", NULL};
    dpt_lua_check_options(L, 2, "hdf5_create", options);
    const bool is_sealed = lua_istable(L, 2) && lua_getfield(L, 2, "sealed") != LUA_TNIL &&
                           dpt_lua_boolean(L, -1, "hdf5_create: sealed");
    return push_file(L, is_sealed ? dpt_hdf5_create_sealed : dpt_hdf5_create);
}

static int verify_file(lua_State *L) {
    if (dpt_seal_verify(dpt_lua_string(L, 1, "the path")) == DPT_OK) {
        lua_pushboolean(L, true);
        return 1;
    }
    luaL_pushfail(L);
    lua_pushstring(L, dpt_error_message());
    return 2;
}

static int open_file(lua_State *L) {
    return push_file(L, dpt_hdf5_open);
}

static int open_bytes(lua_State *L) {
    const char *path = dpt_lua_string(L, 1, "the path");
    size_t count = 0;
    const char *bytes = luaL_checklstring(L, 2, &count);
    dpt_lua_check(L, dpt_hdf5_open_bytes(push_handle(L), path, bytes, count));
    return 1;
}

static int close_file(lua_State *L) {
    dpt_hdf5 **handle = luaL_checkudata(L, 1, HDF5_FILE);
    dpt_hdf5_close(*handle);
    *handle = NULL;
    return 0;
}

static dpt_hdf5 *self(lua_State *L) {
    dpt_hdf5 **handle = luaL_checkudata(L, 1, HDF5_FILE);
    luaL_argcheck(L, *handle, 1, "closed");
    return *handle;
}

static const char *name(lua_State *L) {
    return dpt_lua_string(L, 2, "the name");
}

static int commit(lua_State *L) {
    dpt_lua_check(L, dpt_hdf5_commit(self(L)));
    return close_file(L);
}

static int put(lua_State *L) {
    if (lua_isinteger(L, 3)) {
        dpt_lua_check(L, dpt_hdf5_put_integer(self(L), name(L), lua_tointeger(L, 3)));
    } else if (lua_type(L, 3) == LUA_TSTRING) {
        dpt_lua_check(L, dpt_hdf5_put_text(self(L), name(L), dpt_lua_string(L, 3, name(L))));
    } else {
        dpt_lua_check(L, dpt_hdf5_put_array(self(L), name(L), dpt_lua_tensor(L, 3, name(L))));
    }
    return 0;
}

/* put_texts(group, name, list) */
static int put_texts(lua_State *L) {
    const char *attribute = dpt_lua_string(L, 3, "the attribute");
    luaL_checktype(L, 4, LUA_TTABLE);
    const int count = (int)lua_rawlen(L, 4);
    size_t width = 1;
    for (int index = 0; index < count; index++) {
        lua_rawgeti(L, 4, index + 1);
        const size_t length = strlen(dpt_lua_string(L, -1, attribute));
        width = length > width ? length : width;
        lua_pop(L, 1);
    }
    char *texts = lua_newuserdatauv(L, width * count, 0);
    for (int index = 0; index < count; index++) {
        lua_rawgeti(L, 4, index + 1);
        strncpy(texts + index * width, lua_tostring(L, -1), width);
        lua_pop(L, 1);
    }
    dpt_lua_check(L, dpt_hdf5_put_texts(self(L), name(L), attribute, texts, width, count));
    return 0;
}

static int get_shape(lua_State *L) {
    dpt_shape shape = {0};
    if (dpt_hdf5_get_shape(self(L), name(L), &shape)) {
        dpt_lua_push_shape(L, &shape);
    } else {
        lua_pushnil(L);
    }
    return 1;
}

static int get_array(lua_State *L) {
    dpt_tensor *tensor = dpt_lua_push_tensor(L);
    dpt_lua_check(L, dpt_hdf5_get_array(self(L), name(L), tensor));
    return 1;
}

static int has_attribute(lua_State *L) {
    lua_pushboolean(L, dpt_hdf5_has_attribute(self(L), name(L)));
    return 1;
}

static int get_integer(lua_State *L) {
    int64_t value = 0;
    dpt_lua_check(L, dpt_hdf5_get_integer(self(L), name(L), &value));
    lua_pushinteger(L, value);
    return 1;
}

static int get_text(lua_State *L) {
    const char *text = NULL;
    dpt_lua_check(L, dpt_hdf5_get_text(self(L), name(L), &text));
    lua_pushstring(L, text);
    return 1;
}

static int get_texts(lua_State *L) {
    const char *attribute = dpt_lua_string(L, 3, "the attribute");
    const char *text = NULL;
    int64_t count = 0;
    dpt_lua_check(L, dpt_hdf5_get_texts(self(L), name(L), attribute, &text, &count));
    if (!text) {
        lua_pushnil(L);
        return 1;
    }
    lua_newtable(L);
    for (int64_t index = 0; index < count; index++, text += strlen(text) + 1) {
        lua_pushstring(L, text);
        lua_rawseti(L, -2, index + 1);
    }
    return 1;
}

static int list(lua_State *L) {
    lua_newtable(L);
    for (int64_t index = 0;; index++) {
        const char *member = NULL;
        dpt_lua_check(L, dpt_hdf5_get_member(self(L), name(L), index, &member));
        if (!member) {
            return 1;
        }
        lua_pushstring(L, member);
        lua_rawseti(L, -2, index + 1);
    }
}

void dpt_lua_open_hdf5(lua_State *L) {
    static const luaL_Reg methods[] = {{"put", put},
                                       {"put_texts", put_texts},
                                       {"commit", commit},
                                       {"shape", get_shape},
                                       {"array", get_array},
                                       {"has_attribute", has_attribute},
                                       {"integer", get_integer},
                                       {"text", get_text},
                                       {"texts", get_texts},
                                       {"list", list},
                                       {"__gc", close_file},
                                       {"__close", close_file},
                                       {NULL, NULL}};
    static const luaL_Reg functions[] = {{"hdf5_create", create_file},
                                         {"hdf5_open", open_file},
                                         {"hdf5_open_bytes", open_bytes},
                                         {"hdf5_verify", verify_file},
                                         {NULL, NULL}};
    dpt_lua_define_class(L, HDF5_FILE, methods);
    luaL_setfuncs(L, functions, 0);
}
