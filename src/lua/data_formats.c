/* Opens each kind of source that lies in files; lua/dptlua/data/recognise.lua chooses among them.
 *
 * Those that scan take `call` as their first argument. With it they are collective: rank 0 scans
 * for all, and its failure is every rank's. With nil each rank that calls them scans for itself. */
#include "data/sources.h"
#include "dist/dist.h"
#include "lua/data.h"

static bool scans_here(const char *call) {
    return !call || dpt_dist_rank() == 0;
}

static dpt_status share(const char *call, dpt_status scanned, dpt_catalog *catalog) {
    return call ? dpt_catalog_share(call, scanned, catalog) : scanned;
}

static dpt_source **push_fresh_source(lua_State *L) {
    dpt_lua_collect_dropped(L);
    return dpt_lua_push_source(L);
}

static int open_synthetic(lua_State *L) {
    const int64_t side = dpt_lua_bounded(L, 1, "data.open: size", 1, DPT_MAX_TRANSFORM_SIDE);
    const int32_t classes = (int32_t)dpt_lua_bounded(L, 2, "data.open: num_classes", 1, INT32_MAX);
    dpt_lua_check(L, dpt_source_create_synthetic(side, classes, push_fresh_source(L)));
    return 1;
}

static int open_idx(lua_State *L) {
    const char *folder = luaL_checkstring(L, 1);
    const char *split = luaL_checkstring(L, 2);
    dpt_lua_check(L, dpt_source_open_idx(folder, split, push_fresh_source(L)));
    return 1;
}

static dpt_status scan_folders(const char *call, const char *root, bool allows_empty,
                               dpt_source **source) {
    DPT_SCOPED_CATALOG catalog = {0};
    const dpt_status scanned =
        scans_here(call) ? dpt_catalog_scan_folders(root, allows_empty, &catalog) : DPT_OK;
    DPT_TRY(share(call, scanned, &catalog));
    return dpt_source_create_files(&catalog, NULL, source);
}

static int open_folders(lua_State *L) {
    const char *call = luaL_optstring(L, 1, NULL);
    const char *root = luaL_checkstring(L, 2);
    const bool allows_empty = lua_toboolean(L, 3);
    dpt_lua_check(L, scan_folders(call, root, allows_empty, push_fresh_source(L)));
    return 1;
}

static dpt_lua_strings borrow_paths(lua_State *L, int index, const char *what) {
    const dpt_lua_strings list = dpt_lua_borrow_strings(L, index, what);
    luaL_argcheck(L, list.count > 0, index, "no paths");
    return list;
}

static dpt_status list_files(dpt_lua_strings list, dpt_source **source) {
    DPT_SCOPED_CATALOG catalog = {0};
    for (int64_t index = 0; index < list.count; index++) {
        DPT_TRY(dpt_catalog_add_file(&catalog, list.items[index], 0, 0));
    }
    return dpt_source_create_files(&catalog, NULL, source);
}

static int open_files(lua_State *L) {
    const dpt_lua_strings list = borrow_paths(L, 1, "data.from_files: each path");
    dpt_lua_check(L, list_files(list, push_fresh_source(L)));
    return 1;
}

static dpt_status scan_list(const char *call, const dpt_list_request *request,
                            dpt_source **source) {
    DPT_SCOPED_CATALOG catalog = {0};
    dpt_status scanned = DPT_OK;
    if (scans_here(call)) {
        scanned = dpt_catalog_scan_list(request, &catalog);
        if (scanned == DPT_OK && !catalog.has_labels) {
            scanned = dpt_catalog_label_by_folder(request->path, &catalog);
        }
    }
    DPT_TRY(share(call, scanned, &catalog));
    return dpt_source_create_files(&catalog, request->path, source);
}

static int open_list(lua_State *L) {
    const char *call = luaL_optstring(L, 1, NULL);
    const dpt_list_request request = {luaL_checkstring(L, 2), .of_images = true,
                                      .path_column = luaL_optstring(L, 3, NULL),
                                      .label_column = luaL_optstring(L, 4, NULL)};
    dpt_lua_check(L, scan_list(call, &request, push_fresh_source(L)));
    return 1;
}

static dpt_status scan_paths(const dpt_list_request *request, dpt_source **source) {
    DPT_SCOPED_CATALOG catalog = {0};
    DPT_TRY(dpt_catalog_scan_list(request, &catalog));
    return dpt_source_create_files(&catalog, NULL, source);
}

/* A source whose samples are named for the paths in a list, which need not be images. */
static int open_paths(lua_State *L) {
    const dpt_list_request request = {luaL_checkstring(L, 1), .limit = luaL_optinteger(L, 2, 0)};
    dpt_lua_check(L, scan_paths(&request, dpt_lua_push_source(L)));
    return 1;
}

static dpt_status scan_records(const char *call, dpt_lua_strings shards, const char *const *keys,
                               dpt_source **source) {
    DPT_SCOPED_CATALOG catalog = {0};
    const dpt_status scanned =
        scans_here(call) ? dpt_catalog_scan_records(shards.items, shards.count, &catalog) : DPT_OK;
    DPT_TRY(share(call, scanned, &catalog));
    return dpt_source_create_records(&catalog, keys[0], keys[1], source);
}

static int open_records(lua_State *L) {
    const char *call = luaL_optstring(L, 1, NULL);
    const char *const keys[] = {luaL_optstring(L, 3, NULL), luaL_optstring(L, 4, NULL)};
    const dpt_lua_strings shards = borrow_paths(L, 2, "each shard");
    dpt_source **source = push_fresh_source(L);
    dpt_lua_check(L, scan_records(call, shards, keys, source));
    lua_pushstring(L, dpt_source_records_target_key(*source));
    return 2;
}

static int open_cifar(lua_State *L) {
    const int label_bytes = (int)dpt_lua_bounded(L, 2, "the bytes of labels", 1, 2);
    const dpt_lua_strings files = borrow_paths(L, 1, "each file");
    dpt_lua_check(
        L, dpt_source_open_cifar(files.items, files.count, label_bytes, push_fresh_source(L)));
    return 1;
}

static int open_arrays(lua_State *L) {
    dpt_array_request request = {.inputs = (int)luaL_checkinteger(L, 3),
                                 .has_labels = lua_toboolean(L, 4),
                                 .preloaded_parts =
                                     dpt_lua_bounded(L, 5, "preload_data", 0, INT32_MAX)};
    const dpt_lua_strings paths = borrow_paths(L, 1, "each file");
    const dpt_lua_strings names = borrow_paths(L, 2, "each array's name");
    request.paths = paths.items;
    request.names = names.items;
    request.fields = (int)dpt_min(names.count, INT32_MAX);
    request.parts = paths.count / names.count;
    dpt_lua_check(L, dpt_source_open_arrays(&request, push_fresh_source(L)));
    return 1;
}

static int is_image(lua_State *L) {
    bool found = false;
    dpt_lua_check(L, dpt_image_detect(dpt_lua_string(L, 1, "the path"), &found));
    lua_pushboolean(L, found);
    return 1;
}

void dpt_lua_open_formats(lua_State *L) {
    static const luaL_Reg functions[] = {
        {"open_synthetic", open_synthetic},
        {"open_idx", open_idx},
        {"open_folders", open_folders},
        {"open_files", open_files},
        {"open_list", open_list},
        {"open_paths", open_paths},
        {"open_records", open_records},
        {"open_cifar", open_cifar},
        {"open_arrays", open_arrays},
        {"is_image", is_image},
        {NULL, NULL},
    };
    luaL_setfuncs(L, functions, 0);
}
