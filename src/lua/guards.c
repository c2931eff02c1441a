/* What keeps a job from hanging or losing its work: patience, excuses, signals and checksums. */
#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "core/signals.h"
#include "dist/buckets.h"
#include "dist/dist.h"
#include "io/crc32c.h"
#include "lua/binding.h"

enum { MAX_LEVELS = 200 };

/* In the registry: how the library's sources begin, and what lets go of the state when it closes.
 */
static const char library_key = 0;
static const char sentinel_key = 0;

/* It allocates nothing, so it can neither fail nor run a finalizer. */
static void find_script_line(void *state, char *place, size_t bytes) {
    lua_State *L = state;
    if (!lua_checkstack(L, 1)) {
        return;
    }
    lua_rawgetp(L, LUA_REGISTRYINDEX, &library_key);
    const char *library = lua_tostring(L, -1);
    lua_Debug frame;
    for (int level = 0; level < MAX_LEVELS && lua_getstack(L, level, &frame); level++) {
        lua_getinfo(L, "Sl", &frame);
        if (frame.currentline > 0 && strncmp(frame.source, library, strlen(library)) != 0) {
            snprintf(place, bytes, "%s:%d", frame.short_src, frame.currentline);
            break;
        }
    }
    lua_pop(L, 1);
}

static int stop_locating(lua_State *L) {
    const dpt_locator current = dpt_dist_set_locator((dpt_locator){0});
    if (current.state != *(lua_State **)lua_touserdata(L, 1)) {
        dpt_dist_set_locator(current);
    }
    return 0;
}

static int locate_waits(lua_State *L) {
    luaL_checkstring(L, 1);
    lua_settop(L, 1);
    lua_rawsetp(L, LUA_REGISTRYINDEX, &library_key);
    if (lua_rawgetp(L, LUA_REGISTRYINDEX, &sentinel_key) != LUA_TNIL) {
        return 0;
    }
    lua_State *main_thread = dpt_lua_main_thread(L);
    *(lua_State **)lua_newuserdatauv(L, sizeof(lua_State *), 0) = main_thread;
    lua_newtable(L);
    lua_pushcfunction(L, stop_locating);
    lua_setfield(L, -2, "__gc");
    lua_setmetatable(L, -2);
    lua_rawsetp(L, LUA_REGISTRYINDEX, &sentinel_key);
    dpt_dist_set_locator((dpt_locator){find_script_line, main_thread});
    return 0;
}

static int set_patience(lua_State *L) {
    dpt_dist_set_patience((dpt_patience){luaL_checknumber(L, 1), luaL_checknumber(L, 2)});
    return 0;
}

static int set_buckets(lua_State *L) {
    dpt_buckets_configure((dpt_bucket_settings){luaL_checkinteger(L, 1), lua_toboolean(L, 2)});
    return 0;
}

static int set_excuse(lua_State *L) {
    static const char *const excuses[] = {"validation", "a checkpoint", "its files", "opening data",
                                          NULL};
    const char *excuse =
        lua_isnoneornil(L, 1) ? NULL : excuses[luaL_checkoption(L, 1, NULL, excuses)];
    lua_pushstring(L, dpt_dist_set_excuse(excuse));
    return 1;
}

static int note_progress(lua_State *L) {
    (void)L;
    dpt_dist_note_progress();
    return 0;
}

static int communication_seconds(lua_State *L) {
    lua_pushnumber(L, dpt_dist_seconds());
    return 1;
}

static int host_of(lua_State *L) {
    lua_pushstring(L, dpt_dist_host_of((int)luaL_checkinteger(L, 1)));
    return 1;
}

static int catch_signals(lua_State *L) {
    (lua_toboolean(L, 1) ? dpt_signals_catch : dpt_signals_release)();
    return 0;
}

static int caught_signal(lua_State *L) {
    const int number = dpt_signals_caught();
    const char *name = number == SIGUSR1 ? "SIGUSR1" : "SIGTERM";
    lua_pushstring(L, number == SIGINT ? "SIGINT" : name);
    return number != 0;
}

static dpt_status sum_bytes(const dpt_tensor *tensor, uint32_t *checksum) {
    DPT_SCOPED host = {0};
    DPT_TRY(dpt_lua_bring_to_host(tensor, &host));
    *checksum = dpt_crc32c_masked(dpt_tensor_data(&host), dpt_tensor_bytes(&host));
    return DPT_OK;
}

static int checksum(lua_State *L) {
    uint32_t sum = 0;
    dpt_lua_check(L, sum_bytes(dpt_lua_tensor(L, 1, "checksum"), &sum));
    lua_pushinteger(L, sum);
    return 1;
}

void dpt_lua_open_guards(lua_State *L) {
    static const luaL_Reg functions[] = {{"locate_waits", locate_waits},
                                         {"set_patience", set_patience},
                                         {"set_buckets", set_buckets},
                                         {"set_excuse", set_excuse},
                                         {"note_progress", note_progress},
                                         {"communication_seconds", communication_seconds},
                                         {"host_of", host_of},
                                         {"catch_signals", catch_signals},
                                         {"caught_signal", caught_signal},
                                         {"checksum", checksum},
                                         {NULL, NULL}};
    luaL_setfuncs(L, functions, 0);
}
