/* What the REPL and the rest of the library need to know of each other. */
#include "dist/ending.h"
#include "dist/messages.h"
#include "dist/teams.h"
#include "lua/binding.h"

static bool is_evaluating;

static int is_interactive(lua_State *L) {
    lua_pushboolean(L, is_evaluating);
    return 1;
}

static int set_interactive(lua_State *L) {
    is_evaluating = lua_toboolean(L, 1);
    return 0;
}

static int end_entry(lua_State *L) {
    dpt_lua_check(L, dpt_ending_of_entry(lua_toboolean(L, 1)));
    return 0;
}

void dpt_lua_open_interactive(lua_State *L) {
    static const luaL_Reg functions[] = {{"is_interactive", is_interactive},
                                         {"set_interactive", set_interactive},
                                         {"end_entry", end_entry},
                                         {NULL, NULL}};
    luaL_setfuncs(L, functions, 0);
    lua_pushlightuserdata(L, dpt_team_current()); /* no script has entered another yet */
    lua_setfield(L, -2, "whole_job");
    dpt_lua_set_integer(L, "repl_tag", DPT_REPL_TAG);
}
