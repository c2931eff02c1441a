/* Setting a hook is all that Lua allows in a signal handler, and hooks don't fire in C. So an op
 * always ends before the error is raised, and leaves its tensors whole. */
#include "cli/interrupt.h"

#include <signal.h>
#include <stdbool.h>
#include <unistd.h>

enum { PRESSES_TO_WARN = 2, PRESSES_TO_END = 3, INSTRUCTIONS_BETWEEN_LOOKS = 100 };

static lua_State *volatile armed;
static volatile sig_atomic_t unanswered_presses;

/* The resumer of a coroutine gets its error as a result, so the press stands for it as well. */
static void raise_and_repeat(lua_State *L, lua_Debug *frame) {
    (void)frame;
    if (unanswered_presses > 0) {
        lua_pushliteral(L, "interrupted");
        lua_error(L);
    }
}

/* Raises only once, so that what closes on the way out can run. */
static void raise_if_pressed(lua_State *L, lua_Debug *frame) {
    (void)frame;
    if (L == armed) {
        lua_sethook(L, NULL, 0, 0);
    }
    if (unanswered_presses > 0) {
        unanswered_presses = 0;
        lua_pushliteral(L, "interrupted");
        lua_error(L);
    }
}

static void press(int signal_number) {
    static const char warning[] = "\nWaiting for the op in hand. Ctrl-C again ends the process.\n";
    lua_State *L = armed;
    if (!L) {
        return;
    }
    unanswered_presses++;
    if (unanswered_presses == PRESSES_TO_WARN) {
        (void)!write(STDERR_FILENO, warning, sizeof warning - 1);
    } else if (unanswered_presses == PRESSES_TO_END) {
        signal(signal_number, SIG_DFL);
        raise(signal_number);
    }
    lua_sethook(L, raise_if_pressed, LUA_MASKCOUNT, 1);
}

void dpt_interrupt_catch(void) {
    const struct sigaction action = {.sa_handler = press};
    sigaction(SIGINT, &action, NULL);
}

/* Stands for coroutine.create or wrap, its upvalue. The handler cannot know which coroutine is
 * running, so each looks for itself. */
static int make_watched(lua_State *L) {
    lua_pushvalue(L, lua_upvalueindex(1));
    lua_insert(L, 1);
    lua_call(L, lua_gettop(L) - 1, 1);
    const bool is_wrapped = lua_isfunction(L, 1) && lua_getupvalue(L, 1, 1);
    lua_State *coroutine = lua_tothread(L, is_wrapped ? 2 : 1);
    if (coroutine) {
        lua_sethook(coroutine, is_wrapped ? raise_if_pressed : raise_and_repeat, LUA_MASKCOUNT,
                    INSTRUCTIONS_BETWEEN_LOOKS);
    }
    lua_settop(L, 1);
    return 1;
}

void dpt_interrupt_watch_coroutines(lua_State *L) {
    static const char *const makers[] = {"create", "wrap", NULL};
    const bool has_library = lua_getglobal(L, "coroutine") == LUA_TTABLE;
    for (const char *const *name = makers; has_library && *name; name++) {
        lua_getfield(L, -1, *name);
        lua_pushcclosure(L, make_watched, 1);
        lua_setfield(L, -2, *name);
    }
    lua_pop(L, 1);
}

void dpt_interrupt_arm(lua_State *L) {
    armed = L;
}

void dpt_interrupt_disarm(void) {
    lua_State *L = armed;
    armed = NULL;
    unanswered_presses = 0;
    if (lua_gethook(L) == raise_if_pressed) {
        lua_sethook(L, NULL, 0, 0);
    }
}
