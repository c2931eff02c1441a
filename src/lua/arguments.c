/* Readers of arguments. None converts between strings and numbers or runs a metamethod. */
#include <inttypes.h>
#include <limits.h>
#include <math.h>
#include <string.h>

#include "lua/binding.h"

static _Noreturn void refuse(lua_State *L, int index, const char *what, const char *wanted) {
    dpt_lua_raise(L, "%s must be %s, not %s", what, wanted, dpt_lua_describe(L, index));
}

static bool to_integer(lua_State *L, int index, int64_t *value) {
    int is_integer = 0;
    *value = lua_tointegerx(L, index, &is_integer);
    return is_integer && lua_type(L, index) == LUA_TNUMBER;
}

int64_t dpt_lua_integer(lua_State *L, int index, const char *what) {
    int64_t value = 0;
    if (!to_integer(L, index, &value)) {
        refuse(L, index, what, "a whole number");
    }
    return value;
}

int64_t dpt_lua_bounded(lua_State *L, int index, const char *what, int64_t least, int64_t most) {
    const int64_t value = dpt_lua_integer(L, index, what);
    if (value < least || value > most) {
        dpt_lua_raise(L, "%s must be from %" PRId64 " to %" PRId64 ", not %" PRId64, what, least,
                      most, value);
    }
    return value;
}

double dpt_lua_number(lua_State *L, int index, const char *what) {
    if (lua_type(L, index) != LUA_TNUMBER) {
        refuse(L, index, what, "a number");
    }
    return lua_tonumber(L, index);
}

double dpt_lua_element(lua_State *L, int index, const char *what, dpt_dtype dtype) {
    const double value = dpt_lua_number(L, index, what);
    if (dtype == DPT_U8 && !(value == floor(value) && value >= 0 && value <= UINT8_MAX)) {
        refuse(L, index, what, "a whole number from 0 to 255 for u8");
    }
    if (dtype == DPT_I32 && !(value == floor(value) && value >= INT32_MIN && value <= INT32_MAX)) {
        refuse(L, index, what, "a whole number that fits in i32");
    }
    return value;
}

bool dpt_lua_boolean(lua_State *L, int index, const char *what) {
    if (!lua_isboolean(L, index)) {
        refuse(L, index, what, "true or false");
    }
    return lua_toboolean(L, index);
}

const char *dpt_lua_string(lua_State *L, int index, const char *what) {
    if (lua_type(L, index) != LUA_TSTRING) {
        refuse(L, index, what, "a string");
    }
    const char *text = lua_tostring(L, index);
    if (strlen(text) != lua_rawlen(L, index)) {
        dpt_lua_raise(L, "%s must not hold a zero byte", what);
    }
    return text;
}

static int position_of(const char *word, const char *const *names) {
    for (int index = 0; names[index]; index++) {
        if (strcmp(word, names[index]) == 0) {
            return index;
        }
    }
    return -1;
}

int dpt_lua_choice(lua_State *L, int index, const char *what, const char *const *choices) {
    const char *word = dpt_lua_string(L, index, what);
    const int position = position_of(word, choices);
    if (position < 0) {
        dpt_lua_raise(L, "%s cannot be \"%s\"; %s", what, word,
                      dpt_lua_push_hint(L, word, choices));
    }
    return position;
}

/* The length of a table whose keys are 1 to that length, or -1 for any other value. */
static int64_t list_length(lua_State *L, int index) {
    if (!lua_istable(L, index)) {
        return -1;
    }
    int64_t keys = 0;
    for (lua_pushnil(L); lua_next(L, index); lua_pop(L, 1)) {
        keys++;
    }
    return keys == (int64_t)lua_rawlen(L, index) ? keys : -1;
}

