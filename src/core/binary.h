/* The executable or shared object that holds this code. */
#ifndef DPT_CORE_BINARY_H
#define DPT_CORE_BINARY_H

#include <limits.h>

#include "core/status.h"

/* The folder that holds `lua` and the plug-in. In a build folder or a bundle it is the binary's
 * own. Otherwise it is where installation puts it relative to the binary, so a prefix can be moved.
 */
dpt_status dpt_binary_find_home(char home[PATH_MAX]);

/* Lets whatever is loaded later see the symbols of the library that defines `function`. Plug-ins of
 * Open MPI and Lua need that, and `require` or a host's dlopen would hide them. */
void dpt_binary_share_library_of(void (*function)(void));

#endif
