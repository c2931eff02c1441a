/* What the bindings share.
 *
 * Lua raises errors with longjmp, so a binding owns nothing across a call that may raise: it pushes
 * an empty handle first, and then acquires into it. */
#ifndef DPT_LUA_BINDING_H
#define DPT_LUA_BINDING_H

#include <lauxlib.h>
#include <lua.h>

#include "core/tensor.h"

/* Opens `dptlua.core`, the private module under the Lua library. Starts MPI under a launcher. */
int luaopen_dptlua_core(lua_State *L);

/* Each adds its functions to the table on top of the stack. */
void dpt_lua_open_errors(lua_State *L);
void dpt_lua_open_tensor(lua_State *L);
void dpt_lua_open_creation(lua_State *L);
void dpt_lua_open_ops(lua_State *L);
void dpt_lua_open_dist(lua_State *L);
void dpt_lua_open_messages(lua_State *L);
void dpt_lua_open_guards(lua_State *L);
void dpt_lua_open_optim(lua_State *L);
void dpt_lua_open_vectors(lua_State *L);
void dpt_lua_open_hdf5(lua_State *L);
void dpt_lua_open_arrays(lua_State *L);
void dpt_lua_open_download(lua_State *L);
void dpt_lua_open_devices(lua_State *L);
void dpt_lua_open_runtime(lua_State *L);
void dpt_lua_open_trace(lua_State *L);
void dpt_lua_open_rehearsal(lua_State *L);
void dpt_lua_open_interactive(lua_State *L);

/* Registers a metatable that holds both methods and metamethods. */
void dpt_lua_define_class(lua_State *L, const char *name, const luaL_Reg *methods);

/* Raises an error at the line of the user's script. Formats as printf does. */
_Noreturn void dpt_lua_raise(lua_State *L, const char *format, ...) DPT_PRINTF(2, 3);

/* Raises the thread's message if `status` is a failure. */
void dpt_lua_check(lua_State *L, dpt_status status);

/* The same, with the name of the call before the message. */
void dpt_lua_check_as(lua_State *L, const char *call, dpt_status status);

/* Describes a value for a message, as in `the string "fast"`, and pushes that text. */
const char *dpt_lua_describe(lua_State *L, int index);

/* Pushes what to say after refusing `word`: the closest of `names`, which NULL ends, or all. */
const char *dpt_lua_push_hint(lua_State *L, const char *word, const char *const *names);

/* Readers of arguments. `what` names one for the error, as in "conv2d: stride". */
int64_t dpt_lua_integer(lua_State *L, int index, const char *what);
int64_t dpt_lua_bounded(lua_State *L, int index, const char *what, int64_t least, int64_t most);
double dpt_lua_number(lua_State *L, int index, const char *what);
bool dpt_lua_boolean(lua_State *L, int index, const char *what);
const char *dpt_lua_string(lua_State *L, int index, const char *what); /* refuses zero bytes */
int dpt_lua_choice(lua_State *L, int index, const char *what, const char *const *choices);
dpt_shape dpt_lua_integers(lua_State *L, int index, const char *what);
dpt_dtype dpt_lua_dtype(lua_State *L, int index, const char *what);
dpt_device *dpt_lua_device(lua_State *L, int index, const char *what); /* nil is the default one */
dpt_tensor *dpt_lua_tensor(lua_State *L, int index, const char *what); /* refuses a closed one */

/* Refuses anything but nil or a table whose keys are all among `names`, which NULL ends. */
void dpt_lua_check_options(lua_State *L, int index, const char *what, const char *const *names);

/* The tensor at `index`, perhaps closed, or NULL for any other value. */
dpt_tensor *dpt_lua_test_tensor(lua_State *L, int index);

/* Pushes an empty tensor for the caller to create into. */
dpt_tensor *dpt_lua_push_tensor(lua_State *L);

/* Gives the elements in the CPU's memory, which it copies only if they lie elsewhere. A placeholder
 * gives zeros during the pass over shapes, and is refused after it. Raises no error. */
dpt_status dpt_lua_bring_to_host(const dpt_tensor *tensor, dpt_tensor *host);

/* Pushes the table of tensor methods. */
void dpt_lua_push_tensor_methods(lua_State *L);

/* Pushes a userdata with a copy of each tensor's struct in the list at `index`. The copies own
 * nothing, so use them before any Lua code can run. */
dpt_tensor *dpt_lua_borrow_list(lua_State *L, int index, const char *what, int *count);

typedef struct dpt_lua_strings {
    int64_t count;
    const char **items; /* ended by NULL */
} dpt_lua_strings;

/* Pushes a userdata that points to each string in the list at `index`, which keeps them alive.
 * `what` names one of them. */
dpt_lua_strings dpt_lua_borrow_strings(lua_State *L, int index, const char *what);

/* A number that a tensor of `dtype` can hold. */
double dpt_lua_element(lua_State *L, int index, const char *what, dpt_dtype dtype);

dpt_device *dpt_lua_default_device(void);
void dpt_lua_forget_default_device(void);

lua_State *dpt_lua_main_thread(lua_State *L);

void dpt_lua_push_shape(lua_State *L, const dpt_shape *shape);

/* Each sets a field of the table on top of the stack. A NULL string is nil. */
static inline void dpt_lua_set_integer(lua_State *L, const char *name, int64_t value) {
    lua_pushinteger(L, value);
    lua_setfield(L, -2, name);
}

static inline void dpt_lua_set_string(lua_State *L, const char *name, const char *value) {
    lua_pushstring(L, value);
    lua_setfield(L, -2, name);
}

#endif
