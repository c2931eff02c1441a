#include "cli/command.h"

#include <stdio.h>
#include <string.h>

const char dpt_command_help[] =
    "Usage: dptlua [OPTIONS] [SCRIPT [ARGS]]\n"
    "       mpirun -np RANKS dptlua SCRIPT [ARGS]\n"
    "       dptlua COMMAND [ARGS]\n"
    "\n"
    "Runs a Lua script that can require \"dptlua\". With no script it opens the REPL,\n"
    "or runs standard input if there is neither a terminal nor mpirun.\n"
    "\n"
    "Commands, each with a --help of its own:\n"
    "  train CONFIG.yaml      Run a job that is described in YAML.\n"
    "  eval MODEL --data D    Score a saved model.\n"
    "  predict MODEL FILE...  Name the classes of images.\n"
    "  inspect PATH           Show what a model, checkpoint or data set holds.\n"
    "  doctor                 Report versions and devices, and check every op.\n"
    "\n"
    "Options:\n"
    "  -e CODE        Run CODE, with the library as the global dpt.\n"
    "  -i             Open the REPL after the script.\n"
    "  -v, --version  Show the version and exit.\n"
    "  -h, --help     Show this help and exit.\n"
    "  --             End the options.\n"
    "  -              Read the script from standard input.\n"
    "\n"
    "A script's own flags follow its name: dptlua SCRIPT --help\n";

static bool equal(const char *a, const char *b) {
    return strcmp(a, b) == 0;
}

static bool is_code_option(const char *word) {
    return strncmp(word, "-e", 2) == 0;
}

static bool is_option(const char *word) {
    return word[0] == '-' && !equal(word, "-") && !equal(word, "--");
}

/* Returns the number of words that the option takes up. */
static int read_option(dpt_command *command, int index) {
    const char *word = command->words[index];
    if (equal(word, "-i")) {
        command->interactive = true;
    } else if (equal(word, "-h") || equal(word, "--help")) {
        command->help = true;
    } else if (equal(word, "-v") || equal(word, "--version")) {
        command->version = true;
    } else if (equal(word, "-e") && index + 1 == command->count) {
        snprintf(command->complaint, sizeof command->complaint,
                 "dptlua: -e needs the code to run; see dptlua --help");
    } else if (is_code_option(word)) {
        command->has_code = true;
        return equal(word, "-e") ? 2 : 1;
    } else {
        snprintf(command->complaint, sizeof command->complaint,
                 "dptlua: unknown option '%.80s'; a script's flags go after its name", word);
    }
    return 1;
}

dpt_command dpt_command_parse(int count, char **words, bool is_typed_to) {
    dpt_command command = {.count = count, .words = words};
    int index = 1;
    while (index < count && is_option(words[index]) && !command.complaint[0]) {
        index += read_option(&command, index);
    }
    command.options_end = index;
    if (index < count && equal(words[index], "--")) {
        index++;
    } else if (index < count && equal(words[index], "-")) {
        command.script_is_stdin = true;
    }
    if (index < count) {
        command.script = index;
    } else if (!command.has_code && !command.interactive) {
        command.interactive = is_typed_to;
        command.script_is_stdin = !is_typed_to;
    }
    return command;
}

const char *dpt_command_next_code(const dpt_command *command, int *position) {
    while (++*position < command->options_end) {
        const char *word = command->words[*position];
        if (is_code_option(word)) {
            return equal(word, "-e") ? command->words[++*position] : word + strlen("-e");
        }
    }
    return NULL;
}
