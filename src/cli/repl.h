/* The REPL. Its loop is the module dptlua.repl, to which this lends the console and Ctrl-C. */
#ifndef DPT_CLI_REPL_H
#define DPT_CLI_REPL_H

#include "dptlua.h"

/* Runs until the input ends. Returns NULL, or why it could not go on. Every rank must call it. */
const char *dpt_repl_run(dptlua_runtime *runtime);

#endif
