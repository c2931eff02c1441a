#include "cli/repl.h"

#include <lauxlib.h>
#include <signal.h>

#include "cli/console.h"
#include "cli/interrupt.h"

typedef struct repl {
    dptlua_runtime *runtime;
    dpt_console *console;
} repl;

/* The arguments of `read_line`, which stay on the stack while the console reads. */
enum { PROMPT = 1, COMPLETER };

static dpt_completion complete(void *state, const char *text) {
    lua_State *L = state;
    lua_settop(L, COMPLETER);
    lua_pushvalue(L, COMPLETER);
    lua_pushstring(L, text);
    if (lua_pcall(L, 1, 2, 0) != LUA_OK) {
        return (dpt_completion){0};
    }
    return (dpt_completion){.addition = lua_tostring(L, -2), .choices = lua_tostring(L, -1)};
}

/* With input from a file or a pipe, Ctrl-C should end the process. It is taken afresh each time, in
 * case an entry has put in a handler of its own. */
static void take_ctrl_c(const repl *repl) {
    if (dpt_console_is_terminal(repl->console)) {
        dpt_interrupt_catch();
    }
}

/* Returns the line, false if it was cancelled, or nil at the end of the input. */
static int read_line(lua_State *L) {
    const repl *repl = lua_touserdata(L, lua_upvalueindex(1));
    const char *line = NULL;
    take_ctrl_c(repl);
    const dpt_input input = dpt_console_read(repl->console, luaL_checkstring(L, PROMPT),
                                             (dpt_completer){complete, L}, &line);
    if (input == DPT_INPUT_CANCELLED) {
        lua_pushboolean(L, false);
    } else {
        lua_pushstring(L, input == DPT_INPUT_LINE ? line : NULL);
    }
    return 1;
}

/* As pcall, but Ctrl-C interrupts it and a message has its traceback. */
static int call(lua_State *L) {
    const repl *repl = lua_touserdata(L, lua_upvalueindex(1));
    lua_pushcfunction(L, dpt_interrupt_call);
    lua_insert(L, 1);
    const dptlua_status status = dptlua_runtime_call(repl->runtime, lua_gettop(L) - 1, LUA_MULTRET);
    dpt_interrupt_disarm();
    luaL_checkstack(L, 1, "too many results");
    lua_pushboolean(L, status == DPTLUA_OK);
    lua_insert(L, 1);
    return lua_gettop(L);
}

static int run_loop(lua_State *L) {
    static const luaL_Reg functions[] = {{"read_line", read_line}, {"call", call}, {NULL, NULL}};
    const repl *repl = lua_touserdata(L, 1);
    dpt_interrupt_watch_coroutines(L);
    lua_getglobal(L, "require");
    lua_pushliteral(L, "dptlua.repl");
    lua_call(L, 1, 1);
    lua_newtable(L);
    lua_pushvalue(L, 1);
    luaL_setfuncs(L, functions, 1);
    lua_pushboolean(L, dpt_console_is_terminal(repl->console));
    lua_setfield(L, -2, "is_terminal");
    lua_call(L, 1, 0);
    return 0;
}

const char *dpt_repl_run(dptlua_runtime *runtime) {
    repl repl = {runtime, dpt_console_open()};
    if (!repl.console) {
        return "cannot open the REPL: out of memory";
    }
    struct sigaction previous;
    sigaction(SIGINT, NULL, &previous);
    lua_State *L = dptlua_runtime_state(runtime);
    lua_pushcfunction(L, run_loop);
    lua_pushlightuserdata(L, &repl);
    const dptlua_status status = dptlua_runtime_call(runtime, 1, 0);
    sigaction(SIGINT, &previous, NULL);
    dpt_console_close(repl.console);
    return status == DPTLUA_OK ? NULL : lua_tostring(L, -1);
}
