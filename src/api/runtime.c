/* The life of a runtime, and running scripts in it. */
#include <lualib.h>
#include <stdlib.h>
#include <string.h>

#include "api/host.h"
#include "api/library.h"
#include "api/traceback.h"
#include "core/binary.h"
#include "dist/dist.h"
#include "lua/hosting.h"

static int runtime_count;

/* Stands in for os.exit, which is its upvalue. */
static int guarded_exit(lua_State *L) {
    if (dpt_lua_is_hosted(L)) {
        dpt_lua_raise(L, "os.exit with status %s would end the host program",
                      lua_isnoneornil(L, 1) ? "0" : luaL_tolstring(L, 1, NULL));
    }
    lua_pushvalue(L, lua_upvalueindex(1));
    lua_insert(L, 1);
    lua_call(L, lua_gettop(L) - 1, 0);
    return 0;
}

static int prepare_state(lua_State *L) {
    const dptlua_runtime *runtime = lua_touserdata(L, 1);
    luaL_checkversion(L);
    dpt_lua_set_hosted(L, true);
    if (runtime->owns_state) {
        luaL_openlibs(L);
        lua_getglobal(L, "os");
        lua_getfield(L, -1, "exit");
        lua_pushcclosure(L, guarded_exit, 1);
        lua_setfield(L, -2, "exit");
        lua_gc(L, LUA_GCGEN, 0, 0);
    }
    dpt_library_install(L);
    return 0;
}

/* Makes a state if `state` is NULL. */
static dptlua_status open_runtime(lua_State *state, dptlua_runtime **runtime) {
    if (dpt_host_join_job() != DPT_OK) {
        return DPTLUA_FAILED;
    }
    dpt_binary_share_library_of((void (*)(void))lua_gettop);
    dptlua_runtime *opened = calloc(1, sizeof *opened);
    lua_State *own = opened && !state ? luaL_newstate() : NULL;
    if (!opened || !(state || own)) {
        free(opened);
        return dpt_host_status(DPT_FAIL_NO_MEMORY());
    }
    *opened = (dptlua_runtime){.state = state ? state : own, .owns_state = !state};
    if (dpt_host_protect(opened, prepare_state, opened) != DPTLUA_OK) {
        if (own) {
            lua_close(own);
        }
        free(opened);
        return DPTLUA_FAILED;
    }
    if (runtime_count++ == 0) {
        /* A collective cannot be called off, so a timeout could only end the host. */
        dpt_dist_set_patience((dpt_patience){.warning = DPT_USUAL_STALL_WARNING});
    }
    *runtime = opened;
    return DPTLUA_OK;
}

dptlua_status dptlua_runtime_create(dptlua_runtime **runtime) {
    DPT_HOST_REQUIRE(runtime, "the place for the runtime is NULL");
    *runtime = NULL;
    return open_runtime(NULL, runtime);
}

dptlua_status dptlua_runtime_attach(lua_State *state, dptlua_runtime **runtime) {
    DPT_HOST_REQUIRE(runtime, "the place for the runtime is NULL");
    *runtime = NULL;
    DPT_HOST_REQUIRE(state, "the state is NULL");
    DPT_HOST_REQUIRE(lua_checkstack(state, 1), "out of memory");
    /* A coroutine could be collected before the runtime is destroyed. */
    return open_runtime(dpt_lua_main_thread(state), runtime);
}

dptlua_status dptlua_runtime_allow_exit(dptlua_runtime *runtime) {
    DPT_HOST_REQUIRE(runtime, "the runtime is NULL");
    DPT_HOST_REQUIRE(lua_checkstack(runtime->state, 1), "out of memory");
    dpt_lua_set_hosted(runtime->state, false);
    dpt_dist_set_patience((dpt_patience){DPT_USUAL_STALL_WARNING, DPT_USUAL_TIMEOUT});
    return DPTLUA_OK;
}

