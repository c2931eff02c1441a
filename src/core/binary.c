/* Compiled once for each installed binary, with the way from its folder to the home. */
#include "core/binary.h"

#include <dlfcn.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "core/base.h"

#ifndef DPT_INSTALLED_HOME
#define DPT_INSTALLED_HOME "."
#endif

static char own_folder[PATH_MAX];

/* At once, since a library may be loaded by a relative path and the host may change folder. */
__attribute__((constructor)) static void find_own_folder(void) {
    Dl_info info;
    struct link_map *object = NULL;
    const bool is_library =
        dladdr1(own_folder, &info, (void **)&object, RTLD_DL_LINKMAP) && object->l_name[0];
    const bool is_found = realpath(is_library ? object->l_name : "/proc/self/exe", own_folder);
    *(is_found ? strrchr(own_folder, '/') + 1 : own_folder) = '\0';
}

static bool is_home(const char *way, char home[PATH_MAX]) {
    char path[2 * PATH_MAX];
    snprintf(path, sizeof path, "%s%s/lua/dptlua", own_folder, way);
    const bool has_library = access(path, F_OK) == 0;
    snprintf(path, sizeof path, "%s%s", own_folder, way);
    return has_library && realpath(path, home);
}

dpt_status dpt_binary_find_home(char home[PATH_MAX]) {
    DPT_REQUIRE(own_folder[0], "dptlua cannot find its own file; is /proc mounted?");
    DPT_REQUIRE(is_home(".", home) || is_home(DPT_INSTALLED_HOME, home),
                "dptlua's Lua library is in neither %slua nor %s" DPT_INSTALLED_HOME
                "/lua; move an installation as a whole",
                own_folder, own_folder);
    return DPT_OK;
}

void dpt_binary_share_library_of(void (*function)(void)) {
    Dl_info info;
    struct link_map *object = NULL;
    if (dladdr1((void *)function, &info, (void **)&object, RTLD_DL_LINKMAP) && object->l_name[0]) {
        dlopen(object->l_name, RTLD_LAZY | RTLD_GLOBAL | RTLD_NOLOAD);
    }
}
