/* HDF5 files of arrays, with text and integer attributes. Messages name the file. */
#ifndef DPT_IO_HDF5_H
#define DPT_IO_HDF5_H

#include "core/tensor.h"

typedef struct dpt_hdf5 dpt_hdf5;

/* HDF5's name and version. */
const char *dpt_hdf5_library(void);

/* Writes under a temporary name until the commit, so that `path` is always whole. The same
 * contents give the same bytes. */
dpt_status dpt_hdf5_create(dpt_hdf5 **file, const char *path);
/* The commit also stores what dpt_seal_verify checks. */
dpt_status dpt_hdf5_create_sealed(dpt_hdf5 **file, const char *path);
dpt_status dpt_hdf5_commit(dpt_hdf5 *file);

dpt_status dpt_hdf5_open(dpt_hdf5 **file, const char *path);
/* Opens a copy of a file that is in memory. `path` is only for messages. */
dpt_status dpt_hdf5_open_bytes(dpt_hdf5 **file, const char *path, const void *bytes, size_t count);

/* Discards a new file that was not committed. */
void dpt_hdf5_close(dpt_hdf5 *file);

/* `name` is a path within the file; its groups are made as needed. Elements get a checksum. */
dpt_status dpt_hdf5_put_array(dpt_hdf5 *file, const char *name, const dpt_tensor *tensor);
dpt_status dpt_hdf5_put_text(dpt_hdf5 *file, const char *name, const char *text);
dpt_status dpt_hdf5_put_integer(dpt_hdf5 *file, const char *name, int64_t value);

/* An attribute of a group, which is made as needed. It lists `count` texts, each of which lies in
 * `width` bytes and is padded with zeros. */
dpt_status dpt_hdf5_put_texts(dpt_hdf5 *file, const char *group, const char *name,
                              const char *texts, size_t width, size_t count);

/* False for what is missing, or is not an array of numbers. */
bool dpt_hdf5_get_shape(dpt_hdf5 *file, const char *name, dpt_shape *shape);

/* Reads into a new tensor on the CPU. */
dpt_status dpt_hdf5_get_array(dpt_hdf5 *file, const char *name, dpt_tensor *tensor);

bool dpt_hdf5_has_attribute(dpt_hdf5 *file, const char *name);
dpt_status dpt_hdf5_get_integer(dpt_hdf5 *file, const char *name, int64_t *value);

/* These give text that is valid until the next such call on the file. */
dpt_status dpt_hdf5_get_text(dpt_hdf5 *file, const char *name, const char **text);
/* The texts of a group's attribute, one after another, each ended by a zero. NULL if the group has
 * no such attribute. */
dpt_status dpt_hdf5_get_texts(dpt_hdf5 *file, const char *group, const char *name,
                              const char **texts, int64_t *count);
/* The name of a group's `index`th member, from 0; NULL past the last. */
dpt_status dpt_hdf5_get_member(dpt_hdf5 *file, const char *group, int64_t index, const char **name);

#endif
