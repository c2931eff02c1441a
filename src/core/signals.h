/* The signals by which a scheduler or a user asks a job to stop: SIGUSR1, SIGTERM and SIGINT. */
#ifndef DPT_CORE_SIGNALS_H
#define DPT_CORE_SIGNALS_H

#include "core/base.h"

/* Calls nest. While any is in force the signals are only noted, except that a second Ctrl-C has
 * its former effect. One that the process was told to ignore stays ignored. */
void dpt_signals_catch(void);
void dpt_signals_release(void);

/* The first that was caught, or 0. It outlasts a release, so that a request to stop which comes as
 * one run ends is met by the next. */
int dpt_signals_caught(void);

/* For a process that has met the request, and lives on. */
void dpt_signals_forget(void);

#endif
