/* Where the Lua half of dptlua comes from. */
#ifndef DPT_API_LIBRARY_H
#define DPT_API_LIBRARY_H

#include <lua.h>

#include "core/base.h"

/* Makes `require` take `dptlua` and its submodules from the folder that was built or installed with
 * this binary, and from nowhere else. Does nothing the second time. May raise a Lua error. */
void dpt_library_install(lua_State *L);

/* Loads the library unless it is loaded, and leaves the stack as it was. May raise a Lua error. */
void dpt_library_require(lua_State *L);

/* Whether a chunk's source, as lua_getinfo gives it, is a file of the library. */
bool dpt_library_holds(lua_State *L, const char *source);

/* The entry of the module dptlua.so, for any Lua 5.4 interpreter. */
__attribute__((visibility("default"))) int luaopen_dptlua(lua_State *L);

#endif
