#include "api/library.h"

#include <lauxlib.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "core/binary.h"
#include "lua/binding.h"

#define PACKAGE "dptlua"

/* The registry's name for the folder that holds the package. */
static const char folder_key[] = "dptlua.library_folder";

/* In package.searchers, the place just after package.preload. */
enum { SEARCHER_POSITION = 2 };

static bool starts_with(const char *text, const char *prefix) {
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

/* A searcher of our own, because package.path ends in the working directory and cannot hold a
 * folder whose name has a `;` or a `?`. */
static int search(lua_State *L) {
    const char *name = luaL_checkstring(L, 1);
    if ((strcmp(name, PACKAGE) != 0 && !starts_with(name, PACKAGE ".")) ||
        lua_getfield(L, LUA_REGISTRYINDEX, folder_key) != LUA_TSTRING) {
        return 0;
    }
    const char *folder = lua_tostring(L, -1);
    const char *stem = luaL_gsub(L, name, ".", "/");
    const char *path = lua_pushfstring(L, "%s/%s/init.lua", folder, stem);
    if (access(path, F_OK) != 0) {
        path = lua_pushfstring(L, "%s/%s.lua", folder, stem);
    }
    if (access(path, F_OK) != 0) {
        return luaL_error(L, "module '%s' not found in dptlua's library, %s", name, folder);
    }
    if (luaL_loadfile(L, path) != LUA_OK) {
        return lua_error(L);
    }
    lua_pushstring(L, path);
    return 2;
}

static void push_folder(lua_State *L) {
    char path[PATH_MAX];
    dpt_lua_check(L, dpt_binary_find_home(path));
    /* In a build folder it is a link, and messages should name the real files. */
    if (realpath(lua_pushfstring(L, "%s/lua", path), path)) {
        lua_pop(L, 1);
        lua_pushstring(L, path);
    }
}

static void insert_searcher(lua_State *L) {
    luaL_getsubtable(L, LUA_REGISTRYINDEX, LUA_LOADED_TABLE);
    if (lua_getfield(L, -1, "package") != LUA_TTABLE ||
        lua_getfield(L, -1, "searchers") != LUA_TTABLE) {
        luaL_error(L, "dptlua needs Lua's standard libraries; call luaL_openlibs first");
    }
    for (lua_Integer position = luaL_len(L, -1); position >= SEARCHER_POSITION; position--) {
        lua_rawgeti(L, -1, position);
        lua_rawseti(L, -2, position + 1);
    }
    lua_pushcfunction(L, search);
    lua_rawseti(L, -2, SEARCHER_POSITION);
    lua_pop(L, 3);
}

void dpt_library_install(lua_State *L) {
    const bool is_installed = lua_getfield(L, LUA_REGISTRYINDEX, folder_key) != LUA_TNIL;
    lua_pop(L, 1);
    if (is_installed) {
        return;
    }
    push_folder(L);
    insert_searcher(L);
    luaL_getsubtable(L, LUA_REGISTRYINDEX, LUA_PRELOAD_TABLE);
    lua_pushcfunction(L, luaopen_dptlua_core);
    lua_setfield(L, -2, PACKAGE ".core");
    lua_pop(L, 1);
    lua_setfield(L, LUA_REGISTRYINDEX, folder_key);
}

int luaopen_dptlua(lua_State *L) {
    luaL_checkversion(L);
    dpt_library_install(L);
    lua_pushcfunction(L, search);
    lua_pushliteral(L, PACKAGE);
    lua_call(L, 1, 1);
    lua_pushliteral(L, PACKAGE);
    lua_call(L, 1, 1);
    return 1;
}

void dpt_library_require(lua_State *L) {
    luaL_requiref(L, PACKAGE, luaopen_dptlua, false);
    lua_pop(L, 1);
}

bool dpt_library_holds(lua_State *L, const char *source) {
    lua_getfield(L, LUA_REGISTRYINDEX, folder_key);
    const bool holds =
        starts_with(source, lua_pushfstring(L, "@%s/" PACKAGE "/", lua_tostring(L, -1)));
    lua_pop(L, 2);
    return holds;
}
