#include "io/hdf5.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "backend/devices.h"
#include "io/hdf5_library.h"
#include "io/hdf5_texts.h"
#include "io/output.h"
#include "io/seal.h"
#include "ops/op.h"

enum { CHUNK_ELEMENTS = 1 << 16, MAX_TEXT_BYTES = 64 << 20 };

struct dpt_hdf5 {
    hid_t id;
    char *path;
    char *text;
    dpt_output output; /* of a new file */
    bool is_sealed;
};

const char *dpt_hdf5_library(void) {
    return "HDF5 " H5_PACKAGE_VERSION;
}

/* The library dates a failed write, which changes errno where there is no time zone file. Its
 * message has the real one, after the file's name. */
static herr_t restore_errno(unsigned position, const H5E_error2_t *error, void *unused) {
    static const char label[] = ", errno = ";
    (void)position;
    (void)unused;
    for (const char *text = error->desc; text && (text = strstr(text, label));) {
        text += strlen(label);
        errno = (int)strtol(text, NULL, 10);
    }
    return 0;
}

static dpt_status write_failure(const dpt_hdf5 *file) {
    DPT_HDF5_LOCKED;
    H5Ewalk2(H5E_DEFAULT, H5E_WALK_DOWNWARD, restore_errno, NULL);
    return file->output.temporary ? dpt_output_failure(&file->output)
                                  : DPT_FAIL(DPT_INVALID, "%s is not open for writing", file->path);
}

static dpt_status read_failure(const dpt_hdf5 *file, const char *name) {
    return DPT_FAIL(DPT_BAD_FILE, "%s: \"%s\" is missing or damaged", file->path, name);
}

static dpt_status begin(dpt_hdf5 **file, const char *path) {
    *file = calloc(1, sizeof **file);
    if (!*file) {
        return DPT_FAIL_NO_MEMORY();
    }
    (*file)->id = H5I_INVALID_HID;
    (*file)->path = strdup(path);
    return (*file)->path ? DPT_OK : DPT_FAIL_NO_MEMORY();
}

/* Cluster file systems often lack locks. The 1.10 layout has checksums on all its structure. */
static hid_t access_settings(void) {
    const hid_t settings = H5Pcreate(H5P_FILE_ACCESS);
    H5Pset_file_locking(settings, false, true);
    H5Pset_libver_bounds(settings, H5F_LIBVER_V110, H5F_LIBVER_V110);
    return settings;
}

static hid_t timeless_settings(hid_t kind) {
    const hid_t settings = H5Pcreate(kind);
    H5Pset_obj_track_times(settings, false);
    return settings;
}

static dpt_status create(dpt_hdf5 *file) {
    DPT_TRY(dpt_output_open(&file->output, file->path));
    DPT_SCOPED_ID access = access_settings();
    DPT_SCOPED_ID creation = timeless_settings(H5P_FILE_CREATE);
    H5Pset_userblock(creation, file->is_sealed ? DPT_SEAL_BYTES : 0);
    errno = 0;
    file->id = H5Fcreate(file->output.temporary, H5F_ACC_TRUNC, creation, access);
    return file->id >= 0 ? DPT_OK : write_failure(file);
}

static dpt_status create_sealed(dpt_hdf5 *file) {
    file->is_sealed = true;
    return create(file);
}

static dpt_status open_existing(dpt_hdf5 *file) {
    struct stat facts;
    if (stat(file->path, &facts) != 0 || access(file->path, R_OK) != 0) {
        return DPT_FAIL(DPT_BAD_FILE, "cannot read %s: %s", file->path, strerror(errno));
    }
    if (!S_ISREG(facts.st_mode) || H5Fis_hdf5(file->path) <= 0) {
        return DPT_FAIL(DPT_BAD_FILE, "%s is %s", file->path,
                        S_ISDIR(facts.st_mode) ? "a folder, not a file" : "not an HDF5 file");
    }
    file->id = dpt_hdf5_open_read_only(file->path);
    return file->id >= 0 ? DPT_OK
                         : DPT_FAIL(DPT_BAD_FILE, "%s is cut short or damaged", file->path);
}

static dpt_status start(dpt_hdf5 **file, const char *path, dpt_status (*attach)(dpt_hdf5 *)) {
    DPT_HDF5_LOCKED;
    dpt_status status = begin(file, path);
    status = status == DPT_OK ? attach(*file) : status;
    if (status != DPT_OK) {
        dpt_hdf5_close(*file);
        *file = NULL;
    }
    return status;
}

dpt_status dpt_hdf5_create(dpt_hdf5 **file, const char *path) {
    return start(file, path, create);
}

