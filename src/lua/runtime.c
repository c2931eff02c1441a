/* Switches and gauges of the whole process. */
#include <sys/ioctl.h>
#include <time.h>
#include <unistd.h>

#include "backend/devices.h"
#include "core/context.h"
#include "core/machine.h"
#include "core/pool.h"
#include "core/threads.h"
#include "lua/binding.h"
#include "ops/tape.h"

static int seed(lua_State *L) {
    dpt_context_set_seed(dpt_lua_integer(L, 1, "seed: the seed"));
    return 0;
}

static int current_seed(lua_State *L) {
    lua_pushinteger(L, (lua_Integer)dpt_context_seed());
    return 1;
}

/* tensors_drawn([count]) returns the count that it replaces. */
static int tensors_drawn(lua_State *L) {
    const bool sets = !lua_isnoneornil(L, 1);
    const lua_Integer count = luaL_optinteger(L, 1, 0);
    dpt_context context = dpt_context_swap((dpt_context){0});
    const uint64_t previous = context.tensors_drawn;
    context.tensors_drawn = sets ? (uint64_t)count : previous;
    dpt_context_swap(context);
    lua_pushinteger(L, (lua_Integer)previous);
    return 1;
}

static int share(lua_State *L) {
    const dpt_share *current = dpt_context_share();
    if (!current) {
        return 0;
    }
    lua_pushinteger(L, current->count);
    lua_pushinteger(L, current->total);
    return 2;
}

static int set_recording(lua_State *L) {
    lua_pushboolean(L, dpt_tape_set_recording(lua_toboolean(L, 1)));
    return 1;
}

static int set_recomputing(lua_State *L) {
    lua_pushboolean(L, dpt_tape_set_recomputing(lua_toboolean(L, 1)));
    return 1;
}

static int set_tracing(lua_State *L) {
    lua_pushboolean(L, dpt_op_set_tracing(lua_toboolean(L, 1)));
    return 1;
}

static int threads(lua_State *L) {
    lua_pushinteger(L, dpt_threads_count());
    return 1;
}

static int set_threads(lua_State *L) {
    dpt_threads_set_count((int)dpt_lua_bounded(L, 1, "threads", 1, DPT_MAX_THREADS));
    return 0;
}

static int memory(lua_State *L) {
    const dpt_pool_usage usage = dpt_pool_measure(dpt_device_cpu());
    lua_newtable(L);
    dpt_lua_set_integer(L, "live", (int64_t)usage.live);
    dpt_lua_set_integer(L, "held", (int64_t)usage.held);
    dpt_lua_set_integer(L, "resident", (int64_t)dpt_machine_resident_memory());
    dpt_lua_set_integer(L, "peak", (int64_t)dpt_machine_peak_memory());
    return 1;
}

static int clock_seconds(lua_State *L) {
    lua_pushnumber(L, dpt_machine_clock());
    return 1;
}

/* A signal ends it early. */
static int sleep_seconds(lua_State *L) {
    const double seconds = dpt_lua_number(L, 1, "sleep: the seconds");
    luaL_argcheck(L, seconds >= 0 && seconds <= INT32_MAX, 1, "out of range");
    const time_t whole = (time_t)seconds;
    nanosleep(&(struct timespec){whole, (long)((seconds - (double)whole) * 1e9)}, NULL);
    return 0;
}

static int terminal_width(lua_State *L) {
    struct winsize window = {0};
    lua_pushinteger(L, ioctl(STDOUT_FILENO, TIOCGWINSZ, &window) == 0 ? window.ws_col : 0);
    return 1;
}

static int available_memory(lua_State *L) {
    dpt_device *device = dpt_lua_device(L, 1, "the device");
    const size_t bytes = device->table->available(device);
    if (bytes >= INT64_MAX) {
        lua_pushnil(L);
    } else {
        lua_pushinteger(L, (lua_Integer)bytes);
    }
    return 1;
}

void dpt_lua_open_runtime(lua_State *L) {
    static const luaL_Reg functions[] = {{"seed", seed},
                                         {"current_seed", current_seed},
                                         {"tensors_drawn", tensors_drawn},
                                         {"share", share},
                                         {"set_recording", set_recording},
                                         {"set_recomputing", set_recomputing},
                                         {"set_tracing", set_tracing},
                                         {"threads", threads},
                                         {"set_threads", set_threads},
                                         {"memory", memory},
                                         {"clock", clock_seconds},
                                         {"sleep", sleep_seconds},
                                         {"terminal_width", terminal_width},
                                         {"available_memory", available_memory},
                                         {NULL, NULL}};
    luaL_setfuncs(L, functions, 0);
    dpt_lua_set_string(L, "version", DPT_VERSION);
}