void dptlua_runtime_destroy(dptlua_runtime *runtime) {
    if (!runtime || runtime->calls > 0) {
        return;
    }
    dpt_host_unload_models(runtime);
    if (runtime->owns_state) {
        runtime->calls++; /* finalizers are scripts too */
        lua_close(runtime->state);
    }
    free(runtime);
    if (--runtime_count == 0) {
        dpt_host_leave_job();
    }
}

lua_State *dptlua_runtime_state(dptlua_runtime *runtime) {
    return runtime ? runtime->state : NULL;
}

dptlua_status dptlua_runtime_call(dptlua_runtime *runtime, int argument_count, int result_count) {
    DPT_HOST_REQUIRE(runtime, "the runtime is NULL");
    lua_State *L = runtime->state;
    DPT_HOST_REQUIRE(argument_count >= 0 && argument_count < lua_gettop(L),
                     "the stack does not hold a function and that many arguments");
    DPT_HOST_REQUIRE(result_count >= LUA_MULTRET && result_count < SHRT_MAX,
                     "the count of results is out of range");
    DPT_HOST_REQUIRE(lua_checkstack(L, result_count + 2), "out of memory");
    const int handler = lua_gettop(L) - argument_count;
    lua_pushcfunction(L, dpt_traceback_add);
    lua_insert(L, handler);
    runtime->calls++;
    const int outcome = lua_pcall(L, argument_count, result_count, handler);
    runtime->calls--;
    lua_remove(L, handler);
    return outcome == LUA_OK ? DPTLUA_OK : DPT_FAIL(DPTLUA_FAILED, "%s", lua_tostring(L, -1));
}

dptlua_status dpt_host_protect(dptlua_runtime *runtime, lua_CFunction body, void *request) {
    lua_State *L = runtime->state;
    if (!lua_checkstack(L, 2)) {
        return dpt_host_status(DPT_FAIL_NO_MEMORY());
    }
    const int top = lua_gettop(L);
    lua_pushcfunction(L, body);
    lua_pushlightuserdata(L, request);
    const dptlua_status status = dptlua_runtime_call(runtime, 1, 0);
    lua_settop(L, top);
    return status;
}

typedef struct script {
    const char *path;
    const char *const *arguments;
} script;

static int run_file(lua_State *L) {
    const script *given = lua_touserdata(L, 1);
    lua_newtable(L);
    const int arg = lua_gettop(L);
    lua_pushliteral(L, "dptlua"); /* dpt.cli knows a script by the interpreter before it */
    lua_rawseti(L, arg, -1);
    lua_pushstring(L, given->path);
    lua_rawseti(L, arg, 0);
    if (luaL_loadfile(L, given->path) != LUA_OK) {
        return lua_error(L);
    }
    int count = 0;
    while (given->arguments && given->arguments[count]) {
        luaL_checkstack(L, LUA_MINSTACK, "too many arguments");
        lua_pushstring(L, given->arguments[count++]);
        lua_pushvalue(L, -1);
        lua_rawseti(L, arg, count);
    }
    lua_pushvalue(L, arg);
    lua_setglobal(L, "arg");
    lua_call(L, count, 0);
    return 0;
}

dptlua_status dptlua_runtime_run_file(dptlua_runtime *runtime, const char *path,
                                      const char *const *arguments) {
    DPT_HOST_REQUIRE(runtime, "the runtime is NULL");
    DPT_HOST_REQUIRE(path, "the path is NULL");
    return dpt_host_protect(runtime, run_file, &(script){path, arguments});
}

static int run_code(lua_State *L) {
    const char *code = lua_touserdata(L, 1);
    if (luaL_loadbuffer(L, code, strlen(code), "=(host's code)") != LUA_OK) {
        return lua_error(L);
    }
    lua_call(L, 0, 0);
    return 0;
}

dptlua_status dptlua_runtime_run_code(dptlua_runtime *runtime, const char *code) {
    DPT_HOST_REQUIRE(runtime, "the runtime is NULL");
    DPT_HOST_REQUIRE(code, "the code is NULL");
    return dpt_host_protect(runtime, run_code, (void *)code);
}
