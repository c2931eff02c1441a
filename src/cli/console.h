/* Lines from standard input: edited and remembered on a terminal, and plain elsewhere. */
#ifndef DPT_CLI_CONSOLE_H
#define DPT_CLI_CONSOLE_H

#include <stdbool.h>

typedef struct dpt_console dpt_console;

typedef enum dpt_input { DPT_INPUT_LINE, DPT_INPUT_CANCELLED, DPT_INPUT_END } dpt_input;

/* Either may be NULL. They need last only until the next Tab. */
typedef struct dpt_completion {
    const char *addition; /* to insert at the cursor */
    const char *choices;  /* lines to show */
} dpt_completion;

/* What Tab calls, with the text before the cursor. */
typedef struct dpt_completer {
    dpt_completion (*complete)(void *state, const char *text);
    void *state;
} dpt_completer;

/* NULL if memory runs out. */
dpt_console *dpt_console_open(void);
void dpt_console_close(dpt_console *console);

bool dpt_console_is_terminal(const dpt_console *console);

/* The line has no newline, and is valid until the next read. A
 * signal that the caller handles cancels it. */
dpt_input dpt_console_read(dpt_console *console, const char *prompt, dpt_completer completer,
                           const char **line);

#endif