dpt_status dpt_hdf5_create_sealed(dpt_hdf5 **file, const char *path) {
    return start(file, path, create_sealed);
}

dpt_status dpt_hdf5_open(dpt_hdf5 **file, const char *path) {
    return start(file, path, open_existing);
}

dpt_status dpt_hdf5_open_bytes(dpt_hdf5 **file, const char *path, const void *bytes, size_t count) {
    DPT_HDF5_LOCKED;
    dpt_status status = begin(file, path);
    if (status == DPT_OK && ((*file)->id = dpt_hdf5_open_image(bytes, count)) < 0) {
        status = DPT_FAIL(DPT_BAD_FILE, "%s is cut short or damaged", path);
    }
    if (status != DPT_OK) {
        dpt_hdf5_close(*file);
        *file = NULL;
    }
    return status;
}

static bool detach(dpt_hdf5 *file) {
    DPT_HDF5_LOCKED;
    errno = 0;
    const bool is_closed = file->id >= 0 && H5Fclose(file->id) >= 0;
    file->id = H5I_INVALID_HID;
    return is_closed;
}

dpt_status dpt_hdf5_commit(dpt_hdf5 *file) {
    if (!file->output.temporary || !detach(file)) {
        return write_failure(file);
    }
    if (file->is_sealed) {
        DPT_TRY(dpt_seal_write(&file->output));
    }
    return dpt_output_commit(&file->output);
}

void dpt_hdf5_close(dpt_hdf5 *file) {
    if (!file) {
        return;
    }
    detach(file);
    dpt_output_close(&file->output);
    free(file->path);
    free(file->text);
    free(file);
}

static hid_t memory_type(dpt_dtype dtype) {
    if (dtype == DPT_F32) {
        return H5T_NATIVE_FLOAT;
    }
    return dtype == DPT_I32 ? H5T_NATIVE_INT32 : H5T_NATIVE_UINT8;
}

static dpt_status make_group(dpt_hdf5 *file, const char *name) {
    if (H5Lexists(file->id, name, H5P_DEFAULT) > 0) {
        return DPT_OK;
    }
    DPT_SCOPED_ID settings = timeless_settings(H5P_GROUP_CREATE);
    DPT_SCOPED_ID group = H5Gcreate2(file->id, name, H5P_DEFAULT, settings, H5P_DEFAULT);
    return group >= 0 ? DPT_OK : write_failure(file);
}

/* Those above `name`. */
static dpt_status make_groups(dpt_hdf5 *file, const char *name) {
    for (const char *end = strchr(name + (*name == '/'), '/'); end; end = strchr(end + 1, '/')) {
        free(file->text);
        if (!(file->text = strndup(name, end - name))) {
            return DPT_FAIL_NO_MEMORY();
        }
        DPT_TRY(make_group(file, file->text));
    }
    return DPT_OK;
}

/* Only chunks can have checksums, and only arrays with dimensions and elements can have chunks. */
static hid_t array_settings(const dpt_shape *shape) {
    const hid_t settings = timeless_settings(H5P_DATASET_CREATE);
    if (shape->rank > 0 && dpt_shape_count(shape) > 0) {
        hsize_t chunk[DPT_MAX_RANK];
        int64_t room = CHUNK_ELEMENTS;
        for (int dim = shape->rank - 1; dim >= 0; dim--) {
            const int64_t size =
                dpt_ceil_div(shape->dims[dim], dpt_ceil_div(shape->dims[dim], room));
            chunk[dim] = size;
            room /= size;
        }
        H5Pset_chunk(settings, shape->rank, chunk);
        H5Pset_fletcher32(settings);
    }
    return settings;
}

static dpt_status put_host_array(dpt_hdf5 *file, const char *name, const dpt_tensor *tensor) {
    DPT_HDF5_LOCKED;
    hsize_t dims[DPT_MAX_RANK];
    for (int dim = 0; dim < tensor->shape.rank; dim++) {
        dims[dim] = tensor->shape.dims[dim];
    }
    errno = 0;
    DPT_TRY(make_groups(file, name));
    const hid_t type = memory_type(tensor->dtype);
    DPT_SCOPED_ID space = H5Screate_simple(tensor->shape.rank, dims, NULL);
    DPT_SCOPED_ID settings = array_settings(&tensor->shape);
    /* Without a cache, a full disk shows here and not while the array is being closed. */
    DPT_SCOPED_ID uncached = H5Pcreate(H5P_DATASET_ACCESS);
    H5Pset_chunk_cache(uncached, 0, 0, 1);
    DPT_SCOPED_ID array = H5Dcreate2(file->id, name, type, space, H5P_DEFAULT, settings, uncached);
    if (array < 0 ||
        H5Dwrite(array, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, dpt_tensor_data(tensor)) < 0) {
        return write_failure(file);
    }
    return DPT_OK;
}

