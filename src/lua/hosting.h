/* Whether a state's scripts are the guests of a host program, whose process they must not end. */
#ifndef DPT_LUA_HOSTING_H
#define DPT_LUA_HOSTING_H

#include <lua.h>
#include <stdbool.h>

/* Needs one free place on the stack. Only the first call on a state can raise an error. */
void dpt_lua_set_hosted(lua_State *L, bool is_hosted);
bool dpt_lua_is_hosted(lua_State *L);

void dpt_lua_open_hosting(lua_State *L);

#endif
