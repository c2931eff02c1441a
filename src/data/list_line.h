/* One line of a list of files: a path, and perhaps a label. */
#ifndef DPT_DATA_LIST_LINE_H
#define DPT_DATA_LIST_LINE_H

#include "core/base.h"
#include "core/status.h"

typedef struct dpt_list_line {
    const char *path;  /* NULL for a blank line or a comment */
    const char *label; /* or NULL */
    int32_t number;    /* that the label is, or -1 if it is a name */
} dpt_list_line;

/* Where a table's heading puts the path and the label, from 0. A zeroed one is for lines of a path
 * and then perhaps a label, which need no quotation marks. */
typedef struct dpt_list_columns {
    char separator;
    int path, label;
    bool are_named; /* then the line was no title, and only rows follow it */
} dpt_list_columns;

/* Reads a heading, which it cuts in place. A name that is NULL is sought among the usual ones. */
dpt_status dpt_list_heading_parse(char *text, const char *path_name, const char *label_name,
                                  dpt_list_columns *columns);

/* For a line under such a heading. */
dpt_status dpt_list_row_parse(char *text, const dpt_list_columns *columns, dpt_list_line *line);

/* Cuts `text`, which has no line end, in place. Unless the list `may_have_labels`, all of a line is
 * its path. */
dpt_status dpt_list_line_parse(char *text, bool may_have_labels, dpt_list_line *line);

#endif
