#include "io/hdf5_library.h"

#include <pthread.h>
#include <stdio.h>

enum { CACHE_BYTES = 256 << 10 };

static pthread_mutex_t lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;

bool dpt_hdf5_lock(void) {
    pthread_mutex_lock(&lock);
    /* The library prints its errors unless each thread asks it not to. */
    static _Thread_local bool is_prepared;
    if (!is_prepared) {
        /* Its own clean-up crashes on a file whose write failed. */
        H5dont_atexit();
        H5Eset_auto2(H5E_DEFAULT, NULL, NULL);
        /* HDF5 1.10 opens the files behind links and virtual arrays with these settings. */
        H5Pset_file_locking(H5P_FILE_ACCESS_DEFAULT, false, true);
        is_prepared = true;
    }
    return true;
}

void dpt_hdf5_unlock(const bool *held) {
    (void)held;
    pthread_mutex_unlock(&lock);
}

void dpt_hdf5_release(const hid_t *id) {
    if (*id >= 0) {
        H5Idec_ref(*id);
    }
}

hid_t dpt_hdf5_open_read_only(const char *path) {
    DPT_SCOPED_ID settings = H5Pcreate(H5P_FILE_ACCESS);
    H5Pset_file_locking(settings, false, true);
    /* Shuffled reads miss the cache of structure so often that it would pass 100 MB a file. It
     * may still grow to fit a large entry, such as the names of a large group. */
    H5AC_cache_config_t cache = {.version = H5AC__CURR_CACHE_CONFIG_VERSION};
    H5Pget_mdc_config(settings, &cache);
    cache.initial_size = cache.min_size = CACHE_BYTES;
    cache.lower_hr_threshold = 0.01;
    H5Pset_mdc_config(settings, &cache);
    return H5Fopen(path, H5F_ACC_RDONLY, settings);
}

hid_t dpt_hdf5_open_image(const void *bytes, size_t count) {
    /* The library takes images of one name for the same file, and refuses the name of a real one,
     * which nothing below a device can have. */
    static unsigned opened;
    char name[sizeof "/dev/null/4294967295"];
    snprintf(name, sizeof name, "/dev/null/%u", opened++);
    DPT_SCOPED_ID settings = H5Pcreate(H5P_FILE_ACCESS);
    H5Pset_fapl_core(settings, CACHE_BYTES, false);
    return count > 0 && H5Pset_file_image(settings, (void *)bytes, count) >= 0
               ? H5Fopen(name, H5F_ACC_RDONLY, settings)
               : H5I_INVALID_HID;
}
