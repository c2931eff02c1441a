/* A host's model is a function that dptlua.predictor made, kept in the registry. */
#include <stdlib.h>

#include "api/host.h"
#include "api/library.h"

struct dptlua_model {
    dptlua_runtime *runtime; /* NULL once that is destroyed */
    dptlua_model *next;
};

typedef struct model_request {
    dptlua_model *model;
    const char *path;
    dptlua_tensor *input, *output;
} model_request;

static int load(lua_State *L) {
    const model_request *request = lua_touserdata(L, 1);
    dpt_library_require(L);
    lua_getglobal(L, "require");
    lua_pushliteral(L, "dptlua.predictor");
    lua_call(L, 1, 1);
    lua_pushstring(L, request->path);
    lua_call(L, 1, 1);
    lua_rawsetp(L, LUA_REGISTRYINDEX, request->model);
    return 0;
}

dptlua_status dptlua_model_load(dptlua_runtime *runtime, const char *path, dptlua_model **model) {
    DPT_HOST_REQUIRE(model, "the place for the model is NULL");
    *model = NULL;
    DPT_HOST_REQUIRE(runtime, "the runtime is NULL");
    DPT_HOST_REQUIRE(path, "the path is NULL");
    dptlua_model *loaded = malloc(sizeof *loaded);
    DPT_HOST_REQUIRE(loaded, "out of memory");
    model_request request = {.model = loaded, .path = path};
    if (dpt_host_protect(runtime, load, &request) != DPTLUA_OK) {
        free(loaded);
        return DPTLUA_FAILED;
    }
    *loaded = (dptlua_model){runtime, runtime->models};
    runtime->models = loaded;
    *model = loaded;
    return DPTLUA_OK;
}

static int predict(lua_State *L) {
    model_request *request = lua_touserdata(L, 1);
    lua_rawgetp(L, LUA_REGISTRYINDEX, request->model);
    dpt_host_push_tensor(L, request->input);
    lua_call(L, 1, 1);
    request->output = dpt_host_read_tensor(L, -1, "result", 1, "the model");
    return 0;
}

dptlua_status dptlua_model_predict(dptlua_model *model, dptlua_tensor *input,
                                   dptlua_tensor **output) {
    DPT_HOST_REQUIRE(output, "the place for the output is NULL");
    *output = NULL;
    DPT_HOST_REQUIRE(model, "the model is NULL");
    DPT_HOST_REQUIRE(model->runtime, "the model's runtime has been destroyed");
    DPT_HOST_REQUIRE(input, "the input is NULL");
    model_request request = {.model = model, .input = input};
    const dptlua_status status = dpt_host_protect(model->runtime, predict, &request);
    *output = request.output;
    return status;
}

static void unload(dptlua_model *model) {
    lua_State *L = model->runtime->state;
    if (lua_checkstack(L, 1)) {
        lua_pushnil(L);
        lua_rawsetp(L, LUA_REGISTRYINDEX, model); /* cannot raise: the key is there */
    }
    dptlua_model **link = &model->runtime->models;
    while (*link != model) {
        link = &(*link)->next;
    }
    *link = model->next;
    model->runtime = NULL;
}

void dpt_host_unload_models(dptlua_runtime *runtime) {
    for (dptlua_model *model = runtime->models; model; model = model->next) {
        unload(model);
    }
}

void dptlua_model_destroy(dptlua_model *model) {
    if (model && model->runtime) {
        unload(model);
    }
    free(model);
}
