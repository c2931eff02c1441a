/* Finds and opens the CUDA plug-in. */
#ifndef DPT_BACKEND_PLUGIN_LOAD_H
#define DPT_BACKEND_PLUGIN_LOAD_H

#include "backend/plugin.h"

/* Fails with the reason, and what to do about it. The plug-in is never unloaded. */
dpt_status dpt_plugin_load(const dpt_plugin **plugin);

#endif
