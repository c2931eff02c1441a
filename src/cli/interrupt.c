/* Setting a hook is all that Lua allows in a signal handler, and hooks don't fire in C. So an op
 * always ends before the error is raised, and leaves its tensors whole. */
#include "cli/interrupt.h"

#include <signal.h>
#include <stdbool.h>
#include <time.h>
#include <unistd.h>

enum { PRESSES_TO_WARN = 2, PRESSES_TO_END = 3, INSTRUCTIONS_BETWEEN_LOOKS = 100 };

/* A pcall may swallow the error, so it is raised again: first after pauses, in which code that only
 * tidies up and passes it on can do so, and then at every instruction. */
enum { PAUSES = 4 };
static const double PAUSE_SECONDS = 0.25;

static lua_State *volatile armed;
static volatile sig_atomic_t unanswered_presses;
static int times_raised;
static double raise_again_at;

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

/* Once an error has left the entry, its frames are gone, though variables may still be closing. */
static bool is_in_entry(lua_State *L) {
    lua_Debug frame;
    bool is_found = false;
    for (int level = 0; !is_found && lua_getstack(L, level, &frame); level++) {
        lua_getinfo(L, "f", &frame);
        is_found = lua_tocfunction(L, -1) == dpt_interrupt_call;
        lua_pop(L, 1);
    }
    return is_found;
}

static void raise_if_pressed(lua_State *L, lua_Debug *frame) {
    (void)frame;
    if (unanswered_presses == 0 && (times_raised == 0 || now() < raise_again_at)) {
        return;
    }
    if (unanswered_presses == 0 && !is_in_entry(armed)) {
        times_raised = 0;
        return;
    }
    unanswered_presses = 0;
    raise_again_at = ++times_raised <= PAUSES ? now() + PAUSE_SECONDS : 0;
    lua_pushliteral(L, "interrupted");
    lua_error(L);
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
        lua_sethook(coroutine, raise_if_pressed, LUA_MASKCOUNT, INSTRUCTIONS_BETWEEN_LOOKS);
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

int dpt_interrupt_call(lua_State *L) {
    armed = L;
    lua_call(L, lua_gettop(L) - 1, LUA_MULTRET);
    return lua_gettop(L);
}

void dpt_interrupt_disarm(void) {
    lua_State *L = armed;
    armed = NULL;
    unanswered_presses = 0;
    times_raised = 0;
    if (L && lua_gethook(L) == raise_if_pressed) {
        lua_sethook(L, NULL, 0, 0);
    }
}
