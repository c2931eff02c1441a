#include "io/hdf5_texts.h"

#include <stdlib.h>
#include <string.h>

/* h5py writes strings of variable length, which HDF5 allocates as it reads. */
static char *join_variable(char **texts, int64_t count) {
    size_t size = 1;
    for (int64_t index = 0; index < count; index++) {
        size += (texts[index] ? strlen(texts[index]) : 0) + 1;
    }
    char *joined = calloc(size, 1);
    char *end = joined;
    for (int64_t index = 0; index < count; index++) {
        if (joined) {
            end = stpcpy(end, texts[index] ? texts[index] : "") + 1;
        }
        H5free_memory(texts[index]);
    }
    return joined;
}

static char *join_fixed(const char *texts, size_t width, int64_t count) {
    char *joined = calloc(count, width + 1);
    char *end = joined;
    for (int64_t index = 0; joined && index < count; index++, texts += width) {
        end = (char *)mempcpy(end, texts, strnlen(texts, width)) + 1;
    }
    return joined;
}

char *dpt_hdf5_read_texts(hid_t attribute, size_t limit, int64_t *count) {
    DPT_SCOPED_ID space = H5Aget_space(attribute);
    DPT_SCOPED_ID type = H5Aget_type(attribute);
    const size_t width = H5Tget_size(type);
    *count = H5Sget_simple_extent_npoints(space);
    /* NumPy gives an empty list the type of floats. */
    if (*count == 0) {
        return calloc(1, 1);
    }
    if (*count < 0 || H5Tget_class(type) != H5T_STRING || width == 0 ||
        (size_t)*count > limit / width) {
        return NULL;
    }
    void *stored = calloc(*count, width);
    char *joined = NULL;
    if (stored && H5Aread(attribute, type, stored) >= 0) {
        joined = H5Tis_variable_str(type) > 0 ? join_variable(stored, *count)
                                              : join_fixed(stored, width, *count);
    }
    free(stored);
    return joined;
}
