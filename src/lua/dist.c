/* Ranks and collectives. Each collective takes first the text that describes the call. */
#include <string.h>

#include "lua/binding.h"
#include "ops/collectives.h"
#include "ops/op.h"

static int rank(lua_State *L) {
    lua_pushinteger(L, dpt_dist_rank());
    return 1;
}

static int size(lua_State *L) {
    lua_pushinteger(L, dpt_dist_size());
    return 1;
}

static int local_rank(lua_State *L) {
    lua_pushinteger(L, dpt_dist_local_rank());
    return 1;
}

static int idle_cores(lua_State *L) {
    lua_pushinteger(L, dpt_dist_core_share().idle);
    return 1;
}

static int barrier(lua_State *L) {
    dpt_lua_check(L, dpt_dist_barrier(luaL_checkstring(L, 1)));
    return 0;
}

/* Integers stay exact, and ranks need not agree on which kind of number they hold. */
typedef struct wire_number {
    int64_t is_integer;
    union {
        lua_Integer integer;
        lua_Number real;
    } value;
} wire_number;

static int gather_number(lua_State *L) {
    const char *call = luaL_checkstring(L, 1);
    wire_number mine = {lua_isinteger(L, 2), {.real = luaL_checknumber(L, 2)}};
    if (mine.is_integer) {
        mine.value.integer = lua_tointeger(L, 2);
    }
    wire_number *all = lua_newuserdatauv(L, dpt_dist_size() * sizeof *all, 0);
    dpt_lua_check(
        L, dpt_dist_allgather(call, (dpt_wire_buffer){&mine, sizeof mine, DPT_WIRE_U8}, NULL, all));
    lua_createtable(L, dpt_dist_size(), 0);
    for (int index = 0; index < dpt_dist_size(); index++) {
        if (all[index].is_integer) {
            lua_pushinteger(L, all[index].value.integer);
        } else {
            lua_pushnumber(L, all[index].value.real);
        }
        lua_rawseti(L, -2, index + 1);
    }
    return 1;
}

/* Sums a list across ranks, in place and in double precision. */
static int sum_numbers(lua_State *L) {
    const char *call = luaL_checkstring(L, 1);
    luaL_checktype(L, 2, LUA_TTABLE);
    const int64_t count = (int64_t)lua_rawlen(L, 2);
    double *numbers = lua_newuserdatauv(L, count * sizeof *numbers, 0);
    for (int64_t index = 0; index < count; index++) {
        lua_rawgeti(L, 2, index + 1);
        numbers[index] = lua_tonumber(L, -1);
        lua_pop(L, 1);
    }
    call = lua_pushfstring(L, "%s (%I numbers)", call, (lua_Integer)count);
    dpt_lua_check(L, dpt_dist_allreduce(call, (dpt_wire_buffer){numbers, count, DPT_WIRE_F64},
                                        DPT_COMBINE_SUM));
    for (int64_t index = 0; index < count; index++) {
        lua_pushnumber(L, numbers[index]);
        lua_rawseti(L, 2, index + 1);
    }
    return 0;
}

/* Gives every rank the text of rank 0. */
static int broadcast_text(lua_State *L) {
    const char *call = luaL_checkstring(L, 1);
    size_t own_length = 0;
    const char *own = luaL_checklstring(L, 2, &own_length);
    int64_t length = (int64_t)own_length;
    dpt_lua_check(L, dpt_dist_broadcast(call, (dpt_wire_buffer){&length, 1, DPT_WIRE_I64}, 0));
    char *text = lua_newuserdatauv(L, length, 0);
    if (dpt_dist_rank() == 0) {
        memcpy(text, own, length);
    }
    dpt_lua_check(L, dpt_dist_broadcast(call, (dpt_wire_buffer){text, length, DPT_WIRE_U8}, 0));
    lua_pushlstring(L, text, length);
    return 1;
}

/* Pushes a copy of the tensor to work on. Returns NULL for a placeholder, which is not sent. */
static const dpt_tensor *push_copy(lua_State *L) {
    dpt_tensor *result = dpt_lua_push_tensor(L);
    const dpt_tensor *tensor = dpt_lua_tensor(L, 2, "x");
    dpt_lua_check(L, dpt_op_check_usable(tensor));
    dpt_lua_check(L, dpt_tensor_create_like(result, tensor));
    dpt_lua_check(L, dpt_tensor_copy(result, dpt_lua_tensor(L, 2, "x")));
    return dpt_kernels_of(result) ? result : NULL;
}

static int allreduce(lua_State *L) {
    static const char *const ways[] = {"sum", "min", "max", NULL};
    const char *call = luaL_checkstring(L, 1);
    const dpt_combine combine = luaL_checkoption(L, 3, NULL, ways);
    const dpt_tensor *result = push_copy(L);
    if (result) {
        dpt_lua_check(L, dpt_tensor_allreduce(call, result, combine));
    }
    return 1;
}

static int broadcast(lua_State *L) {
    const char *call = luaL_checkstring(L, 1);
    const int root = (int)luaL_checkinteger(L, 3);
    const dpt_tensor *result = push_copy(L);
    if (result) {
        dpt_lua_check(L, dpt_tensor_broadcast(call, result, root));
    }
    return 1;
}

static int allgather(lua_State *L) {
    const char *call = luaL_checkstring(L, 1);
    const dpt_tensor *mine = push_copy(L);
    if (mine) {
        dpt_lua_check(L, dpt_tensor_allgather(call, mine, dpt_lua_push_tensor(L)));
    }
    return 1;
}

void dpt_lua_open_dist(lua_State *L) {
    static const luaL_Reg functions[] = {{"rank", rank},
                                         {"size", size},
                                         {"local_rank", local_rank},
                                         {"idle_cores", idle_cores},
                                         {"barrier", barrier},
                                         {"gather_number", gather_number},
                                         {"sum_numbers", sum_numbers},
                                         {"allreduce", allreduce},
                                         {"broadcast", broadcast},
                                         {"broadcast_text", broadcast_text},
                                         {"allgather", allgather},
                                         {NULL, NULL}};
    luaL_setfuncs(L, functions, 0);
}
