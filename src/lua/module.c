/* Opens the module, and ties the pool to this state's collector for as long as the state lives. */
#include <stdlib.h>

#include "backend/devices.h"
#include "core/context.h"
#include "core/pool.h"
#include "core/signals.h"
#include "core/threads.h"
#include "dist/buckets.h"
#include "dist/dist.h"
#include "lua/binding.h"
#include "lua/data.h"
#include "lua/hosting.h"

/* A state that has opened the module. */
typedef struct tenant {
    lua_State *state;
    int live_kilobytes; /* of its heap, after the last full collection that the pool asked for */
    struct tenant *next;
} tenant;

static tenant *tenants;

/* A minor collection on request is never made a major one, and it puts off Lua's own next. Old
 * garbage would pile up for ever, so keep Lua's rule: a full one once the heap has doubled. */
static void collect_in(tenant *each, bool full) {
    if (!full) {
        lua_gc(each->state, LUA_GCSTEP, 0);
    }
    if (full || lua_gc(each->state, LUA_GCCOUNT) / 2 > each->live_kilobytes) {
        lua_gc(each->state, LUA_GCCOLLECT);
        each->live_kilobytes = lua_gc(each->state, LUA_GCCOUNT);
    }
}

static void collect(void *unused, bool full) {
    (void)unused;
    for (tenant *each = tenants; each; each = each->next) {
        /* It is not running inside a finalizer, or when the script has stopped it. */
        if (lua_gc(each->state, LUA_GCISRUNNING) == 1) {
            collect_in(each, full);
        }
    }
}

lua_State *dpt_lua_main_thread(lua_State *L) {
    lua_rawgeti(L, LUA_REGISTRYINDEX, LUA_RIDX_MAINTHREAD);
    lua_State *thread = lua_tothread(L, -1);
    lua_pop(L, 1);
    return thread;
}

/* The host keeps no thread of ours, and its next state starts as the first did. */
static void reset_process(void) {
    dpt_pool_set_collector((dpt_collector){0});
    dpt_threads_set_count(1);
    dpt_context_swap((dpt_context){0});
    dpt_lua_forget_default_device();
    dpt_buckets_configure((dpt_bucket_settings){0});
    dpt_signals_forget();
}

static int remove_tenant(lua_State *L) {
    const tenant *leaving = lua_touserdata(L, 1);
    for (tenant **link = &tenants; *link; link = &(*link)->next) {
        if (*link == leaving) {
            *link = leaving->next;
            break;
        }
    }
    if (!tenants) {
        reset_process();
    }
    dpt_pool_trim(dpt_device_cpu());
    return 0;
}

/* Made before any tensor, the tenant is finalised after all of them. */
static void add_tenant(lua_State *L) {
    tenant *added = lua_newuserdatauv(L, sizeof *added, 0);
    lua_newtable(L);
    lua_pushcfunction(L, remove_tenant);
    lua_setfield(L, -2, "__gc");
    lua_setmetatable(L, -2);
    luaL_ref(L, LUA_REGISTRYINDEX);
    *added = (tenant){.state = dpt_lua_main_thread(L), .next = tenants};
    tenants = added;
    dpt_pool_set_collector((dpt_collector){collect, NULL});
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
    if (!tenants) {
        dpt_threads_set_count(default_threads());
    }
    add_tenant(L);
    lua_newtable(L);
    dpt_lua_open_errors(L);
    dpt_lua_open_runtime(L);
    dpt_lua_open_trace(L);
    dpt_lua_open_rehearsal(L);
    dpt_lua_open_hosting(L);
    dpt_lua_open_interactive(L);
    dpt_lua_open_devices(L);
    dpt_lua_open_tensor(L);
    dpt_lua_open_creation(L);
    dpt_lua_open_ops(L);
    dpt_lua_open_dist(L);
    dpt_lua_open_messages(L);
    dpt_lua_open_guards(L);
    dpt_lua_open_optim(L);
    dpt_lua_open_vectors(L);
    dpt_lua_open_hdf5(L);
    dpt_lua_open_arrays(L);
    dpt_lua_open_download(L);
    dpt_lua_open_data(L);
    return 1;
}
