/* Flat vectors, for dptlua.strategy. */
#include "optim/vectors.h"

#include "lua/binding.h"

static int gather_flat(lua_State *L) {
    dpt_tensor *flat = dpt_lua_push_tensor(L);
    int count = 0;
    const dpt_tensor *tensors = dpt_lua_borrow_list(L, 1, "the tensors", &count);
    dpt_lua_check(L, dpt_vector_gather(tensors, count, flat));
    lua_pop(L, 1);
    return 1;
}

static int add_scaled(lua_State *L) {
    const dpt_tensor *into = dpt_lua_tensor(L, 1, "add_scaled: the first argument");
    const double scale = dpt_lua_number(L, 2, "add_scaled: the scale");
    const dpt_tensor *x = dpt_lua_tensor(L, 3, "add_scaled: the third argument");
    const dpt_tensor *minus =
        lua_isnoneornil(L, 4) ? NULL : dpt_lua_tensor(L, 4, "add_scaled: the fourth argument");
    dpt_lua_check(L, dpt_vector_add_scaled(into, scale, x, minus));
    lua_settop(L, 1);
    return 1;
}

static float number_field(lua_State *L, const char *name) {
    lua_getfield(L, 1, name);
    return (float)dpt_lua_number(L, lua_gettop(L), name);
}

static const dpt_tensor *tensor_field(lua_State *L, const char *name) {
    lua_getfield(L, 1, name);
    return dpt_lua_tensor(L, lua_gettop(L), name);
}

/* Takes a table with the fields of dpt_gem. */
static int gem(lua_State *L) {
    luaL_checktype(L, 1, LUA_TTABLE);
    const dpt_gem contact = {.rate = number_field(L, "rate"),
                             .momentum = number_field(L, "momentum"),
                             .kappa = number_field(L, "kappa"),
                             .center = tensor_field(L, "center"),
                             .change = tensor_field(L, "change"),
                             .velocity = tensor_field(L, "velocity"),
                             .seen = tensor_field(L, "seen"),
                             .weights = tensor_field(L, "weights")};
    dpt_lua_check(L, dpt_vector_gem(&contact));
    return 0;
}

void dpt_lua_open_vectors(lua_State *L) {
    static const luaL_Reg functions[] = {
        {"gather_flat", gather_flat}, {"add_scaled", add_scaled}, {"gem", gem}, {NULL, NULL}};
    luaL_setfuncs(L, functions, 0);
}
