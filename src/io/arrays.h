/* Reads arrays by rows from HDF5, npy, npz and safetensors files. Messages name the file and the
 * array.
 *
 * An open file is a small description that holds no descriptor of its own, so thousands may be
 * open. Any threads may read from it at once, but none while it is being closed. */
#ifndef DPT_IO_ARRAYS_H
#define DPT_IO_ARRAYS_H

#include "io/elements.h"
#include "io/format.h"

enum {
    DPT_MAX_ARRAYS = 1 << 20,      /* in a file, HDF5's groups included */
    DPT_MAX_ARRAY_NAME = 1024,     /* bytes */
    DPT_MAX_HDF5_DEPTH = 32,       /* of groups within groups */
    DPT_MAX_CHUNK_BYTES = 1 << 30, /* of an HDF5 chunk, inflated */
};

typedef struct dpt_array_file dpt_array_file;

/* It belongs to its file. */
typedef struct dpt_array {
    /* An HDF5 path without the first slash, as in "train/images"; "" for the array of an npy file.
     */
    const char *name;
    dpt_shape shape;
    dpt_element element;
    /* NULL, or why it cannot be read, as in "holds text, not numbers". Reading it then fails. */
    const char *obstacle;
    /* Rows are cheapest in runs of this many, from a multiple of it: the height of a compressed
     * HDF5 chunk, or a slab of a Fortran-ordered array. 1 where a single row is cheap. */
    int64_t block_rows;
} dpt_array;

/* Goes by content, and refuses other files as dpt_format_explain says. Reads only headers. */
dpt_status dpt_array_file_open(dpt_array_file **file, const char *path);
void dpt_array_file_close(dpt_array_file *file); /* takes NULL */

const char *dpt_array_file_path(const dpt_array_file *file);
dpt_format dpt_array_file_format(const dpt_array_file *file);

/* The arrays, sorted by name as strcmp does. The members of an HDF5 group are therefore
 * neighbours, whose names start with the group's and a slash. */
int64_t dpt_array_file_count(const dpt_array_file *file);
const dpt_array *dpt_array_file_at(const dpt_array_file *file, int64_t index);

/* NULL if there is none. HDF5 names may start with a slash. */
const dpt_array *dpt_array_file_find(const dpt_array_file *file, const char *name);

/* As find, but fails with a message that lists what the file holds. */
dpt_status dpt_array_file_require(const dpt_array_file *file, const char *name,
                                  const dpt_array **array);

typedef struct dpt_array_listing {
    char text[DPT_MESSAGE_BYTES / 2];
} dpt_array_listing;

/* For messages: `"x" f64 {10, 3}, "y" i64 {10} and 7 more`, or `no arrays`. */
dpt_array_listing dpt_array_file_list(const dpt_array_file *file);

/* A scalar has one row. */
static inline int64_t dpt_array_rows(const dpt_array *array) {
    return array->shape.rank > 0 ? array->shape.dims[0] : 1;
}

static inline int64_t dpt_array_row_elements(const dpt_array *array) {
    return dpt_shape_product(&array->shape, 1, array->shape.rank);
}

/* Reads `count` rows from `first` on, in row-major order, converted as dpt_elements_convert does.
 *
 * Each chunk that they touch is inflated once, by the calling thread and under no lock, and is not
 * kept: read whole blocks, and keep them. Only a deflated npz member, which cannot be entered in
 * the middle, stays in memory from the first read of a part of it until the file is closed. */
dpt_status dpt_array_read(const dpt_array *array, int64_t first, int64_t count, dpt_dtype dtype,
                          void *to);

#endif
