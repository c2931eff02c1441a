/* Opens the module, and ties the pool to this state's collector for as long as the state lives. */
#include <stdlib.h>

#include "backend/devices.h"
#include "core/pool.h"
#include "core/threads.h"
#include "dist/dist.h"
#include "lua/binding.h"
#include "lua/data.h"

static void collect(void *state, bool full) {
    /* It is not running inside a finalizer, or when the script has stopped it. */
    if (lua_gc(state, LUA_GCISRUNNING) == 1) {
        lua_gc(state, full ? LUA_GCCOLLECT : LUA_GCSTEP, 0);
    }
}

static lua_State *main_thread(lua_State *L) {
    lua_rawgeti(L, LUA_REGISTRYINDEX, LUA_RIDX_MAINTHREAD);
    lua_State *thread = lua_tothread(L, -1);
    lua_pop(L, 1);
    return thread;
}

static int detach_collector(lua_State *L) {
    const dpt_collector current = dpt_pool_set_collector((dpt_collector){0});
    if (current.state != main_thread(L)) {
        dpt_pool_set_collector(current);
    }
    dpt_pool_trim(dpt_device_cpu());
    return 0;
}

/* Made before any tensor, the sentinel is finalised after all of them. */
static void attach_collector(lua_State *L) {
    lua_newuserdatauv(L, 0, 0);
    lua_newtable(L);
    lua_pushcfunction(L, detach_collector);
    lua_setfield(L, -2, "__gc");
    lua_setmetatable(L, -2);
    luaL_ref(L, LUA_REGISTRYINDEX);
    dpt_pool_set_collector((dpt_collector){collect, main_thread(L)});
}

void dpt_lua_define_class(lua_State *L, const char *name, const luaL_Reg *methods) {
    luaL_newmetatable(L, name);
    luaL_setfuncs(L, methods, 0);
    lua_pushvalue(L, -1);
    lua_setfield(L, -2, "__index");
    lua_pop(L, 1);
}

static int default_threads(void) {
    const char *setting = getenv("OMP_NUM_THREADS");
    const long wanted = setting ? strtol(setting, NULL, 10) : 0;
    return (int)dpt_min(wanted > 0 ? wanted : dpt_dist_core_share().threads, DPT_MAX_THREADS);
}

int luaopen_dptlua_core(lua_State *L) {
    dpt_lua_check(L, dpt_dist_start());
    dpt_lua_check(L, dpt_cpu_start());
    dpt_threads_set_count(default_threads());
    attach_collector(L);
    lua_newtable(L);
    dpt_lua_open_errors(L);
    dpt_lua_open_runtime(L);
    dpt_lua_open_draws(L);
    dpt_lua_open_interactive(L);
    dpt_lua_open_devices(L);
    dpt_lua_open_tensor(L);
    dpt_lua_open_creation(L);
    dpt_lua_open_ops(L);
    dpt_lua_open_dist(L);
    dpt_lua_open_messages(L);
    dpt_lua_open_optim(L);
    dpt_lua_open_vectors(L);
    dpt_lua_open_hdf5(L);
    dpt_lua_open_download(L);
    dpt_lua_open_data(L);
    return 1;
}
