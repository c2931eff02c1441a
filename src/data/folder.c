#include "data/folder.h"

#include <dirent.h>
#include <errno.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>

#include "data/image.h"
#include "data/progress.h"

static const char *const junk_names[] = {"__MACOSX", "__pycache__", "@eaDir", "lost+found", NULL};

typedef struct folder_entries {
    dpt_names files, subfolders;
} folder_entries;

static bool is_among(const char *name, const char *const *list) {
    while (*list && strcasecmp(name, *list) != 0) {
        list++;
    }
    return *list != NULL;
}

static dpt_status fail_with_errno(const char *path) {
    return DPT_FAIL(DPT_BAD_FILE, "%s: %s", path, strerror(errno));
}

dpt_status dpt_path_join(const char *folder, const char *name, dpt_path *path) {
    const size_t length = strlen(folder);
    const char *slash = length > 0 && folder[length - 1] == '/' ? "" : "/";
    if (snprintf(path->text, sizeof path->text, "%s%s%s", folder, slash, name) >= PATH_MAX) {
        return DPT_FAIL(DPT_BAD_FILE, "a path is longer than %d bytes: %s", PATH_MAX - 1, folder);
    }
    return DPT_OK;
}

dpt_status dpt_path_resolve(const char *path, dpt_path *real) {
    return realpath(path, real->text) ? DPT_OK : fail_with_errno(path);
}

/* Whether `outer` is `inner` or one of its parents. Both are real paths. */
static bool holds(const char *outer, const char *inner) {
    const size_t length = strcmp(outer, "/") == 0 ? 0 : strlen(outer);
    return strncmp(outer, inner, length) == 0 && (inner[length] == '/' || inner[length] == '\0');
}

/* Finds the type of what a link leads to; DT_UNKNOWN for a loop. */
static dpt_status follow(const char *folder, const char *name, int *type) {
    dpt_path path;
    DPT_TRY(dpt_path_join(folder, name, &path));
    *type = DT_UNKNOWN;
    struct stat about;
    if (stat(path.text, &about) != 0) {
        if (errno == ENOENT) {
            return DPT_FAIL(DPT_BAD_FILE, "%s is a link to something that is missing", path.text);
        }
        return errno == ELOOP ? DPT_OK : fail_with_errno(path.text);
    }
    if (S_ISDIR(about.st_mode)) {
        dpt_path target;
        dpt_path here;
        DPT_TRY(dpt_path_resolve(path.text, &target));
        DPT_TRY(dpt_path_resolve(folder, &here));
        if (holds(target.text, here.text)) {
            return DPT_OK;
        }
    }
    *type = IFTODT(about.st_mode);
    return DPT_OK;
}

static dpt_status add_entry(const char *folder, const struct dirent *entry,
                            folder_entries *entries) {
    if (entry->d_name[0] == '.' || is_among(entry->d_name, junk_names)) {
        return DPT_OK;
    }
    int type = entry->d_type;
    if (type == DT_LNK || type == DT_UNKNOWN) {
        DPT_TRY(follow(folder, entry->d_name, &type));
    }
    if (type != DT_DIR && type != DT_REG) {
        return DPT_OK;
    }
    return dpt_names_add(type == DT_DIR ? &entries->subfolders : &entries->files, entry->d_name);
}

/* Subfolders are sorted, as the order of a walk decides by which path a folder is reached. */
static dpt_status read_entries(const char *path, folder_entries *entries) {
    DIR *folder = opendir(path);
    if (!folder) {
        return fail_with_errno(path);
    }
    dpt_status status = DPT_OK;
    while (status == DPT_OK) {
        errno = 0;
        const struct dirent *entry = readdir(folder);
        if (!entry) {
            status = errno == 0 ? DPT_OK : fail_with_errno(path);
            break;
        }
        status = add_entry(path, entry, entries);
    }
    closedir(folder);
    dpt_names_sort(&entries->subfolders, 0);
    return status;
}

static void release_entries(folder_entries *entries) {
    dpt_names_release(&entries->files);
    dpt_names_release(&entries->subfolders);
}

#define SCOPED_ENTRIES __attribute__((cleanup(release_entries))) folder_entries

dpt_status dpt_folder_list(const char *path, dpt_names *subfolders) {
    SCOPED_ENTRIES entries = {0};
    DPT_TRY(read_entries(path, &entries));
    return dpt_names_add_all(subfolders, &entries.subfolders);
}

typedef struct image_walk {
    const dpt_names *fences;
    dpt_names *images;
    int64_t found_before;
    dpt_names queue; /* of folders, read and yet to be */
    void *queued;    /* a search tree of their real paths */
} image_walk;

static int compare_paths(const void *a, const void *b) {
    return strcmp(a, b);
}

static dpt_status queue_folder(image_walk *walk, const char *path) {
    dpt_path real;
    DPT_TRY(dpt_path_resolve(path, &real));
    const bool is_start = walk->queue.count == 0;
    for (int64_t fence = 0; !is_start && fence < walk->fences->count; fence++) {
        if (holds(real.text, dpt_names_at(walk->fences, fence))) {
            return DPT_OK;
        }
    }
    if (tfind(real.text, &walk->queued, compare_paths)) {
        return DPT_OK;
    }
    char *key = strdup(real.text);
    if (!key || !tsearch(key, &walk->queued, compare_paths)) {
        free(key);
        return DPT_FAIL_NO_MEMORY();
    }
    return dpt_names_add(&walk->queue, path);
}

static dpt_status add_if_image(dpt_names *images, const char *path) {
    bool is_image = false;
    DPT_TRY(dpt_image_detect(path, &is_image));
    return is_image ? dpt_names_add(images, path) : DPT_OK;
}

static dpt_status visit_folder(image_walk *walk, int64_t position) {
    /* A copy, because the queue moves as it grows. */
    dpt_path folder;
    snprintf(folder.text, sizeof folder.text, "%s", dpt_names_at(&walk->queue, position));
    SCOPED_ENTRIES entries = {0};
    DPT_TRY(read_entries(folder.text, &entries));
    dpt_path path;
    for (int64_t index = 0; index < entries.files.count; index++) {
        DPT_TRY(dpt_path_join(folder.text, dpt_names_at(&entries.files, index), &path));
        DPT_TRY(add_if_image(walk->images, path.text));
        dpt_progress_note(walk->found_before + walk->images->count, 0, "images");
    }
    for (int64_t index = 0; index < entries.subfolders.count; index++) {
        DPT_TRY(dpt_path_join(folder.text, dpt_names_at(&entries.subfolders, index), &path));
        DPT_TRY(queue_folder(walk, path.text));
    }
    return DPT_OK;
}

dpt_status dpt_folder_find_images(const char *path, const dpt_names *fences, int64_t found_before,
                                  dpt_names *images) {
    const int64_t first = images->count;
    image_walk walk = {.fences = fences, .images = images, .found_before = found_before};
    dpt_status status = queue_folder(&walk, path);
    for (int64_t position = 0; status == DPT_OK && position < walk.queue.count; position++) {
        status = visit_folder(&walk, position);
    }
    dpt_names_release(&walk.queue);
    tdestroy(walk.queued, free);
    dpt_names_sort(images, first);
    return status;
}
