#include "data/list_line.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "data/image.h"

#define BLANKS " \t"
#define DIGITS "0123456789"
#define COLUMN_MARKS "\t,;"
#define SEPARATORS " " COLUMN_MARKS

static const char *const path_names[] = {
    "path", "file", "filename", "file_name", "filepath", "file_path", "image_path", "image", NULL};
static const char *const label_names[] = {"label", "labels", "class", "category", "target", NULL};

/* Spreadsheets end short rows with empty columns, and editors leave spaces. */
static char *trim(char *text) {
    text += strspn(text, BLANKS);
    size_t length = strlen(text);
    while (length > 0 && strchr(SEPARATORS, text[length - 1])) {
        length--;
    }
    text[length] = '\0';
    return text;
}

/* A tab before the mark would end an empty first column. */
static bool is_comment(const char *text) {
    return text[strspn(text, " ")] == '#';
}

/* Takes the quotes off the field that `text` starts with, in which "" stands for one. */
static dpt_status unquote(char *text, char **rest) {
    char *to = text;
    char *from = text + 1;
    for (; *from != '"' || from[1] == '"'; from++) {
        DPT_REQUIRE(*from != '\0', "a quotation mark is not closed");
        from += *from == '"';
        *to++ = *from;
    }
    *to = '\0';
    *rest = from + 1;
    return DPT_OK;
}

static bool follows_image_name(char *text, char *separator) {
    const char kept = *separator;
    *separator = '\0';
    const bool is_image = dpt_image_has_extension(text);
    *separator = kept;
    return is_image;
}

/* A path may hold spaces and commas, so it is known by how it ends. */
static char *find_path_end(char *text) {
    char *end = strchrnul(text, '\t');
    if (*end != '\0' || dpt_image_has_extension(text)) {
        return end;
    }
    char *last_separator = NULL;
    for (char *at = end; at > text; at--) {
        if (strchr(SEPARATORS, at[-1])) {
            last_separator = last_separator ? last_separator : at - 1;
            if (follows_image_name(text, at - 1)) {
                return at - 1;
            }
        }
    }
    const bool ends_in_number =
        last_separator && last_separator[1 + strspn(last_separator + 1, DIGITS)] == '\0';
    return ends_in_number ? last_separator : end;
}

/* "3" is a number, and so are "3.0", "3,0" and "3E+00", as spreadsheets write a column of floats.
 */
static dpt_status read_number(dpt_list_line *line) {
    const char *label = line->label;
    const size_t digits = strspn(label, DIGITS);
    const bool has_exponent = strstr(label, "E+") || strstr(label, "e+");
    const char *allowed = has_exponent ? DIGITS "+.,Ee" : DIGITS "+-., ";
    if (label[strspn(label, allowed)] != '\0' || !strpbrk(label, DIGITS)) {
        return DPT_OK;
    }
    char *end = NULL;
    const double value = strtod(label, &end);
    /* Three digits after a comma may be thousands. */
    const bool is_whole = *end == '\0' || strcmp(end, ",0") == 0 || strcmp(end, ",00") == 0;
    DPT_REQUIRE(digits > 0 && is_whole && value <= INT32_MAX && value == (int32_t)value,
                "the label \"%.80s\" is neither a name nor one whole number from 0", label);
    line->number = (int32_t)value;
    return DPT_OK;
}

static dpt_status read_label(char *text, char separator, dpt_list_line *line) {
    char *label = text + strspn(text, SEPARATORS);
    char *rest =
        strchr(COLUMN_MARKS, separator) ? strchrnul(label, separator) : label + strlen(label);
    if (*label == '"') {
        DPT_TRY(unquote(label, &rest));
    }
    DPT_REQUIRE(*rest == '\0', "there are more than two columns, and no heading that names "
                               "\"path\" and \"label\" among them");
    line->label = *label != '\0' ? label : NULL;
    return line->label ? read_number(line) : DPT_OK;
}

dpt_status dpt_list_line_parse(char *text, bool may_have_labels, dpt_list_line *line) {
    *line = (dpt_list_line){.number = -1};
    text = trim(text);
    if (*text == '\0' || is_comment(text)) {
        return DPT_OK;
    }
    char *rest = text + strlen(text);
    if (*text == '"') {
        DPT_TRY(unquote(text, &rest));
    } else if (may_have_labels) {
        rest = find_path_end(text);
    }
    const char separator = *rest;
    if (separator != '\0') {
        DPT_REQUIRE(may_have_labels && strchr(SEPARATORS, separator),
                    "there is text after the path's closing quotation mark");
        *rest = '\0';
        DPT_TRY(read_label(rest + 1, separator, line));
    }
    line->path = trim(text);
    DPT_REQUIRE(*line->path != '\0', "the path is empty");
    return DPT_OK;
}

/* Cuts the next field off `*text`, which is NULL after the last. */
static dpt_status take_field(char **text, char separator, char **field) {
    *field = *text + strspn(*text, " ");
    char *rest = *field;
    const bool is_quoted = **field == '"';
    if (is_quoted) {
        DPT_TRY(unquote(*field, &rest));
    }
    char *end = strchrnul(rest, separator);
    *text = *end != '\0' ? end + 1 : NULL;
    *end = '\0';
    *field = is_quoted ? *field : trim(*field);
    return DPT_OK;
}

static bool is_named(const char *field, const char *given, const char *const *usual) {
    while (!given && *usual && strcasecmp(field, *usual) != 0) {
        usual++;
    }
    return given ? strcmp(field, given) == 0 : *usual != NULL;
}

dpt_status dpt_list_heading_parse(char *text, const char *path_name, const char *label_name,
                                  dpt_list_columns *columns) {
    trim(text); /* only its end, since a first column may have no name */
    dpt_list_columns found = {text[strcspn(text, COLUMN_MARKS)], -1, -1, true};
    int count = 0;
    for (; text; count++) {
        char *field = NULL;
        DPT_TRY(take_field(&text, found.separator, &field));
        found.path = found.path < 0 && is_named(field, path_name, path_names) ? count : found.path;
        found.label =
            found.label < 0 && is_named(field, label_name, label_names) ? count : found.label;
    }
    if (count == 2 && !path_name && !label_name) {
        const bool is_swapped = found.path == 1 || found.label == 0;
        *columns = is_swapped
                       ? (dpt_list_columns){found.separator, 1, 0, true}
                       : (dpt_list_columns){.are_named = found.path == 0 && found.label == 1};
    } else if (count >= 2) {
        DPT_REQUIRE(found.path >= 0 && found.label >= 0,
                    "the heading has no column of %s; name it with --%s",
                    found.path < 0 ? "paths" : "labels",
                    found.path < 0 ? "features-name" : "labels-name");
        *columns = found;
    }
    return DPT_OK;
}

dpt_status dpt_list_row_parse(char *text, const dpt_list_columns *columns, dpt_list_line *line) {
    *line = (dpt_list_line){.number = -1};
    if (text[strspn(text, SEPARATORS)] == '\0' || is_comment(text)) {
        return DPT_OK;
    }
    for (int column = 0; text; column++) {
        char *field = NULL;
        DPT_TRY(take_field(&text, columns->separator, &field));
        line->path = column == columns->path && *field ? field : line->path;
        line->label = column == columns->label && *field ? field : line->label;
    }
    DPT_REQUIRE(line->path && line->label, "the %s is empty", line->path ? "label" : "path");
    return read_number(line);
}
