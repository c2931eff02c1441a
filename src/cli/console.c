#include "cli/console.h"

#include <errno.h>
#include <histedit.h>
#include <locale.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <wchar.h>

enum { HISTORY_LINES = 1000 };

struct dpt_console {
    EditLine *editor; /* NULL without a terminal */
    History *history;
    char *history_path; /* NULL without a home folder */
    const char *prompt;
    dpt_completer completer;
    char *line;
    size_t capacity; /* of `line`, for getline */
    char *unread;    /* the part of `line` that follows a lone carriage return */
};

static const char *current_prompt(EditLine *editor) {
    dpt_console *console = NULL;
    el_get(editor, EL_CLIENTDATA, &console);
    return console->prompt;
}

static unsigned char complete(EditLine *editor, wint_t key) {
    (void)key;
    dpt_console *console = NULL;
    el_get(editor, EL_CLIENTDATA, &console);
    const LineInfo *line = el_line(editor);
    char *text = strndup(line->buffer, line->cursor - line->buffer);
    if (!text) {
        return CC_ERROR;
    }
    const dpt_completion completion = console->completer.complete(console->completer.state, text);
    free(text);
    if (completion.addition) {
        return el_insertstr(editor, completion.addition) == 0 ? CC_REFRESH : CC_ERROR;
    }
    if (completion.choices) {
        printf("\n%s\n", completion.choices);
        return CC_REDISPLAY;
    }
    return CC_REFRESH_BEEP;
}

/* In the C locale libedit drops every character beyond ASCII. */
static void choose_encoding(void) {
    const char *name = setlocale(LC_CTYPE, "");
    if (!name || strcmp(name, "C") == 0) {
        setlocale(LC_CTYPE, "C.UTF-8");
    }
}

static void load_history(dpt_console *console) {
    HistEvent event;
    history(console->history, &event, H_SETSIZE, HISTORY_LINES);
    history(console->history, &event, H_SETUNIQUE, 1);
    const char *home = getenv("HOME");
    if (!home || !home[0] || asprintf(&console->history_path, "%s/.dptlua_history", home) < 0) {
        console->history_path = NULL;
        return;
    }
    history(console->history, &event, H_LOAD, console->history_path);
}

/* Saves at once, because the line may end the process. A read-only home only costs the history. */
static void remember_line(dpt_console *console) {
    HistEvent event;
    history(console->history, &event, H_ENTER, console->line);
    if (console->history_path) {
        history(console->history, &event, H_SAVE, console->history_path);
    }
}

static bool open_editor(dpt_console *console) {
    choose_encoding();
    console->editor = el_init("dptlua", stdin, stdout, stderr);
    console->history = history_init();
    if (!console->editor || !console->history) {
        return false;
    }
    load_history(console);
    el_set(console->editor, EL_CLIENTDATA, console);
    el_set(console->editor, EL_PROMPT, current_prompt);
    el_set(console->editor, EL_HIST, history, console->history);
    el_set(console->editor, EL_EDITOR, "emacs");
    el_set(console->editor, EL_SIGNAL, 1); /* restores the terminal before our handlers run */
    el_set(console->editor, EL_BIND, "^R", "em-inc-search-prev", NULL);
    el_set(console->editor, EL_BIND, "\\e[3~", "ed-delete-next-char", NULL);
    /* The narrow form leaks its copies of the two texts. */
    el_wset(console->editor, EL_ADDFN, L"dptlua-complete", L"Complete a name", complete);
    el_set(console->editor, EL_BIND, "^I", "dptlua-complete", NULL);
    el_source(console->editor, NULL);
    return true;
}

dpt_console *dpt_console_open(void) {
    dpt_console *console = calloc(1, sizeof *console);
    if (console && isatty(STDIN_FILENO) && isatty(STDOUT_FILENO) && !open_editor(console)) {
        dpt_console_close(console);
        return NULL;
    }
    return console;
}

void dpt_console_close(dpt_console *console) {
    if (console->editor) {
        el_end(console->editor);
    }
    if (console->history) {
        history_end(console->history);
    }
    free(console->history_path);
    free(console->line);
    free(console);
}

bool dpt_console_is_terminal(const dpt_console *console) {
    return console->editor != NULL;
}

static const char *read_edited(dpt_console *console) {
    int count = 0;
    const char *text = el_gets(console->editor, &count);
    if (!text) {
        const int cause = count < 0 ? errno : 0;
        putchar('\n');
        errno = cause;
        return NULL;
    }
    free(console->line);
    console->line = strndup(text, strcspn(text, "\n"));
    if (console->line && console->line[0]) {
        remember_line(console);
    }
    return console->line;
}

/* As in a script, a line ends at LF, CRLF or CR, and a byte-order mark is passed over. */
static const char *read_plain(dpt_console *console) {
    static const char mark[] = "\xEF\xBB\xBF";
    fputs(console->prompt, stdout);
    fflush(stdout);
    clearerr(stdin);
    if (!console->unread && getline(&console->line, &console->capacity, stdin) < 0) {
        return NULL;
    }
    char *line = console->unread ? console->unread : console->line;
    char *end = line + strcspn(line, "\r\n");
    console->unread = end[0] == '\r' && end[1] && end[1] != '\n' ? end + 1 : NULL;
    *end = '\0';
    return strncmp(line, mark, strlen(mark)) == 0 ? line + strlen(mark) : line;
}

dpt_input dpt_console_read(dpt_console *console, const char *prompt, dpt_completer completer,
                           const char **line) {
    fflush(stdout);
    console->prompt = prompt;
    console->completer = completer;
    errno = 0;
    *line = console->editor ? read_edited(console) : read_plain(console);
    if (!*line) {
        return errno == EINTR ? DPT_INPUT_CANCELLED : DPT_INPUT_END;
    }
    return DPT_INPUT_LINE;
}
