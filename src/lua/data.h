/* The bindings of the data layer. */
#ifndef DPT_LUA_DATA_H
#define DPT_LUA_DATA_H

#include "data/dataset.h"
#include "lua/binding.h"

/* Adds all their functions to the table on top of the stack. */
void dpt_lua_open_data(lua_State *L);

/* The rest is shared among them. */

void dpt_lua_open_transforms(lua_State *L);
void dpt_lua_open_formats(lua_State *L);
void dpt_lua_open_script_sources(lua_State *L);
void dpt_lua_open_loader(lua_State *L);
void dpt_lua_open_image(lua_State *L);

/* Reads a list of transforms. */
void dpt_lua_transforms(lua_State *L, int index, dpt_transforms *transforms);

/* Pushes an empty handle for the caller to create a source into. Its user value is for whatever
 * the source needs alive. */
dpt_source **dpt_lua_push_source(lua_State *L);

/* Call before anything that may read a source on this thread: one that is written in Lua then runs
 * on `L`. */
void dpt_lua_host_sources(lua_State *L);

/* Reads the source at `index` and the transforms after it. Augmentation is left off. */
void dpt_lua_dataset(lua_State *L, int index, dpt_dataset *dataset);

/* Sources and loaders hold memory and threads that the collector cannot see, and are made seldom.
 * So making one first collects those that the script has dropped. */
static inline void dpt_lua_collect_dropped(lua_State *L) {
    lua_gc(L, LUA_GCCOLLECT);
}

#endif
