/* Turns Ctrl-C into a Lua error in the entry that the REPL is evaluating. */
#ifndef DPT_CLI_INTERRUPT_H
#define DPT_CLI_INTERRUPT_H

#include <lua.h>

/* Handles SIGINT from now on. With no state armed, it only makes a read fail with EINTR. */
void dpt_interrupt_catch(void);

/* Lets the coroutines that are made from now on be interrupted too. May raise. */
void dpt_interrupt_watch_coroutines(lua_State *L);

/* A Lua function that calls its first argument with the rest, and lets Ctrl-C interrupt that.
 * Disarm afterwards, however it ends. */
int dpt_interrupt_call(lua_State *L);
void dpt_interrupt_disarm(void);

#endif
