/* What the command line of `dptlua` asks for. */
#ifndef DPT_CLI_COMMAND_H
#define DPT_CLI_COMMAND_H

#include <stdbool.h>

enum { DPT_COMPLAINT_BYTES = 256 };

typedef struct dpt_command {
    int count; /* the words, as main got them */
    char **words;
    int options_end; /* the index after the interpreter's own options */
    int script;      /* the index of the script's name, or 0 */
    bool script_is_stdin;
    bool has_code; /* there is an -e */
    bool interactive;
    bool help;
    bool version;
    char complaint[DPT_COMPLAINT_BYTES]; /* empty unless the usage is wrong */
} dpt_command;

extern const char dpt_command_help[];

/* With nothing else to do, the command is the REPL if it `is_typed_to`, and otherwise runs stdin.
 */
dpt_command dpt_command_parse(int count, char **words, bool is_typed_to);

/* The code of the next -e after the word `*position`, which starts as 0; NULL after the last. */
const char *dpt_command_next_code(const dpt_command *command, int *position);

#endif
