/* What every user of the HDF5 library in this folder needs. */
#ifndef DPT_IO_HDF5_LIBRARY_H
#define DPT_IO_HDF5_LIBRARY_H

#include <hdf5.h>

#include "core/base.h"

bool dpt_hdf5_lock(void);
void dpt_hdf5_unlock(const bool *held);

/* Holds our lock on the library to the end of the scope; not every build of it has its own. It may
 * be nested. Make no tensor meanwhile: the collector could wait for a reader that wants the lock.
 */
#define DPT_HDF5_LOCKED                                                                            \
    __attribute__((cleanup(dpt_hdf5_unlock), unused)) const bool locked_ = dpt_hdf5_lock()

void dpt_hdf5_release(const hid_t *id);

/* Declares an identifier, perhaps invalid, that is released at the end of its scope. */
#define DPT_SCOPED_ID __attribute__((cleanup(dpt_hdf5_release))) const hid_t

/* Takes no file lock, which cluster file systems often lack. Negative on failure. */
hid_t dpt_hdf5_open_read_only(const char *path);

/* Opens a copy of a file that is in memory. Negative on failure. */
hid_t dpt_hdf5_open_image(const void *bytes, size_t count);

#endif
