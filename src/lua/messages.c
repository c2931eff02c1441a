/* Teams, and messages between two ranks. dptlua.dist has checked the numbers. */
#include "dist/messages.h"

#include "backend/devices.h"
#include "dist/teams.h"
#include "lua/binding.h"

static int team_split(lua_State *L) {
    dpt_team *team = NULL;
    dpt_lua_check(L, dpt_team_split((int)luaL_checkinteger(L, 1), &team));
    lua_pushlightuserdata(L, team);
    return 1;
}

static int is_whole_job(lua_State *L) {
    lua_pushboolean(L, dpt_team_is_whole_job());
    return 1;
}

static int team_enter(lua_State *L) {
    luaL_checktype(L, 1, LUA_TLIGHTUSERDATA);
    lua_pushlightuserdata(L, dpt_team_enter(lua_touserdata(L, 1)));
    return 1;
}

/* The first two arguments: a rank, or nil for any, and a tag. */
static dpt_route read_route(lua_State *L) {
    return (dpt_route){(int)luaL_optinteger(L, 1, DPT_ANY_RANK), (int)luaL_checkinteger(L, 2)};
}

static int send_text(lua_State *L) {
    size_t length = 0;
    const char *text = luaL_checklstring(L, 3, &length);
    const dpt_envelope envelope = {.dtype = DPT_U8, .shape = {1, {(int64_t)length}}};
    dpt_lua_check_as(L, "send", dpt_message_send(read_route(L), envelope, text));
    return 0;
}

static dpt_status send_from_host(dpt_route route, const dpt_tensor *tensor) {
    DPT_SCOPED host = {0};
    DPT_TRY(dpt_lua_bring_to_host(tensor, &host));
    return dpt_message_send(route, (dpt_envelope){.dtype = host.dtype, .shape = host.shape},
                            dpt_tensor_data(&host));
}

static int send_tensor(lua_State *L) {
    dpt_lua_check_as(L, "send",
                     send_from_host(read_route(L), dpt_lua_tensor(L, 3, "send: a tensor")));
    return 0;
}

/* Returns the text and its sender. */
static int receive_text(lua_State *L) {
    const dpt_route route = read_route(L);
    dpt_envelope envelope;
    dpt_lua_check_as(L, "receive", dpt_message_await(route, &envelope));
    const size_t bytes = dpt_shape_count(&envelope.shape) * dpt_dtype_size(envelope.dtype);
    luaL_Buffer buffer;
    char *text = luaL_buffinitsize(L, &buffer, bytes);
    dpt_lua_check_as(L, "receive", dpt_message_take(route.tag, &envelope, text));
    luaL_pushresultsize(&buffer, bytes);
    lua_pushinteger(L, envelope.sender);
    return 2;
}

static int receive_tensor(lua_State *L) {
    const dpt_route route = read_route(L);
    dpt_tensor *tensor = dpt_lua_push_tensor(L);
    dpt_envelope envelope;
    dpt_lua_check_as(L, "receive", dpt_message_await(route, &envelope));
    dpt_lua_check(L, dpt_tensor_create(tensor, dpt_device_cpu(), envelope.dtype, &envelope.shape));
    dpt_lua_check_as(L, "receive", dpt_message_take(route.tag, &envelope, dpt_tensor_data(tensor)));
    return 1;
}

static int has_message(lua_State *L) {
    bool is_waiting = false;
    dpt_lua_check(L, dpt_message_is_waiting(read_route(L), &is_waiting));
    lua_pushboolean(L, is_waiting);
    return 1;
}

void dpt_lua_open_messages(lua_State *L) {
    static const luaL_Reg functions[] = {{"team_split", team_split},
                                         {"team_enter", team_enter},
                                         {"send_text", send_text},
                                         {"send_tensor", send_tensor},
                                         {"receive_text", receive_text},
                                         {"receive_tensor", receive_tensor},
                                         {"has_message", has_message},
                                         {"is_whole_job", is_whole_job},
                                         {NULL, NULL}};
    luaL_setfuncs(L, functions, 0);
}