dpt_status dpt_hdf5_put_array(dpt_hdf5 *file, const char *name, const dpt_tensor *tensor) {
    DPT_SCOPED host = {0};
    DPT_TRY(dpt_op_bring(tensor, dpt_device_cpu(),
                         tensor->dtype == DPT_BF16 ? DPT_F32 : tensor->dtype, &host));
    return put_host_array(file, name, &host);
}

static dpt_status put_attribute(dpt_hdf5 *file, const char *name, hid_t type, const void *value) {
    errno = 0;
    DPT_SCOPED_ID space = H5Screate(H5S_SCALAR);
    DPT_SCOPED_ID attribute = H5Acreate2(file->id, name, type, space, H5P_DEFAULT, H5P_DEFAULT);
    return attribute >= 0 && H5Awrite(attribute, type, value) >= 0 ? DPT_OK : write_failure(file);
}

dpt_status dpt_hdf5_put_text(dpt_hdf5 *file, const char *name, const char *text) {
    DPT_HDF5_LOCKED;
    DPT_REQUIRE(strlen(text) < MAX_TEXT_BYTES, "cannot write %s: \"%s\" is over the limit of %d MB",
                file->path, name, MAX_TEXT_BYTES >> 20);
    DPT_SCOPED_ID type = H5Tcopy(H5T_C_S1);
    H5Tset_size(type, strlen(text) + 1);
    H5Tset_cset(type, H5T_CSET_UTF8);
    return put_attribute(file, name, type, text);
}

dpt_status dpt_hdf5_put_integer(dpt_hdf5 *file, const char *name, int64_t value) {
    DPT_HDF5_LOCKED;
    return put_attribute(file, name, H5T_NATIVE_INT64, &value);
}

dpt_status dpt_hdf5_put_texts(dpt_hdf5 *file, const char *group, const char *name,
                              const char *texts, size_t width, size_t count) {
    DPT_HDF5_LOCKED;
    errno = 0;
    DPT_TRY(make_groups(file, group));
    DPT_TRY(make_group(file, group));
    DPT_SCOPED_ID type = H5Tcopy(H5T_C_S1);
    H5Tset_size(type, width);
    H5Tset_strpad(type, H5T_STR_NULLPAD);
    DPT_SCOPED_ID space = H5Screate_simple(1, &(hsize_t){count}, NULL);
    DPT_SCOPED_ID attribute = H5Acreate_by_name(file->id, group, name, type, space, H5P_DEFAULT,
                                                H5P_DEFAULT, H5P_DEFAULT);
    return attribute >= 0 && H5Awrite(attribute, type, texts) >= 0 ? DPT_OK : write_failure(file);
}

static bool find_type(hid_t stored, dpt_dtype *dtype) {
    const H5T_class_t kind = H5Tget_class(stored);
    const bool is_byte = H5Tget_size(stored) == 1 && H5Tget_sign(stored) == H5T_SGN_NONE;
    *dtype = kind == H5T_FLOAT ? DPT_F32 : DPT_I32;
    *dtype = kind == H5T_INTEGER && is_byte ? DPT_U8 : *dtype;
    return kind == H5T_FLOAT || kind == H5T_INTEGER;
}

static bool describe_array(const dpt_hdf5 *file, const char *name, dpt_shape *shape,
                           dpt_dtype *dtype) {
    DPT_HDF5_LOCKED;
    DPT_SCOPED_ID array = H5Dopen2(file->id, name, H5P_DEFAULT);
    DPT_SCOPED_ID space = H5Dget_space(array);
    DPT_SCOPED_ID stored = H5Dget_type(array);
    shape->rank = H5Sget_simple_extent_ndims(space);
    if (shape->rank < 0 || shape->rank > DPT_MAX_RANK || !find_type(stored, dtype) ||
        H5Sget_simple_extent_type(space) == H5S_NULL) {
        return false;
    }
    hsize_t dims[DPT_MAX_RANK];
    H5Sget_simple_extent_dims(space, dims, NULL);
    for (int dim = 0; dim < shape->rank; dim++) {
        shape->dims[dim] = (int64_t)dims[dim];
    }
    return true;
}

bool dpt_hdf5_get_shape(dpt_hdf5 *file, const char *name, dpt_shape *shape) {
    dpt_dtype dtype = DPT_F32;
    return describe_array(file, name, shape, &dtype);
}