dpt_shape dpt_lua_integers(lua_State *L, int index, const char *what) {
    index = lua_absindex(L, index);
    const int64_t length = list_length(L, index);
    if (length < 0) {
        refuse(L, index, what, "a list of whole numbers, such as {2, 3}");
    }
    if (length > DPT_MAX_RANK) {
        dpt_lua_raise(L, "%s has more than %d entries", what, DPT_MAX_RANK);
    }
    dpt_shape list = {.rank = (int)length};
    for (int entry = 0; entry < list.rank; entry++) {
        lua_rawgeti(L, index, entry + 1);
        if (!to_integer(L, -1, &list.dims[entry])) {
            dpt_lua_raise(L, "%s must hold whole numbers, but entry %d is %s", what, entry + 1,
                          dpt_lua_describe(L, -1));
        }
        lua_pop(L, 1);
    }
    return list;
}

dpt_dtype dpt_lua_dtype(lua_State *L, int index, const char *what) {
    return dpt_lua_choice(L, index, what, dpt_dtype_names);
}

dpt_tensor *dpt_lua_tensor(lua_State *L, int index, const char *what) {
    dpt_tensor *tensor = dpt_lua_test_tensor(L, index);
    if (!tensor || !dpt_tensor_exists(tensor)) {
        refuse(L, index, what, "a tensor");
    }
    return tensor;
}

dpt_tensor *dpt_lua_borrow_list(lua_State *L, int index, const char *what, int *count) {
    index = lua_absindex(L, index);
    const int64_t length = list_length(L, index);
    if (length < 0 || length > INT_MAX) {
        refuse(L, index, what, "a list of tensors");
    }
    *count = (int)length;
    dpt_tensor *tensors = lua_newuserdatauv(L, length * sizeof *tensors, 0);
    for (int entry = 0; entry < *count; entry++) {
        lua_rawgeti(L, index, entry + 1);
        const dpt_tensor *tensor = dpt_lua_test_tensor(L, -1);
        if (!tensor || !dpt_tensor_exists(tensor)) {
            dpt_lua_raise(L, "%s must hold tensors, but entry %d is %s", what, entry + 1,
                          dpt_lua_describe(L, -1));
        }
        tensors[entry] = *tensor;
        lua_pop(L, 1);
    }
    return tensors;
}

dpt_lua_strings dpt_lua_borrow_strings(lua_State *L, int index, const char *what) {
    index = lua_absindex(L, index);
    luaL_checktype(L, index, LUA_TTABLE);
    dpt_lua_strings list = {.count = (int64_t)lua_rawlen(L, index)};
    list.items = lua_newuserdatauv(L, (list.count + 1) * sizeof *list.items, 0);
    for (int64_t entry = 0; entry < list.count; entry++) {
        lua_rawgeti(L, index, entry + 1);
        list.items[entry] = dpt_lua_string(L, -1, what);
        lua_pop(L, 1);
    }
    list.items[list.count] = NULL;
    return list;
}

void dpt_lua_check_options(lua_State *L, int index, const char *what, const char *const *names) {
    if (lua_isnoneornil(L, index)) {
        return;
    }
    index = lua_absindex(L, index);
    if (!lua_istable(L, index)) {
        dpt_lua_raise(L, "%s: the options must be a table, not %s", what,
                      dpt_lua_describe(L, index));
    }
    for (lua_pushnil(L); lua_next(L, index); lua_pop(L, 1)) {
        if (lua_type(L, -2) != LUA_TSTRING) {
            dpt_lua_raise(L, "%s: an option has no name: %s", what, dpt_lua_describe(L, -1));
        }
        const char *key = lua_tostring(L, -2);
        if (position_of(key, names) < 0) {
            dpt_lua_raise(L, "%s: unknown option \"%s\"; %s", what, key,
                          dpt_lua_push_hint(L, key, names));
        }
    }
}

void dpt_lua_push_shape(lua_State *L, const dpt_shape *shape) {
    const dpt_shape copy = *shape; /* a finalizer may close its tensor */
    lua_createtable(L, copy.rank, 0);
    for (int dim = 0; dim < copy.rank; dim++) {
        lua_pushinteger(L, copy.dims[dim]);
        lua_rawseti(L, -2, dim + 1);
    }
}
