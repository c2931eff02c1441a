/* The trace and the profile, for dptlua.timeline. */
#include "core/trace.h"

#include "core/profile.h"
#include "dist/pairs.h"
#include "lua/binding.h"

static int trace_start(lua_State *L) {
    dpt_trace_start(luaL_checkinteger(L, 1));
    return 0;
}

static int trace_stop(lua_State *L) {
    const dpt_trace record = dpt_trace_stop();
    lua_pushinteger(L, record.count);
    lua_pushinteger(L, record.dropped);
    return 2;
}

static int trace_discard(lua_State *L) {
    (void)L;
    dpt_trace_discard();
    return 0;
}

static int trace_add(lua_State *L) {
    const dpt_work work = {.category = "run",
                           .name = luaL_checkstring(L, 1),
                           .unit = lua_isnoneornil(L, 3) ? NULL : "number",
                           .amount = luaL_optinteger(L, 3, 0)};
    dpt_trace_end(work, luaL_checknumber(L, 2));
    return 0;
}

/* Several values rather than a table, because there may be half a million spans. */
static int trace_span(lua_State *L) {
    const dpt_trace record = dpt_trace_stop();
    const lua_Integer position = luaL_checkinteger(L, 1);
    luaL_argcheck(L, position >= 1 && position <= record.count, 1, "there is no such span");
    const dpt_span span = record.spans[position - 1];
    lua_pushstring(L, span.name);
    lua_pushstring(L, span.category);
    lua_pushnumber(L, span.began);
    lua_pushnumber(L, span.ended);
    lua_pushinteger(L, span.thread);
    lua_pushstring(L, span.thread_name);
    lua_pushboolean(L, span.is_background);
    lua_pushstring(L, span.unit);
    lua_pushinteger(L, span.amount);
    return 9;
}

static int profile_set_waiting(lua_State *L) {
    dpt_profile_set_waiting(lua_toboolean(L, 1));
    return 0;
}

static int profile_take(lua_State *L) {
    const dpt_profile_row *rows = NULL;
    const int count = dpt_profile_take(&rows);
    lua_createtable(L, count, 0);
    for (int index = 0; index < count; index++) {
        lua_createtable(L, 0, 4);
        dpt_lua_set_string(L, "name", rows[index].name);
        dpt_lua_set_string(L, "phase", rows[index].phase);
        dpt_lua_set_integer(L, "calls", rows[index].calls);
        lua_pushnumber(L, rows[index].seconds);
        lua_setfield(L, -2, "seconds");
        lua_rawseti(L, -2, index + 1);
    }
    return 1;
}

static int clock_offset(lua_State *L) {
    double seconds = 0;
    dpt_lua_check(L, dpt_dist_clock_offset(&seconds));
    lua_pushnumber(L, seconds);
    return 1;
}

static int send_to_first(lua_State *L) {
    const int sender = (int)luaL_checkinteger(L, 1);
    const lua_Integer bytes = luaL_checkinteger(L, 2);
    size_t length = 0;
    char *text = (char *)luaL_checklstring(L, 3, &length);
    luaL_argcheck(L, bytes >= 0 && bytes <= INT32_MAX, 2, "too many bytes");
    luaL_argcheck(L, dpt_dist_rank() != sender || length == (size_t)bytes, 3, "wrong length");
    const bool receives = dpt_dist_rank() == 0 && sender != 0;
    luaL_Buffer buffer;
    char *data = receives ? luaL_buffinitsize(L, &buffer, bytes) : text;
    dpt_lua_check(L, dpt_dist_send_to_first(sender, data, (int)bytes));
    if (receives) {
        luaL_pushresultsize(&buffer, bytes);
    } else {
        lua_pushvalue(L, 3);
    }
    return 1;
}

void dpt_lua_open_trace(lua_State *L) {
    static const luaL_Reg functions[] = {
        {"trace_start", trace_start},     {"trace_stop", trace_stop},
        {"trace_discard", trace_discard}, {"trace_add", trace_add},
        {"trace_span", trace_span},       {"profile_set_waiting", profile_set_waiting},
        {"profile_take", profile_take},   {"clock_offset", clock_offset},
        {"send_to_first", send_to_first}, {NULL, NULL}};
    luaL_setfuncs(L, functions, 0);
}
