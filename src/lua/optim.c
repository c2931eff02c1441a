/* The handle under dptlua.optim, which has checked the settings. */
#include "lua/binding.h"
#include "optim/optimizer.h"

#define OPTIMIZER "dptlua.optimizer"

static double number_field(lua_State *L, const char *name) {
    lua_getfield(L, 2, name);
    const double value = lua_tonumber(L, -1);
    lua_pop(L, 1);
    return value;
}

static bool boolean_field(lua_State *L, const char *name) {
    lua_getfield(L, 2, name);
    const bool value = lua_toboolean(L, -1);
    lua_pop(L, 1);
    return value;
}

static dpt_rule read_rule(lua_State *L) {
    luaL_checktype(L, 2, LUA_TTABLE);
    return (dpt_rule){.kind = luaL_checkoption(L, 1, NULL, dpt_rule_names),
                      .momentum = number_field(L, "momentum"),
                      .rho = number_field(L, "rho"),
                      .beta1 = number_field(L, "beta1"),
                      .beta2 = number_field(L, "beta2"),
                      .epsilon = number_field(L, "epsilon"),
                      .initial_accumulator_value = number_field(L, "initial_accumulator_value"),
                      .nesterov = boolean_field(L, "nesterov"),
                      .momentum_correction = boolean_field(L, "momentum_correction"),
                      .centered = boolean_field(L, "centered"),
                      .epsilon_outside_root = boolean_field(L, "epsilon_outside_root"),
                      .amsgrad = boolean_field(L, "amsgrad"),
                      .clipvalue = number_field(L, "clipvalue"),
                      .clipnorm = number_field(L, "clipnorm"),
                      .global_clipnorm = number_field(L, "global_clipnorm")};
}

/* optimizer(rule, settings, parameters, is_local) */
static int create(lua_State *L) {
    const dpt_rule rule = read_rule(L);
    const bool is_local = lua_toboolean(L, 4);
    dpt_optimizer **handle = lua_newuserdatauv(L, sizeof(dpt_optimizer *), 0);
    *handle = NULL;
    luaL_setmetatable(L, OPTIMIZER);
    int count = 0;
    const dpt_tensor *parameters = dpt_lua_borrow_list(L, 3, "bind: the parameters", &count);
    dpt_lua_check(L, dpt_optimizer_create(handle, &rule, parameters, count, is_local));
    lua_pop(L, 1);
    return 1;
}

static dpt_optimizer *self(lua_State *L) {
    dpt_optimizer **handle = luaL_checkudata(L, 1, OPTIMIZER);
    luaL_argcheck(L, *handle, 1, "closed");
    return *handle;
}

static int is_bound(lua_State *L) {
    lua_pushboolean(L, dpt_optimizer_is_bound(self(L)));
    return 1;
}

static int step(lua_State *L) {
    dpt_lua_check(L, dpt_optimizer_step(self(L), luaL_checknumber(L, 2), luaL_checkinteger(L, 3)));
    return 0;
}

static int slots(lua_State *L) {
    const dpt_optimizer *optimizer = self(L);
    lua_newtable(L);
    for (int slot = 0; dpt_optimizer_slot_name(optimizer, slot); slot++) {
        lua_pushstring(L, dpt_optimizer_slot_name(optimizer, slot));
        lua_rawseti(L, -2, slot + 1);
    }
    return 1;
}

static int view(lua_State *L) {
    const int slot = (int)luaL_checkinteger(L, 2) - 1;
    const int parameter = (int)luaL_checkinteger(L, 3) - 1;
    dpt_tensor *tensor = dpt_lua_push_tensor(L);
    dpt_lua_check(L, dpt_optimizer_view_slot(self(L), slot, parameter, tensor));
    return 1;
}

static int buffers(lua_State *L) {
    dpt_tensor *values = dpt_lua_push_tensor(L);
    dpt_tensor *gradients = dpt_lua_push_tensor(L);
    *values = dpt_optimizer_values(self(L));
    *gradients = dpt_optimizer_gradients(self(L));
    return 2;
}

static int set_terms(lua_State *L) {
    dpt_lua_check(L, dpt_optimizer_set_terms(self(L), (int)luaL_checkinteger(L, 2) - 1,
                                             luaL_checknumber(L, 3), luaL_checknumber(L, 4)));
    return 0;
}

static int accumulate(lua_State *L) {
    dpt_optimizer_accumulate(self(L), luaL_checknumber(L, 2), lua_toboolean(L, 3));
    return 0;
}

static int is_carrying(lua_State *L) {
    lua_pushboolean(L, dpt_optimizer_is_carrying(self(L)));
    return 1;
}

static int guard(lua_State *L) {
    dpt_lua_check(L, dpt_optimizer_guard(self(L), lua_toboolean(L, 2)));
    return 0;
}

static int take_health(lua_State *L) {
    dpt_tensor *health = dpt_lua_push_tensor(L);
    *health = dpt_optimizer_take_health(self(L));
    return dpt_tensor_exists(health);
}

static int destroy(lua_State *L) {
    dpt_optimizer **handle = luaL_checkudata(L, 1, OPTIMIZER);
    dpt_optimizer_destroy(*handle);
    *handle = NULL;
    return 0;
}

void dpt_lua_open_optim(lua_State *L) {
    static const luaL_Reg methods[] = {{"step", step},
                                       {"is_bound", is_bound},
                                       {"slots", slots},
                                       {"view", view},
                                       {"buffers", buffers},
                                       {"set_terms", set_terms},
                                       {"accumulate", accumulate},
                                       {"is_carrying", is_carrying},
                                       {"guard", guard},
                                       {"take_health", take_health},
                                       {"__gc", destroy},
                                       {NULL, NULL}};
    dpt_lua_define_class(L, OPTIMIZER, methods);
    lua_pushcfunction(L, create);
    lua_setfield(L, -2, "optimizer");
}
