#include "backend/plugin_load.h"

#include <dirent.h>
#include <dlfcn.h>
#include <fnmatch.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "core/binary.h"

#define PLUGIN_NAME "libdptlua_cuda.so"

static void set_error(const char *message) {
    dpt_error_set("%s", message);
}

static const dpt_plugin_services services = {set_error, dpt_error_message, dpt_tensor_create,
                                             dpt_tensor_release};

/* A library that is loaded already satisfies a later need for its soname, so this works where
 * LD_LIBRARY_PATH can no longer be changed. cuDNN finds its own parts beside itself. */
static bool load_from(const char *folder, const char *pattern) {
    DIR *entries = opendir(folder);
    bool is_loaded = false;
    for (const struct dirent *entry = NULL; entries && !is_loaded && (entry = readdir(entries));) {
        char path[PATH_MAX + NAME_MAX + 1];
        snprintf(path, sizeof path, "%s/%s", folder, entry->d_name);
        is_loaded = fnmatch(pattern, entry->d_name, 0) == 0 && dlopen(path, RTLD_LAZY);
    }
    if (entries) {
        closedir(entries);
    }
    return is_loaded;
}

static void preload(const char *folders, const char *pattern) {
    while (*folders) {
        const int length = (int)strcspn(folders, ":");
        char folder[PATH_MAX];
        snprintf(folder, sizeof folder, "%.*s", length, folders);
        if (load_from(folder, pattern)) {
            return;
        }
        folders += length + (folders[length] == ':');
    }
}

/* cuDNN opens NVRTC and cuBLAS by name when an engine needs them, and NVRTC its built-ins. */
static void preload_libraries(void) {
    static const char *const sonames[] = {"libcublasLt.so.13",
                                          "libcublasLt.so.12",
                                          "libcublas.so.13",
                                          "libcublas.so.12",
                                          "libnvrtc-builtins.so.13.*",
                                          "libnvrtc-builtins.so.12.*",
                                          "libnvrtc.so.13",
                                          "libnvrtc.so.12",
                                          "libcudnn.so.9",
                                          "libnccl.so.2"};
    const char *folders = getenv("DPTLUA_CUDA_LIBS");
    for (int index = 0; folders && index < DPT_COUNT_OF(sonames); index++) {
        preload(folders, sonames[index]);
    }
}

static dpt_status find_own_plugin(char path[PATH_MAX]) {
    DPT_TRY(dpt_binary_find_home(path));
    const size_t length = strlen(path);
    snprintf(path + length, PATH_MAX - length, "/" PLUGIN_NAME);
    DPT_REQUIRE(access(path, F_OK) == 0,
                "this build has no CUDA back end; build again with CUDA, cuDNN and NCCL installed");
    /* Asked first, because loading NVIDIA's libraries is slow and takes much memory. */
    DPT_REQUIRE(dlopen("libcuda.so.1", RTLD_LAZY), "there is no NVIDIA driver (libcuda.so.1)");
    return DPT_OK;
}

static dpt_status open_plugin(const char *path, const dpt_plugin **plugin) {
    preload_libraries();
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    DPT_REQUIRE(library,
                "cannot load the CUDA back end: %s; DPTLUA_CUDA_LIBS can name the folders of "
                "NVIDIA's libraries",
                dlerror());
    dpt_plugin_entry *entry = (dpt_plugin_entry *)dlsym(library, DPT_PLUGIN_ENTRY);
    DPT_REQUIRE(entry, "%s is not a back end of dptlua", path);
    const dpt_plugin *opened = entry(&services);
    DPT_REQUIRE(opened->version == DPT_PLUGIN_VERSION,
                "%s has interface version %d, and this dptlua needs %d; build them together", path,
                opened->version, DPT_PLUGIN_VERSION);
    *plugin = opened;
    return DPT_OK;
}

dpt_status dpt_plugin_load(const dpt_plugin **plugin) {
    static const dpt_plugin *loaded;
    if (!loaded) {
        char own[PATH_MAX];
        const char *path = getenv("DPTLUA_CUDA_PLUGIN");
        if (!path || !*path) {
            DPT_TRY(find_own_plugin(own));
            path = own;
        }
        DPT_REQUIRE(*path == '/', "DPTLUA_CUDA_PLUGIN must be an absolute path, not \"%s\"", path);
        DPT_TRY(open_plugin(path, &loaded));
    }
    *plugin = loaded;
    return DPT_OK;
}
