/* Rehearsals, for dptlua.nn.costs. */
#include "ops/rehearsal.h"

#include "lua/binding.h"

static int rehearsal_begin(lua_State *L) {
    dpt_lua_check(L, dpt_rehearsal_begin(dpt_lua_device(L, 1, "the device")));
    return 0;
}

static int rehearsal_backward(lua_State *L) {
    int count = 0;
    const dpt_tensor *outputs = dpt_lua_borrow_list(L, 1, "the outputs", &count);
    dpt_costs costs = {0};
    dpt_lua_check(L, dpt_rehearsal_backward(outputs, count, &costs));
    lua_pushnumber(L, costs.forward_flops);
    lua_pushnumber(L, costs.backward_flops);
    lua_pushnumber(L, costs.kept_bytes);
    lua_pushnumber(L, costs.peak_bytes);
    return 4;
}

static int rehearsal_end(lua_State *L) {
    (void)L;
    dpt_rehearsal_end();
    return 0;
}

void dpt_lua_open_rehearsal(lua_State *L) {
    static const luaL_Reg functions[] = {{"rehearsal_begin", rehearsal_begin},
                                         {"rehearsal_backward", rehearsal_backward},
                                         {"rehearsal_end", rehearsal_end},
                                         {NULL, NULL}};
    luaL_setfuncs(L, functions, 0);
}