dpt_status dpt_hdf5_get_array(dpt_hdf5 *file, const char *name, dpt_tensor *tensor) {
    dpt_shape shape = {0};
    dpt_dtype dtype = DPT_F32;
    if (!describe_array(file, name, &shape, &dtype)) {
        return read_failure(file, name);
    }
    DPT_SCOPED values = {0};
    const dpt_status status = dpt_tensor_create(&values, dpt_device_cpu(), dtype, &shape);
    if (status != DPT_OK) {
        return DPT_FAIL(status, "%s: \"%s\": %s", file->path, name, dpt_error_message());
    }
    DPT_HDF5_LOCKED;
    DPT_SCOPED_ID array = H5Dopen2(file->id, name, H5P_DEFAULT);
    if (H5Dread(array, memory_type(dtype), H5S_ALL, H5S_ALL, H5P_DEFAULT,
                dpt_tensor_data(&values)) < 0) {
        return read_failure(file, name);
    }
    *tensor = dpt_tensor_take(&values);
    return DPT_OK;
}

bool dpt_hdf5_has_attribute(dpt_hdf5 *file, const char *name) {
    DPT_HDF5_LOCKED;
    return H5Aexists(file->id, name) != 0;
}

static bool is_single(hid_t attribute) {
    DPT_SCOPED_ID space = H5Aget_space(attribute);
    return H5Sget_simple_extent_npoints(space) == 1;
}

dpt_status dpt_hdf5_get_integer(dpt_hdf5 *file, const char *name, int64_t *value) {
    DPT_HDF5_LOCKED;
    DPT_SCOPED_ID attribute = H5Aopen(file->id, name, H5P_DEFAULT);
    return is_single(attribute) && H5Aread(attribute, H5T_NATIVE_INT64, value) >= 0
               ? DPT_OK
               : read_failure(file, name);
}

static dpt_status reserve_text(dpt_hdf5 *file, size_t length) {
    free(file->text);
    file->text = calloc(length + 1, 1);
    return file->text ? DPT_OK : DPT_FAIL_NO_MEMORY();
}

static dpt_status read_texts(dpt_hdf5 *file, hid_t attribute, const char *name, int64_t *count) {
    free(file->text);
    file->text = dpt_hdf5_read_texts(attribute, MAX_TEXT_BYTES, count);
    return file->text ? DPT_OK : read_failure(file, name);
}

dpt_status dpt_hdf5_get_text(dpt_hdf5 *file, const char *name, const char **text) {
    DPT_HDF5_LOCKED;
    DPT_SCOPED_ID attribute = H5Aopen(file->id, name, H5P_DEFAULT);
    int64_t count = 0;
    DPT_TRY(read_texts(file, attribute, name, &count));
    *text = file->text;
    return count == 1 ? DPT_OK : read_failure(file, name);
}

dpt_status dpt_hdf5_get_texts(dpt_hdf5 *file, const char *group, const char *name,
                              const char **texts, int64_t *count) {
    DPT_HDF5_LOCKED;
    *texts = NULL;
    if (H5Aexists_by_name(file->id, group, name, H5P_DEFAULT) <= 0) {
        return DPT_OK;
    }
    DPT_SCOPED_ID attribute = H5Aopen_by_name(file->id, group, name, H5P_DEFAULT, H5P_DEFAULT);
    DPT_TRY(read_texts(file, attribute, name, count));
    *texts = file->text;
    return DPT_OK;
}

static ssize_t member_name(hid_t group, int64_t index, char *name, size_t size) {
    return H5Lget_name_by_idx(group, ".", H5_INDEX_NAME, H5_ITER_NATIVE, index, name, size,
                              H5P_DEFAULT);
}

dpt_status dpt_hdf5_get_member(dpt_hdf5 *file, const char *group, int64_t index,
                               const char **name) {
    DPT_HDF5_LOCKED;
    *name = NULL;
    if (H5Lexists(file->id, group, H5P_DEFAULT) == 0) {
        return DPT_OK;
    }
    DPT_SCOPED_ID members = H5Gopen2(file->id, group, H5P_DEFAULT);
    H5G_info_t facts;
    if (H5Gget_info(members, &facts) < 0) {
        return read_failure(file, group);
    }
    if ((hsize_t)index >= facts.nlinks) {
        return DPT_OK;
    }
    const ssize_t length = member_name(members, index, NULL, 0);
    if (length < 0) {
        return read_failure(file, group);
    }
    DPT_TRY(reserve_text(file, length));
    *name = file->text;
    return member_name(members, index, file->text, length + 1) < 0 ? read_failure(file, group)
                                                                   : DPT_OK;
}
