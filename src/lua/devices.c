/* Choosing, checking and describing devices. */
#include "backend/devices.h"

#include <string.h>

#include "backend/card_usage.h"
#include "backend/plugin_load.h"
#include "core/context.h"
#include "core/pool.h"
#include "dist/dist.h"
#include "io/hdf5.h"
#include "lua/binding.h"
#include "ops/tape.h"

/* Its address is the registry's key for the Lua function that must pass a card before its use. */
static const char inspector_key = 0;

static dpt_device *default_device;

dpt_device *dpt_lua_default_device(void) {
    return default_device ? default_device : dpt_device_cpu();
}

void dpt_lua_forget_default_device(void) {
    default_device = NULL;
}

static dpt_device *find(lua_State *L, const char *name) {
    dpt_device *device = NULL;
    dpt_lua_check(L, dpt_device_find(name, dpt_dist_local_rank(), &device));
    return device;
}

dpt_device *dpt_lua_device(lua_State *L, int index, const char *what) {
    if (lua_isnoneornil(L, index)) {
        return dpt_lua_default_device();
    }
    dpt_device *device = find(L, dpt_lua_string(L, index, what));
    if (!device->is_host) {
        lua_rawgetp(L, LUA_REGISTRYINDEX, &inspector_key);
        lua_pushstring(L, device->name);
        lua_call(L, 1, 0);
    }
    return device;
}

static int set_inspector(lua_State *L) {
    lua_settop(L, 1);
    lua_rawsetp(L, LUA_REGISTRYINDEX, &inspector_key);
    return 0;
}

/* Returns its name, and a card's description or the reason why "auto" took none. */
static int open_device(lua_State *L) {
    const char *name = dpt_lua_string(L, 1, "the device");
    const dpt_device *device = find(L, name);
    const char *reason = strcmp(name, "auto") == 0 ? dpt_error_message() : NULL;
    lua_pushstring(L, device->name);
    lua_pushstring(L, device->is_host ? reason : device->description);
    return 2;
}

/* Returns the name of the one that it replaces; without an argument it changes nothing. */
static int set_default_device(lua_State *L) {
    const char *previous = dpt_lua_default_device()->name;
    default_device = dpt_lua_device(L, 1, "the device");
    lua_pushstring(L, previous);
    return 1;
}

static int set_arithmetic(lua_State *L) {
    dpt_device *device = find(L, dpt_lua_string(L, 1, "the device"));
    device->arithmetic = (dpt_arithmetic){lua_toboolean(L, 2), lua_toboolean(L, 3)};
    return 0;
}

static int synchronize(lua_State *L) {
    dpt_device *card = dpt_device_card();
    if (card) {
        dpt_lua_check(L, card->table->synchronize(card, DPT_STREAM_COMPUTE));
    }
    return 0;
}

static int card_memory(lua_State *L) {
    if (!dpt_device_card()) {
        return 0;
    }
    lua_pushinteger(L, (lua_Integer)dpt_pool_measure(dpt_device_card()).held);
    return 1;
}

static int card_usage(lua_State *L) {
    dpt_card_usage usage;
    if (!dpt_device_card() || !dpt_card_usage_read(dpt_device_card(), &usage)) {
        return 0;
    }
    lua_pushnumber(L, usage.busy_percent);
    lua_pushnumber(L, usage.used_bytes);
    return 2;
}

/* Calls a function as if in a new script, and leaves the draws, batch and modes as they were. */
static int isolated(lua_State *L) {
    const dpt_context context = dpt_context_swap((dpt_context){0});
    const bool was_recording = dpt_tape_set_recording(true);
    const bool was_tracing = dpt_op_set_tracing(false);
    const int outcome = lua_pcall(L, lua_gettop(L) - 1, LUA_MULTRET, 0);
    dpt_op_set_tracing(was_tracing);
    dpt_tape_set_recording(was_recording);
    dpt_context_swap(context);
    return outcome == LUA_OK ? lua_gettop(L) : lua_error(L);
}

static int simd_available(lua_State *L) {
    const dpt_cpu_report report = dpt_cpu_describe();
    lua_newtable(L);
    for (int index = 0; index < report.usable_count; index++) {
        lua_pushstring(L, report.usable[index]);
        lua_rawseti(L, -2, index + 1);
    }
    return 1;
}

static int set_simd(lua_State *L) {
    const char *previous = dpt_cpu_describe().simd;
    dpt_lua_check(L, dpt_cpu_choose(dpt_lua_string(L, 1, "the vector code")));
    lua_pushstring(L, previous);
    return 1;
}

static int cpu(lua_State *L) {
    const dpt_cpu_report report = dpt_cpu_describe();
    lua_newtable(L);
    dpt_lua_set_string(L, "simd", report.simd);
    dpt_lua_set_string(L, "blas", report.blas);
    dpt_lua_set_string(L, "blas_kernel", report.blas_kernel);
    dpt_lua_set_string(L, "lua", LUA_RELEASE);
    dpt_lua_set_string(L, "mpi", dpt_dist_library());
    dpt_lua_set_string(L, "hdf5", dpt_hdf5_library());
    return 1;
}

/* A list of the cards' descriptions, with the `libraries` and any `problem`. It opens none. */
static int cards(lua_State *L) {
    lua_newtable(L);
    const dpt_plugin *plugin = NULL;
    int count = 0;
    dpt_status status = dpt_plugin_load(&plugin);
    if (status == DPT_OK) {
        dpt_lua_set_string(L, "libraries", plugin->describe());
        status = plugin->count_cards(&count);
    }
    for (int index = 0; status == DPT_OK && index < count; index++) {
        const char *description = NULL;
        status = plugin->describe_card(index, &description);
        lua_pushstring(L, status == DPT_OK ? description : NULL);
        lua_rawseti(L, -2, index + 1);
    }
    dpt_lua_set_string(L, "problem", status == DPT_OK ? NULL : dpt_error_message());
    return 1;
}

void dpt_lua_open_devices(lua_State *L) {
    static const luaL_Reg functions[] = {{"set_inspector", set_inspector},
                                         {"open_device", open_device},
                                         {"set_default_device", set_default_device},
                                         {"set_arithmetic", set_arithmetic},
                                         {"synchronize", synchronize},
                                         {"card_memory", card_memory},
                                         {"card_usage", card_usage},
                                         {"isolated", isolated},
                                         {"simd_available", simd_available},
                                         {"set_simd", set_simd},
                                         {"cpu", cpu},
                                         {"cards", cards},
                                         {NULL, NULL}};
    luaL_setfuncs(L, functions, 0);
}
