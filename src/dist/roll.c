#include "dist/roll.h"

#include <string.h>

#include "core/status.h"

enum { MAX_LINES = 5, MAX_RUNS = 6 };

#define APPEND(format, ...) dpt_error_set("%s" format, dpt_error_message(), __VA_ARGS__)

static bool are_alike(const dpt_doing *ranks, int one, int other) {
    return strcmp(ranks[one].text, ranks[other].text) == 0;
}

/* How many do the same as `rank`, or 0 if a lower one does. */
static int followers(const dpt_doing *ranks, int count, int rank) {
    int found = 0;
    for (int other = 0; other < count; other++) {
        if (are_alike(ranks, rank, other)) {
            if (other < rank) {
                return 0;
            }
            found++;
        }
    }
    return found;
}

/* As "0-2, 5". */
static void append_ranks(const dpt_doing *ranks, int count, int first) {
    int runs = 0;
    for (int begin = first; begin < count; begin++) {
        if (!are_alike(ranks, first, begin)) {
            continue;
        }
        if (runs++ == MAX_RUNS) {
            APPEND("%s", ", ...");
            return;
        }
        int last = begin;
        while (last + 1 < count && are_alike(ranks, first, last + 1)) {
            last++;
        }
        APPEND("%s%d", runs > 1 ? ", " : "", begin);
        if (last > begin) {
            APPEND("-%d", last);
        }
        begin = last;
    }
}

static void append_line(const dpt_doing *ranks, const dpt_host *hosts, int count, int first) {
    const bool is_alone = followers(ranks, count, first) == 1;
    APPEND("\n  rank%s ", is_alone ? "" : "s");
    append_ranks(ranks, count, first);
    bool has_one_host = hosts != NULL;
    for (int rank = first; has_one_host && rank < count; rank++) {
        has_one_host =
            !are_alike(ranks, first, rank) || strcmp(hosts[rank].name, hosts[first].name) == 0;
    }
    if (has_one_host) {
        APPEND(" on %s", hosts[first].name);
    }
    APPEND(" %s %s", is_alone ? "is" : "are", ranks[first].text);
}

void dpt_roll_call(const dpt_doing *ranks, const dpt_host *hosts, int count) {
    int kinds = 0;
    int commonest = 0;
    int most = 0;
    for (int rank = 0; rank < count; rank++) {
        const int size = followers(ranks, count, rank);
        kinds += size > 0;
        commonest = size > most ? rank : commonest;
        most = (int)dpt_max(most, size);
    }
    const int left_out = kinds > MAX_LINES ? commonest : -1;
    int lines = 0;
    for (int rank = 0; rank < count && lines < MAX_LINES; rank++) {
        if (rank != left_out && followers(ranks, count, rank) > 0) {
            append_line(ranks, hosts, count, rank);
            lines++;
        }
    }
    if (kinds > lines) {
        APPEND("\n  and the others are at %d more", kinds - lines);
    }
}
