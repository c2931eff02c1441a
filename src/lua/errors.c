/* Raising errors that point at the user's script and help to mend it. */
#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "lua/binding.h"

enum { MAX_WORD = 48, MAX_QUOTED = 40 };

/* Its address is the registry's key for the Lua function that adds a place to a message. */
static const char locator_key = 0;

void dpt_lua_raise(lua_State *L, const char *format, ...) {
    char message[DPT_MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    luaL_checkstack(L, 2, message);
    const bool has_locator = lua_rawgetp(L, LUA_REGISTRYINDEX, &locator_key) == LUA_TFUNCTION;
    lua_pushstring(L, message);
    if (has_locator) {
        lua_call(L, 1, 1);
    }
    lua_error(L);
    __builtin_unreachable();
}

void dpt_lua_check(lua_State *L, dpt_status status) {
    if (status != DPT_OK) {
        dpt_lua_raise(L, "%s", dpt_error_message());
    }
}

void dpt_lua_check_as(lua_State *L, const char *call, dpt_status status) {
    if (status != DPT_OK) {
        dpt_lua_raise(L, "%s: %s", call, dpt_error_message());
    }
}

const char *dpt_lua_describe(lua_State *L, int index) {
    const dpt_tensor *tensor = dpt_lua_test_tensor(L, index);
    if (tensor) {
        return dpt_tensor_exists(tensor)
                   ? lua_pushfstring(L, "a tensor of shape %s", DPT_SHAPE_TEXT(&tensor->shape))
                   : lua_pushliteral(L, "a closed tensor");
    }
    char quoted[MAX_QUOTED + 1];
    switch (lua_type(L, index)) {
    case LUA_TNONE:
    case LUA_TNIL:
        return lua_pushliteral(L, "nil");
    case LUA_TNUMBER:
    case LUA_TBOOLEAN:
        return luaL_tolstring(L, index, NULL);
    case LUA_TSTRING:
        snprintf(quoted, sizeof quoted, "%s", lua_tostring(L, index));
        return lua_pushfstring(L, "the string \"%s%s\"", quoted,
                               lua_rawlen(L, index) > MAX_QUOTED ? "..." : "");
    default:
        return lua_pushfstring(L, "a %s", luaL_typename(L, index));
    }
}

/* Insertions, deletions, changes and swaps of neighbours, whatever the case. */
static int64_t edit_distance(const char *a, const char *b) {
    const int rows = (int)strnlen(a, MAX_WORD);
    const int columns = (int)strnlen(b, MAX_WORD);
    int64_t cost[MAX_WORD + 1][MAX_WORD + 1] = {{0}};
    for (int i = 0; i <= rows; i++) {
        for (int j = 0; j <= columns; j++) {
            if (i == 0 || j == 0) {
                cost[i][j] = i + j;
                continue;
            }
            const bool differs = tolower((uint8_t)a[i - 1]) != tolower((uint8_t)b[j - 1]);
            cost[i][j] =
                dpt_min(dpt_min(cost[i - 1][j], cost[i][j - 1]) + 1, cost[i - 1][j - 1] + differs);
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1]) {
                cost[i][j] = dpt_min(cost[i][j], cost[i - 2][j - 2] + 1);
            }
        }
    }
    return cost[rows][columns];
}

/* A near miss, or else a name that is part of the word, as `kernel` is of `kernel_size`. */
static const char *closest(const char *word, const char *const *names) {
    const char *best = NULL;
    int64_t best_distance = strlen(word) > 4 ? 3 : 2;
    for (const char *const *name = names; *name; name++) {
        const int64_t distance = edit_distance(word, *name);
        if (distance < best_distance) {
            best = *name;
            best_distance = distance;
        }
    }
    for (const char *const *name = names; *name && !best && strlen(word) > 2; name++) {
        best = strstr(word, *name) || strstr(*name, word) ? *name : NULL;
    }
    return best;
}

const char *dpt_lua_push_hint(lua_State *L, const char *word, const char *const *names) {
    const char *guess = closest(word, names);
    if (guess) {
        return lua_pushfstring(L, "did you mean \"%s\"?", guess);
    }
    luaL_Buffer text;
    luaL_buffinit(L, &text);
    luaL_addstring(&text, *names ? "the choices are " : "there are none");
    for (const char *const *name = names; *name; name++) {
        luaL_addstring(&text, name == names ? "" : ", ");
        luaL_addstring(&text, *name);
    }
    luaL_pushresult(&text);
    return lua_tostring(L, -1);
}

static int hint(lua_State *L) {
    const char *word = luaL_checkstring(L, 1);
    dpt_lua_push_hint(L, word, dpt_lua_borrow_strings(L, 2, "a name").items);
    return 1;
}

static int describe(lua_State *L) {
    dpt_lua_describe(L, 1);
    return 1;
}

static int set_locator(lua_State *L) {
    lua_settop(L, 1);
    lua_rawsetp(L, LUA_REGISTRYINDEX, &locator_key);
    return 0;
}

void dpt_lua_open_errors(lua_State *L) {
    static const luaL_Reg functions[] = {
        {"hint", hint}, {"describe", describe}, {"set_locator", set_locator}, {NULL, NULL}};
    luaL_setfuncs(L, functions, 0);
}
