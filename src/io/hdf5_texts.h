/* HDF5 attributes that hold text. */
#ifndef DPT_IO_HDF5_TEXTS_H
#define DPT_IO_HDF5_TEXTS_H

#include "io/hdf5_library.h"

/* The attribute's `count` texts, one after another and each ended by a zero, for the caller to
 * free. NULL if it is invalid, damaged, not text, or claims over `limit` bytes. Hold the lock. */
char *dpt_hdf5_read_texts(hid_t attribute, size_t limit, int64_t *count);

#endif
