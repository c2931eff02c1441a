/* The `dptlua` command: a client of the public interface, like any other host.
 *
 * Outside the REPL, Ctrl-C keeps its default action, which ends even a long kernel at once. */
#include <lauxlib.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/command.h"
#include "cli/repl.h"
#include "dptlua.h"

enum { EXIT_USAGE = 2 };

static int fail(const char *message, int exit_status) {
    fflush(stdout); /* so that a log shared with stderr keeps its order */
    dptlua_job_fail(message, exit_status);
    return exit_status;
}

/* As in `lua`: the script's name is at 0, or the interpreter's if there is none. */
static void set_arg(lua_State *L, const dpt_command *command) {
    lua_newtable(L);
    for (int index = 0; index < command->count; index++) {
        lua_pushstring(L, command->words[index]);
        lua_rawseti(L, -2, index - command->script);
    }
    lua_setglobal(L, "arg");
}

/* Leaves alone a `dpt` that the user has set. */
static void set_dpt(lua_State *L) {
    lua_pushglobaltable(L);
    lua_pushliteral(L, "dpt");
    if (lua_rawget(L, -2) == LUA_TNIL) {
        lua_pushliteral(L, "dpt");
        lua_getglobal(L, "require");
        lua_pushliteral(L, "dptlua");
        lua_call(L, 1, 1);
        lua_rawset(L, -4);
    }
    lua_pop(L, 2);
}

static void run_code(lua_State *L, const char *code) {
    set_dpt(L);
    if (luaL_loadbuffer(L, code, strlen(code), "=(command line)") != LUA_OK) {
        lua_error(L);
    }
    lua_call(L, 0, 0);
}

static bool is_command(const char *word) {
    static const char *const commands[] = {"train", "eval", "predict", "inspect", "doctor", NULL};
    const char *const *command = commands;
    while (*command && strcmp(word, *command) != 0) {
        command++;
    }
    return *command != NULL;
}

/* A command is a module of the library that returns a function of its arguments. */
static void push_program(lua_State *L, const char *path) {
    if (path && is_command(path)) {
        lua_getglobal(L, "require");
        lua_pushfstring(L, "dptlua.commands.%s", path);
        lua_call(L, 1, 1);
    } else if (luaL_loadfile(L, path) != LUA_OK) {
        lua_error(L);
    }
}

static void run_script(lua_State *L, const dpt_command *command) {
    push_program(L, command->script_is_stdin ? NULL : command->words[command->script]);
    const int count = command->script ? command->count - command->script - 1 : 0;
    luaL_checkstack(L, count, "too many arguments");
    for (int index = 1; index <= count; index++) {
        lua_pushstring(L, command->words[command->script + index]);
    }
    lua_call(L, count, 0);
}

/* Makes globals of what a run with --interactive has left, and returns whether one has. */
static bool adopt_run_variables(lua_State *L) {
    const int top = lua_gettop(L);
    lua_getfield(L, LUA_REGISTRYINDEX, LUA_LOADED_TABLE);
    const bool has_any = lua_getfield(L, -1, "dptlua.interactive") == LUA_TTABLE &&
                         lua_getfield(L, -1, "variables") == LUA_TTABLE;
    for (lua_pushnil(L); has_any && lua_next(L, -2);) {
        lua_setglobal(L, lua_tostring(L, -2));
    }
    lua_settop(L, top);
    return has_any;
}

/* Everything that comes before the REPL, as a Lua function of the command. */
static int run_chunks(lua_State *L) {
    dpt_command *command = lua_touserdata(L, 1);
    set_arg(L, command);
    int position = 0;
    for (const char *code = NULL; (code = dpt_command_next_code(command, &position));) {
        run_code(L, code);
    }
    if (command->script || command->script_is_stdin) {
        run_script(L, command);
    }
    command->interactive |= adopt_run_variables(L);
    if (command->interactive) {
        set_dpt(L);
    }
    return 0;
}

static int inform(const dpt_command *command) {
    if (dptlua_job_rank() != 0) {
        return EXIT_SUCCESS;
    }
    if (command->help) {
        fputs(dpt_command_help, stdout);
    } else {
        printf("dptlua %s (%s)\n", dptlua_version(), LUA_RELEASE);
    }
    return EXIT_SUCCESS;
}

static int run(dptlua_runtime *runtime, dpt_command *command) {
    if (command->complaint[0]) {
        return fail(command->complaint, EXIT_USAGE);
    }
    if (command->help || command->version) {
        return inform(command);
    }
    if (dptlua_job_size() > 1 && command->script_is_stdin) {
        return fail(
            "only one rank can read standard input; on several, give a script file, -e or -i",
            EXIT_USAGE);
    }
    lua_State *L = dptlua_runtime_state(runtime);
    lua_pushcfunction(L, run_chunks);
    lua_pushlightuserdata(L, command);
    if (dptlua_runtime_call(runtime, 1, 0) != DPTLUA_OK) {
        return fail(lua_tostring(L, -1), EXIT_FAILURE);
    }
    const char *failure = command->interactive ? dpt_repl_run(runtime) : NULL;
    return failure ? fail(failure, EXIT_FAILURE) : EXIT_SUCCESS;
}

/* A launcher passes on what is typed through a pipe. */
static bool may_be_typed_to(void) {
    return isatty(STDIN_FILENO) || dptlua_job_size() > 1 || getenv("OMPI_COMM_WORLD_SIZE");
}

int main(int argc, char **argv) {
    /* A write past a limit on file sizes then fails with a message, as on a full disk. */
    signal(SIGXFSZ, SIG_IGN);
    dptlua_runtime *runtime = NULL;
    if (dptlua_runtime_create(&runtime) != DPTLUA_OK ||
        dptlua_runtime_allow_exit(runtime) != DPTLUA_OK) {
        return fail(dptlua_error_message(), EXIT_FAILURE);
    }
    dpt_command command = dpt_command_parse(argc, argv, may_be_typed_to());
    const int exit_status = run(runtime, &command);
    dptlua_runtime_destroy(runtime);
    return exit_status;
}
