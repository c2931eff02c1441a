#include "io/arrays.h"

#include <stdlib.h>
#include <string.h>

#include "io/array_entry.h"
#include "io/hdf5_rows.h"
#include "io/hdf5_scan.h"
#include "io/listing.h"
#include "io/npy.h"
#include "io/npz.h"
#include "io/safetensors.h"

static int compare_names(const void *a, const void *b) {
    return strcmp(((const dpt_array *)a)->name, ((const dpt_array *)b)->name);
}

static dpt_status scan(dpt_array_file *file, const char *path) {
    static dpt_status (*const scanners[])(dpt_array_file *) = {[DPT_FORMAT_HDF5] = dpt_hdf5_scan,
                                                               [DPT_FORMAT_NPY] = dpt_npy_scan,
                                                               [DPT_FORMAT_NPZ] = dpt_npz_scan,
                                                               [DPT_FORMAT_SAFETENSORS] =
                                                                   dpt_safetensors_scan};
    DPT_TRY(dpt_input_open(&file->input, path));
    DPT_TRY(dpt_format_detect(file->input, &file->format));
    if (!dpt_format_holds_arrays(file->format)) {
        return DPT_FAIL(DPT_BAD_FILE, "%s is %s", path, dpt_format_explain(file->format));
    }
    DPT_TRY(scanners[file->format](file));
    if (file->count > 1) {
        qsort(file->entries, file->count, sizeof *file->entries, compare_names);
    }
    for (int64_t index = 1; index < file->count; index++) {
        if (compare_names(&file->entries[index - 1], &file->entries[index]) == 0) {
            return DPT_ARRAY_FAIL(&file->entries[index], "is the name of two arrays");
        }
    }
    return DPT_OK;
}

dpt_status dpt_array_file_open(dpt_array_file **file, const char *path) {
    if (!(*file = calloc(1, sizeof **file))) {
        return DPT_FAIL_NO_MEMORY();
    }
    pthread_mutex_init(&(*file)->lock, NULL);
    const dpt_status status = scan(*file, path);
    if (status != DPT_OK) {
        dpt_array_file_close(*file);
        *file = NULL;
    }
    return status;
}

void dpt_array_file_close(dpt_array_file *file) {
    if (!file) {
        return;
    }
    if (file->format == DPT_FORMAT_HDF5 && file->count > 0) {
        dpt_hdf5_forget(file);
    }
    for (int64_t index = 0; index < file->count; index++) {
        const dpt_array_entry *entry = &file->entries[index];
        free((char *)entry->array.name);
        free((char *)entry->array.obstacle);
        free(entry->member.inflated);
        free(entry->layout);
    }
    free(file->entries);
    dpt_input_close(file->input);
    pthread_mutex_destroy(&file->lock);
    free(file);
}

const char *dpt_array_file_path(const dpt_array_file *file) {
    return dpt_input_path(file->input);
}

dpt_format dpt_array_file_format(const dpt_array_file *file) {
    return file->format;
}

int64_t dpt_array_file_count(const dpt_array_file *file) {
    return file->count;
}

const dpt_array *dpt_array_file_at(const dpt_array_file *file, int64_t index) {
    return &file->entries[index].array;
}

/* The index of the first name that does not sort before `name`. */
static int64_t lower_bound(const dpt_array_file *file, const char *name) {
    dpt_range left = {0, file->count};
    while (left.begin < left.end) {
        const int64_t middle = (left.begin + left.end) / 2;
        if (strcmp(file->entries[middle].array.name, name) < 0) {
            left.begin = middle + 1;
        } else {
            left.end = middle;
        }
    }
    return left.begin;
}

static const char *without_root(const dpt_array_file *file, const char *name) {
    return file->format == DPT_FORMAT_HDF5 ? name + strspn(name, "/") : name;
}

const dpt_array *dpt_array_file_find(const dpt_array_file *file, const char *name) {
    name = without_root(file, name);
    const int64_t index = lower_bound(file, name);
    const dpt_array *array = index < file->count ? dpt_array_file_at(file, index) : NULL;
    return array && strcmp(array->name, name) == 0 ? array : NULL;
}

dpt_status dpt_array_file_require(const dpt_array_file *file, const char *name,
                                  const dpt_array **array) {
    *array = dpt_array_file_find(file, name);
    return *array ? DPT_OK
                  : DPT_FAIL(DPT_BAD_FILE, "%s has no array \"%s\"; it holds %s",
                             dpt_array_file_path(file), name, dpt_array_file_list(file).text);
}

dpt_array_listing dpt_array_file_list(const dpt_array_file *file) {
    dpt_array_listing result = {""};
    dpt_listing listing = {.text = result.text, .capacity = sizeof result.text};
    for (int64_t index = 0; index < file->count; index++) {
        const dpt_array *array = dpt_array_file_at(file, index);
        dpt_listing_add(&listing, "\"%.100s\" %s %s", array->name,
                        dpt_stored_name(array->element.type), DPT_SHAPE_TEXT(&array->shape));
    }
    dpt_listing_finish(&listing, "no arrays");
    return result;
}
