/* Text files that list a path on each line. */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "data/catalog.h"
#include "data/image.h"
#include "data/list_line.h"
#include "data/progress.h"

#define UTF8_MARK "\xEF\xBB\xBF"

enum { MAX_LINE_BYTES = 2 * PATH_MAX, MAX_HEADING_LINES = 4 };

typedef struct list_scan {
    const dpt_list_request *request;
    dpt_catalog *catalog;
    dpt_path base; /* what relative paths start from, with its last slash */
    int32_t line, headings;
    bool has_numbers;
    dpt_list_columns columns;
    dpt_name_index class_index;
    char text[MAX_LINE_BYTES];
} list_scan;

/* Lines end with LF, CRLF or CR. */
static dpt_status read_line(FILE *file, list_scan *scan, bool *is_last) {
    size_t length = 0;
    int byte = getc_unlocked(file);
    for (; byte != EOF && byte != '\n' && byte != '\r'; byte = getc_unlocked(file)) {
        DPT_REQUIRE(byte != 0, "it has a zero byte, so it is not UTF-8 text, nor data of any other "
                               "known format");
        DPT_REQUIRE(length + 1 < sizeof scan->text, "it is longer than %d bytes",
                    MAX_LINE_BYTES - 1);
        scan->text[length++] = (char)byte;
    }
    scan->text[length] = '\0';
    if (byte == '\r' && (byte = getc_unlocked(file)) != '\n') {
        ungetc(byte, file);
    }
    DPT_REQUIRE(!ferror(file), "%s", strerror(errno));
    *is_last = byte == EOF;
    return DPT_OK;
}

static dpt_status locate(const list_scan *scan, const char *listed, dpt_path *path) {
    const char *base = listed[0] == '/' ? "" : scan->base.text;
    DPT_REQUIRE(strlen(base) + strlen(listed) < PATH_MAX, "the path is longer than %d bytes",
                PATH_MAX - 1);
    stpcpy(stpcpy(path->text, base), listed);
    return DPT_OK;
}

/* Before the first file there may be a title and a heading, which name no image or other file. */
static bool is_heading(const list_scan *scan, const char *text) {
    if (!scan->request->of_images || scan->catalog->count > 0 || scan->columns.are_named ||
        scan->headings == MAX_HEADING_LINES) {
        return false;
    }
    char copy[MAX_LINE_BYTES];
    dpt_list_line line;
    dpt_path path;
    stpcpy(copy, text);
    for (char *rest = copy; rest;) {
        if (dpt_image_has_extension(strsep(&rest, "\t,; \""))) {
            return false;
        }
    }
    stpcpy(copy, text);
    if (dpt_list_line_parse(copy, true, &line) != DPT_OK) {
        return true;
    }
    return line.path && line.number < 0 && access(line.path, F_OK) != 0 &&
           locate(scan, line.path, &path) == DPT_OK && access(path.text, F_OK) != 0;
}

/* The first file shows whether paths start from the list's folder or from the working one. The
 * others are not looked for until they are read, since a million would take minutes. */
static dpt_status examine_first(list_scan *scan, const dpt_list_line *line) {
    dpt_path path;
    DPT_TRY(locate(scan, line->path, &path));
    const bool is_there = access(path.text, F_OK) == 0;
    if (!is_there && access(line->path, F_OK) == 0) {
        scan->base.text[0] = '\0';
    } else if (!is_there && scan->request->of_images) {
        return DPT_FAIL(DPT_BAD_FILE, "there is no file %s; %s", path.text,
                        strchr(line->path, '\\')
                            ? "write / between folders"
                            : "without a heading, a line is a path and then a label");
    }
    scan->catalog->has_labels = line->label != NULL;
    scan->has_numbers = line->number >= 0;
    return DPT_OK;
}

static dpt_status find_label(list_scan *scan, const dpt_list_line *line, int32_t *label) {
    dpt_catalog *catalog = scan->catalog;
    const int32_t first = catalog->count > 0 ? dpt_catalog_at(catalog, 0)->file.line : 0;
    DPT_REQUIRE(catalog->has_labels == (line->label != NULL),
                "it has %s label, but line %" PRId32 " has %s", line->label ? "a" : "no", first,
                line->label ? "none" : "one");
    DPT_REQUIRE(scan->has_numbers == (line->number >= 0),
                "the label \"%.80s\" is %s, but that of line %" PRId32 " is %s", line->label,
                scan->has_numbers ? "a name" : "a number", first,
                scan->has_numbers ? "a number" : "a name");
    *label = line->number;
    return line->label && !scan->has_numbers
               ? dpt_names_intern(&catalog->classes, &scan->class_index, line->label, label)
               : DPT_OK;
}

static dpt_status add_line(list_scan *scan) {
    const size_t mark =
        strncmp(scan->text, UTF8_MARK, strlen(UTF8_MARK)) == 0 ? strlen(UTF8_MARK) : 0;
    const dpt_list_request *request = scan->request;
    char *text = scan->text + mark;
    if (is_heading(scan, text)) {
        scan->headings++;
        return dpt_list_heading_parse(text, request->path_column, request->label_column,
                                      &scan->columns);
    }
    dpt_list_line line;
    DPT_TRY(scan->columns.separator ? dpt_list_row_parse(text, &scan->columns, &line)
                                    : dpt_list_line_parse(text, request->of_images, &line));
    if (!line.path) {
        return DPT_OK;
    }
    if (scan->catalog->count == 0) {
        DPT_TRY(examine_first(scan, &line));
    }
    dpt_path path;
    int32_t label = 0;
    DPT_TRY(locate(scan, line.path, &path));
    DPT_TRY(find_label(scan, &line, &label));
    return dpt_catalog_add_file(scan->catalog, path.text, label, scan->line);
}

static dpt_status add_lines(FILE *file, list_scan *scan) {
    const dpt_list_request *request = scan->request;
    bool is_last = false;
    while (!is_last && scan->line < INT32_MAX &&
           (request->limit == 0 || scan->catalog->count < request->limit)) {
        scan->line++;
        if (read_line(file, scan, &is_last) != DPT_OK || add_line(scan) != DPT_OK) {
            return DPT_FAIL(DPT_BAD_FILE, "%s, line %" PRId32 ": %s", request->path, scan->line,
                            dpt_error_message());
        }
        dpt_progress_note(scan->line, 0, "lines");
    }
    if (scan->catalog->count == 0) {
        return DPT_FAIL(DPT_BAD_FILE,
                        "%s lists no file that exists, and is not data of any other known format",
                        request->path);
    }
    return DPT_OK;
}

dpt_status dpt_catalog_scan_list(const dpt_list_request *request, dpt_catalog *catalog) {
    FILE *file = fopen(request->path, "re"); /* refuses a path that would not fit into `base` */
    if (!file) {
        return DPT_FAIL(DPT_BAD_FILE, "cannot read %s: %s", request->path, strerror(errno));
    }
    list_scan scan = {.request = request, .catalog = catalog};
    const char *slash = strrchr(request->path, '/');
    memcpy(scan.base.text, request->path, slash ? slash + 1 - request->path : 0);
    const dpt_status status = add_lines(file, &scan);
    fclose(file);
    dpt_name_index_release(&scan.class_index);
    return status == DPT_OK ? dpt_catalog_sort_classes(catalog) : status;
}
