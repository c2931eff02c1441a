/* Loaders, and the iterator over one epoch, which keeps the batch context. */
#include "core/threads.h"
#include "data/loader.h"
#include "dist/dist.h"
#include "lua/data.h"

#define LOADER_TYPE "dptlua.loader"
#define EPOCH_TYPE "dptlua.epoch"

enum { DEFAULT_PREFETCH = 2, MOST_DEFAULT_READERS = 16 };

/* Its user value keeps the source's handle alive. */
typedef struct loader_handle {
    dpt_loader *loader; /* NULL once closed */
    int64_t epochs_started;
    bool is_reading; /* a dataset written in Lua may be running */
} loader_handle;

/* A loop in progress. Its user value keeps `owner` alive. */
typedef struct epoch_handle {
    loader_handle *owner;
    int64_t serial; /* `epochs_started` when it began */
    bool ended;
    bool had_share;
    dpt_share former_share;
} epoch_handle;

static loader_handle *check_handle(lua_State *L) {
    loader_handle *handle = luaL_testudata(L, 1, LOADER_TYPE);
    if (!handle) {
        dpt_lua_raise(L, "expected a loader, but got %s; call its methods with a colon",
                      dpt_lua_describe(L, 1));
    }
    return handle;
}

static void check_idle(lua_State *L, const loader_handle *handle) {
    if (handle->is_reading) {
        dpt_lua_raise(L, "a dataset cannot use the loader that is reading it");
    }
}

static dpt_loader *open_loader(lua_State *L, const loader_handle *handle) {
    check_idle(L, handle);
    if (!handle->loader) {
        dpt_lua_raise(L, "the loader is closed");
    }
    return handle->loader;
}

static void end_epoch(epoch_handle *epoch) {
    if (epoch->ended) {
        return;
    }
    epoch->ended = true;
    dpt_context_set_share(epoch->had_share ? &epoch->former_share : NULL);
    if (epoch->owner->loader && epoch->owner->epochs_started == epoch->serial) {
        dpt_loader_stop(epoch->owner->loader);
    }
}

static int epoch_close(lua_State *L) {
    end_epoch(luaL_checkudata(L, 1, EPOCH_TYPE));
    return 0;
}

/* Pushes nil for no fields, a tensor for one, or a list of them. Returns where the next go. */
static dpt_tensor **push_empty_tensors(lua_State *L, int count, dpt_tensor **tensors) {
    if (count == 0) {
        lua_pushnil(L);
    } else if (count == 1) {
        *tensors++ = dpt_lua_push_tensor(L);
    } else {
        lua_createtable(L, count, 0);
        for (int index = 1; index <= count; index++) {
            *tensors++ = dpt_lua_push_tensor(L);
            lua_rawseti(L, -2, index);
        }
    }
    return tensors;
}

static int epoch_next(lua_State *L) {
    epoch_handle *epoch = lua_touserdata(L, lua_upvalueindex(1));
    if (epoch->ended) {
        return 0;
    }
    const dpt_layout *layout = dpt_loader_layout(open_loader(L, epoch->owner));
    const int inputs = layout->inputs;
    const int targets = layout->targets;
    dpt_tensor *results[DPT_MAX_FIELDS];
    dpt_tensor **end = push_empty_tensors(L, targets, push_empty_tensors(L, inputs, results));
    dpt_loader *loader = open_loader(L, epoch->owner);
    if (epoch->owner->epochs_started != epoch->serial) {
        dpt_lua_raise(L, "loader: another epoch was started inside this one; make a second loader");
    }
    if (!dpt_loader_has_next(loader)) {
        end_epoch(epoch);
        return 0;
    }
    dpt_share share;
    dpt_tensor batch[DPT_MAX_FIELDS] = {0};
    dpt_lua_host_sources(L);
    epoch->owner->is_reading = true;
    const dpt_status status = dpt_loader_next(loader, batch, &share);
    epoch->owner->is_reading = false;
    dpt_lua_check(L, status);
    for (int field = 0; results + field != end; field++) {
        *results[field] = batch[field];
    }
    dpt_context_set_share(&share);
    return 2;
}

/* Returns all four values of a generic `for`; the last ends the epoch however the loop is left. */
static int loader_epoch(lua_State *L) {
    loader_handle *handle = check_handle(L);
    const int64_t number = dpt_lua_bounded(L, 2, "loader: the epoch", 1, INT32_MAX);
    const int64_t last_start = dpt_loader_steps(open_loader(L, handle)) + 1;
    const int64_t first =
        lua_isnoneornil(L, 3) ? 1 : dpt_lua_bounded(L, 3, "loader: the first batch", 1, last_start);
    epoch_handle *epoch = lua_newuserdatauv(L, sizeof *epoch, 1);
    const int epoch_index = lua_gettop(L);
    const dpt_share *share = dpt_context_share();
    *epoch = (epoch_handle){handle, ++handle->epochs_started, .had_share = share != NULL};
    if (share) {
        epoch->former_share = *share;
    }
    luaL_setmetatable(L, EPOCH_TYPE);
    lua_pushvalue(L, 1);
    lua_setiuservalue(L, epoch_index, 1);
    dpt_lua_check(L, dpt_loader_start(open_loader(L, handle), (dpt_cursor){number - 1, first - 1}));

    lua_pushvalue(L, epoch_index);
    lua_pushcclosure(L, epoch_next, 1);
    lua_pushnil(L);
    lua_pushnil(L);
    lua_pushvalue(L, epoch_index);
    return 4;
}

