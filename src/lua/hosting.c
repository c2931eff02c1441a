#include "lua/hosting.h"

#include <lauxlib.h>

#include "core/signals.h"

static const char hosted_key = 0;

void dpt_lua_set_hosted(lua_State *L, bool is_hosted) {
    lua_pushboolean(L, is_hosted);
    lua_rawsetp(L, LUA_REGISTRYINDEX, &hosted_key);
}

bool dpt_lua_is_hosted(lua_State *L) {
    lua_rawgetp(L, LUA_REGISTRYINDEX, &hosted_key);
    const bool is_hosted = lua_toboolean(L, -1);
    lua_pop(L, 1);
    return is_hosted;
}

static int is_hosted(lua_State *L) {
    lua_pushboolean(L, dpt_lua_is_hosted(L));
    return 1;
}

static int forget_signal(lua_State *L) {
    (void)L;
    dpt_signals_forget();
    return 0;
}

void dpt_lua_open_hosting(lua_State *L) {
    static const luaL_Reg functions[] = {
        {"is_hosted", is_hosted}, {"forget_signal", forget_signal}, {NULL, NULL}};
    luaL_setfuncs(L, functions, 0);
}
