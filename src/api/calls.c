/* Calls from the host to a script, and back.
 *
 * Tensors in passage are listed outside the protected call, so that an error leaks none. */
#include "api/host.h"

/* Lua keeps a count of results in a short. */
enum { MAX_RESULTS = 1000 };

typedef struct invocation {
    const char *name;
    dptlua_tensor *const *arguments;
    dptlua_tensor **results;
    int argument_count, result_count;
} invocation;

static int invoke(lua_State *L) {
    const invocation *call = lua_touserdata(L, 1);
    lua_settop(L, 0);
    if (lua_getglobal(L, call->name) == LUA_TNIL) {
        dpt_lua_raise(L, "there is no global function named \"%s\"", call->name);
    }
    for (int index = 0; index < call->argument_count; index++) {
        dpt_host_push_tensor(L, call->arguments[index]);
    }
    luaL_checkstack(L, call->result_count, "too many results");
    lua_call(L, call->argument_count, call->result_count);
    for (int index = 0; index < call->result_count; index++) {
        call->results[index] = dpt_host_read_tensor(L, index + 1, "result", index + 1, call->name);
    }
    return 0;
}

dptlua_status dptlua_runtime_invoke(dptlua_runtime *runtime, const char *name,
                                    dptlua_tensor *const *arguments, int argument_count,
                                    dptlua_tensor **results, int result_count) {
    DPT_HOST_REQUIRE(result_count >= 0 && result_count <= MAX_RESULTS,
                     "the count of results is out of range");
    DPT_HOST_REQUIRE(results || result_count == 0, "the place for the results is NULL");
    for (int index = 0; index < result_count; index++) {
        results[index] = NULL;
    }
    DPT_HOST_REQUIRE(runtime, "the runtime is NULL");
    DPT_HOST_REQUIRE(name, "the name is NULL");
    DPT_HOST_REQUIRE(argument_count >= 0, "the count of arguments is negative");
    for (int index = 0; index < argument_count; index++) {
        DPT_HOST_REQUIRE(arguments && arguments[index], "an argument is NULL");
    }
    invocation call = {name, arguments, results, argument_count, result_count};
    const dptlua_status status = dpt_host_protect(runtime, invoke, &call);
    if (status != DPTLUA_OK) {
        dpt_host_release_tensors(results, result_count);
    }
    return status;
}

typedef struct registration {
    const char *name;
    dptlua_callback *callback;
    void *context;
} registration;

typedef struct callback_call {
    const registration *registered;
    dptlua_tensor *arguments[DPTLUA_MAX_CALLBACK_VALUES], *results[DPTLUA_MAX_CALLBACK_VALUES];
} callback_call;

/* Takes the call, and then the script's arguments. */
static int call_back(lua_State *L) {
    callback_call *call = lua_touserdata(L, 1);
    const char *name = call->registered->name;
    const int argument_count = lua_gettop(L) - 1;
    if (argument_count > DPTLUA_MAX_CALLBACK_VALUES) {
        dpt_lua_raise(L, "%s takes at most %d arguments, not %d", name, DPTLUA_MAX_CALLBACK_VALUES,
                      argument_count);
    }
    for (int index = 0; index < argument_count; index++) {
        call->arguments[index] = dpt_host_read_tensor(L, index + 2, "argument", index + 1, name);
    }
    dpt_error_set("it failed, and gave no reason");
    if (call->registered->callback(call->registered->context, call->arguments, argument_count,
                                   call->results) != DPTLUA_OK) {
        dpt_lua_raise(L, "%s: %s", name, dpt_error_message());
    }
    int count = 0;
    while (count < DPTLUA_MAX_CALLBACK_VALUES && call->results[count]) {
        dpt_host_push_tensor(L, call->results[count++]);
    }
    return count;
}

/* What the script calls. Its upvalues are the registration and the name that that points to. */
static int call_back_and_release(lua_State *L) {
    callback_call call = {.registered = lua_touserdata(L, lua_upvalueindex(1))};
    lua_pushcfunction(L, call_back);
    lua_pushlightuserdata(L, &call);
    lua_rotate(L, 1, 2);
    const int outcome = lua_pcall(L, lua_gettop(L) - 1, LUA_MULTRET, 0);
    dpt_host_release_tensors(call.arguments, DPTLUA_MAX_CALLBACK_VALUES);
    dpt_host_release_tensors(call.results, DPTLUA_MAX_CALLBACK_VALUES);
    return outcome == LUA_OK ? lua_gettop(L) : lua_error(L);
}

static int register_callback(lua_State *L) {
    const registration *given = lua_touserdata(L, 1);
    registration *kept = lua_newuserdatauv(L, sizeof *kept, 0);
    *kept = (registration){lua_pushstring(L, given->name), given->callback, given->context};
    lua_pushcclosure(L, call_back_and_release, 2);
    lua_setglobal(L, given->name);
    return 0;
}

dptlua_status dptlua_runtime_register(dptlua_runtime *runtime, const char *name,
                                      dptlua_callback *callback, void *context) {
    DPT_HOST_REQUIRE(runtime, "the runtime is NULL");
    DPT_HOST_REQUIRE(name, "the name is NULL");
    DPT_HOST_REQUIRE(callback, "the callback is NULL");
    return dpt_host_protect(runtime, register_callback, &(registration){name, callback, context});
}