static int loader_steps(lua_State *L) {
    lua_pushinteger(L, dpt_loader_steps(open_loader(L, check_handle(L))));
    return 1;
}

static int loader_close(lua_State *L) {
    loader_handle *handle = check_handle(L);
    check_idle(L, handle);
    dpt_loader_destroy(handle->loader);
    handle->loader = NULL;
    return 0;
}

/* Pushes the option, and returns whether it was given. */
static bool push_option(lua_State *L, int table, const char *name) {
    return lua_getfield(L, table, name) != LUA_TNIL;
}

static dpt_loader_settings read_settings(lua_State *L, int table) {
    luaL_checktype(L, table, LUA_TTABLE);
    dpt_loader_settings settings = {
        .seed = dpt_context_seed(),
        .rank = dpt_dist_rank(),
        .ranks = dpt_dist_size(),
        .readers = (int)dpt_min(dpt_threads_count(), MOST_DEFAULT_READERS),
        .prefetch = DEFAULT_PREFETCH,
    };
    if (push_option(L, table, "alone")) { /* every sample, whatever the other ranks do */
        settings.rank = 0;
        settings.ranks = 1;
    }
    push_option(L, table, "device");
    settings.device = dpt_lua_device(L, lua_gettop(L), "loader: device");
    if (push_option(L, table, "dtype")) {
        settings.in_bf16 = dpt_lua_dtype(L, lua_gettop(L), "loader: dtype") == DPT_BF16;
    }
    push_option(L, table, "batch");
    settings.batch = dpt_lua_bounded(L, lua_gettop(L), "loader: batch", 1, INT32_MAX);
    if (push_option(L, table, "samples_per_epoch")) {
        settings.samples =
            dpt_lua_bounded(L, lua_gettop(L), "loader: samples_per_epoch", 1, INT64_MAX);
    }
    if (push_option(L, table, "shuffle")) {
        settings.shuffle = dpt_lua_boolean(L, lua_gettop(L), "loader: shuffle");
    }
    if (push_option(L, table, "seed")) {
        settings.seed = (uint64_t)dpt_lua_integer(L, lua_gettop(L), "loader: seed");
    }
    if (push_option(L, table, "readers")) {
        settings.readers =
            (int)dpt_lua_bounded(L, lua_gettop(L), "loader: readers", 1, DPT_MAX_READERS);
    }
    if (push_option(L, table, "prefetch")) {
        settings.prefetch =
            (int)dpt_lua_bounded(L, lua_gettop(L), "loader: prefetch", 0, DPT_MAX_PREFETCH);
    }
    return settings;
}

static int loader_create(lua_State *L) {
    const dpt_loader_settings settings = read_settings(L, 4);
    dpt_lua_collect_dropped(L);
    loader_handle *handle = lua_newuserdatauv(L, sizeof *handle, 1);
    *handle = (loader_handle){0};
    luaL_setmetatable(L, LOADER_TYPE);
    lua_pushvalue(L, 1);
    lua_setiuservalue(L, -2, 1);
    dpt_dataset dataset;
    dpt_lua_dataset(L, 1, &dataset);
    dataset.augment = lua_toboolean(L, 3);
    dpt_lua_host_sources(L);
    dpt_lua_check(L, dpt_loader_create(&dataset, &settings, &handle->loader));
    return 1;
}

void dpt_lua_open_loader(lua_State *L) {
    static const luaL_Reg metamethods[] = {
        {"__close", loader_close}, {"__gc", loader_close}, {NULL, NULL}};
    static const luaL_Reg methods[] = {
        {"steps", loader_steps}, {"epoch", loader_epoch}, {"close", loader_close}, {NULL, NULL}};
    luaL_newmetatable(L, LOADER_TYPE);
    luaL_setfuncs(L, metamethods, 0);
    lua_newtable(L);
    luaL_setfuncs(L, methods, 0);
    lua_setfield(L, -2, "__index");
    lua_pop(L, 1);

    luaL_newmetatable(L, EPOCH_TYPE);
    lua_pushcfunction(L, epoch_close);
    lua_setfield(L, -2, "__close");
    lua_pop(L, 1);

    lua_pushcfunction(L, loader_create);
    lua_setfield(L, -2, "loader_create");
}
