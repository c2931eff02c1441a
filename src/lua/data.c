/* What can be done with any source; lua/dptlua/data wraps them into datasets. */
#include "lua/data.h"

#include "data/progress.h"
#include "data/sources.h"
#include "data/survey.h"

#define SOURCE_TYPE "dptlua.source"

dpt_source **dpt_lua_push_source(lua_State *L) {
    dpt_source **handle = lua_newuserdatauv(L, sizeof(dpt_source *), 1);
    *handle = NULL;
    luaL_setmetatable(L, SOURCE_TYPE);
    return handle;
}

static dpt_source *check_source(lua_State *L, int index) {
    dpt_source **handle = luaL_testudata(L, index, SOURCE_TYPE);
    if (!handle || !*handle) {
        dpt_lua_raise(L, "expected a dataset from dpt.data.open");
    }
    return *handle;
}

static int release_source(lua_State *L) {
    dpt_source **handle = luaL_checkudata(L, 1, SOURCE_TYPE);
    dpt_source_release(*handle);
    *handle = NULL;
    return 0;
}

void dpt_lua_dataset(lua_State *L, int index, dpt_dataset *dataset) {
    dpt_lua_transforms(L, index + 1, &dataset->transforms);
    dataset->source = check_source(L, index);
    dataset->augment = false;
}

static int source_count(lua_State *L) {
    lua_pushinteger(L, check_source(L, 1)->count);
    return 1;
}

static int source_classes(lua_State *L) {
    const dpt_names *classes = &check_source(L, 1)->classes;
    if (classes->count == 0) {
        return 0;
    }
    lua_createtable(L, (int)classes->count, 0);
    for (int64_t label = 0; label < classes->count; label++) {
        lua_pushstring(L, dpt_names_at(classes, label));
        lua_rawseti(L, -2, label + 1);
    }
    return 1;
}

static void push_fields(lua_State *L, const dpt_field *fields, int count) {
    lua_createtable(L, count, 0);
    for (int index = 0; index < count; index++) {
        lua_createtable(L, 0, 2);
        dpt_lua_set_string(L, "dtype", dpt_dtype_names[fields[index].dtype]);
        dpt_lua_push_shape(L, &fields[index].shape);
        lua_setfield(L, -2, "shape");
        lua_rawseti(L, -2, index + 1);
    }
}

static int push_layout(lua_State *L, const dpt_layout *layout) {
    push_fields(L, layout->fields, layout->inputs);
    push_fields(L, layout->fields + layout->inputs, layout->targets);
    return 2;
}

static int source_layout(lua_State *L) {
    return push_layout(L, &check_source(L, 1)->layout);
}

/* Puts a view of the source at index 1 on top of the stack. */
static void push_view(lua_State *L, const dpt_view *view) {
    dpt_source **source = dpt_lua_push_source(L);
    lua_pushvalue(L, 1);
    lua_setiuservalue(L, -2, 1);
    dpt_lua_check(L, dpt_source_create_view(check_source(L, 1), view, source));
}

static int source_renumber(lua_State *L) {
    dpt_view view = {
        .classes = (int32_t)dpt_lua_bounded(L, 2, "the number of classes", 1, INT32_MAX),
        .label_offset = (int32_t)dpt_lua_bounded(L, 3, "label_offset", INT32_MIN, INT32_MAX),
    };
    if (lua_istable(L, 4)) {
        int32_t *labels = lua_newuserdatauv(L, view.classes * sizeof *labels, 0);
        for (int32_t label = 0; label < view.classes; label++) {
            lua_rawgeti(L, 4, label + 1);
            labels[label] = (int32_t)lua_tointeger(L, -1);
            lua_pop(L, 1);
        }
        view.labels = labels;
    }
    push_view(L, &view);
    return 1;
}

/* The boxes of an image are drawn together, or validation would see what training has. */
static int source_draw(lua_State *L) {
    const dpt_source *source = check_source(L, 1);
    const int64_t wanted = dpt_lua_bounded(L, 2, "the samples drawn", 1, source->count - 1);
    const uint64_t seed = (uint64_t)luaL_checkinteger(L, 3);
    const bool keeps_drawn = lua_toboolean(L, 4);
    int64_t images = 0;
    for (int64_t sample = 0; sample < source->count; sample++) {
        images += !dpt_source_continues(source, sample);
    }
    if (images < 2) {
        dpt_lua_raise(L, "all the samples are boxes of one image, which cannot be divided");
    }
    const int64_t drawn = dpt_max(wanted * images / source->count, 1);
    int64_t *samples = lua_newuserdatauv(L, source->count * sizeof *samples, 0);
    dpt_view view = {.samples = samples};
    for (int64_t sample = 0, image = -1; sample < source->count; sample++) {
        image += !dpt_source_continues(source, sample);
        if (dpt_sampler_draws(seed, images, drawn, image) == keeps_drawn) {
            samples[view.count++] = sample;
        }
    }
    push_view(L, &view);
    return 1;
}

static int source_without(lua_State *L) {
    const int64_t total = check_source(L, 1)->count;
    luaL_checktype(L, 2, LUA_TTABLE);
    int64_t *samples = lua_newuserdatauv(L, total * sizeof *samples, 0);
    dpt_view view = {.samples = samples};
    for (int64_t sample = 0; sample < total; sample++) {
        if (lua_rawgeti(L, 2, sample + 1) == LUA_TNIL) {
            samples[view.count++] = sample;
        }
        lua_pop(L, 1);
    }
    luaL_argcheck(L, view.count > 0, 2, "no samples are left");
    push_view(L, &view);
    return 1;
}

/* source_slice(source, first, count, stride) */
static int source_slice(lua_State *L) {
    const int64_t total = check_source(L, 1)->count;
    const int64_t first = dpt_lua_bounded(L, 2, "the first sample", 1, total) - 1;
    const int64_t stride = dpt_lua_bounded(L, 4, "the stride", 1, total);
    const int64_t count =
        dpt_lua_bounded(L, 3, "the count", 1, dpt_ceil_div(total - first, stride));
    int64_t *samples = lua_newuserdatauv(L, count * sizeof *samples, 0);
    for (int64_t index = 0; index < count; index++) {
        samples[index] = first + index * stride;
    }
    push_view(L, &(dpt_view){.count = count, .samples = samples});
    return 1;
}

static dpt_survey read_survey(lua_State *L) {
    static const char *const depths[] = {"labels", "headers", "all", NULL};
    dpt_survey survey = {check_source(L, 1), .depth = luaL_checkoption(L, 2, NULL, depths)};
    survey.samples.begin = dpt_lua_bounded(L, 3, "the first sample", 1, survey.source->count) - 1;
    survey.samples.end = survey.samples.begin + 1;
    return survey;
}

static void set_entry(lua_State *L, int table, int64_t position, int64_t value) {
    lua_pushinteger(L, value);
    lua_rawseti(L, table, position);
}

static int source_survey(lua_State *L) {
    dpt_survey survey = read_survey(L);
    survey.samples.end =
        dpt_lua_bounded(L, 4, "the last sample", survey.samples.end, survey.source->count);
    const int64_t count = survey.samples.end - survey.samples.begin;
    survey.findings = lua_newuserdatauv(L, count * sizeof *survey.findings, 0);
    dpt_lua_host_sources(L);
    dpt_survey_run(&survey);
    const int labels = lua_gettop(L) + 1;
    const int heights = labels + 1;
    const int widths = labels + 2;
    for (int table = labels; table <= widths; table++) {
        lua_createtable(L, (int)count, 0);
    }
    for (int64_t position = 0; position < count; position++) {
        const dpt_finding *finding = &survey.findings[position];
        if (finding->status == DPT_OK) {
            set_entry(L, labels, position + 1, finding->label);
            set_entry(L, heights, position + 1, finding->size.height);
            set_entry(L, widths, position + 1, finding->size.width);
        }
    }
    return 3;
}

static int source_problem(lua_State *L) {
    dpt_finding finding;
    dpt_survey survey = read_survey(L);
    survey.findings = &finding;
    dpt_lua_host_sources(L);
    dpt_survey_run(&survey);
    if (finding.status == DPT_OK) {
        return 0;
    }
    lua_pushstring(L, dpt_error_message());
    lua_pushboolean(L, finding.status == DPT_BAD_FILE);
    return 2;
}

static int source_name(lua_State *L) {
    const dpt_source *source = check_source(L, 1);
    const int64_t index = dpt_lua_bounded(L, 2, "the sample", 1, source->count) - 1;
    lua_pushstring(L, dpt_source_name(source, index).text);
    return 1;
}

static int progress_begin(lua_State *L) {
    dpt_progress_begin(luaL_optstring(L, 1, NULL));
    return 0;
}

static int progress_note(lua_State *L) {
    dpt_progress_note(luaL_checkinteger(L, 1), luaL_checkinteger(L, 2), luaL_checkstring(L, 3));
    return 0;
}

static int dataset_layout(lua_State *L) {
    dpt_dataset dataset;
    dpt_lua_dataset(L, 1, &dataset);
    dpt_delivery delivery;
    dpt_lua_host_sources(L);
    dpt_lua_check(L, dpt_dataset_delivery(&dataset, &delivery));
    return push_layout(L, &delivery.layout);
}

/* Finds what is wrong without reading a file, so that the error points at the call of `map`. */
static int dataset_check(lua_State *L) {
    dpt_dataset dataset;
    dpt_lua_dataset(L, 1, &dataset);
    dpt_delivery delivery;
    dpt_lua_check(L, dpt_dataset_known_delivery(&dataset, &delivery));
    return 0;
}

void dpt_lua_open_data(lua_State *L) {
    static const luaL_Reg functions[] = {
        {"source_count", source_count},
        {"source_classes", source_classes},
        {"source_layout", source_layout},
        {"source_name", source_name},
        {"source_renumber", source_renumber},
        {"source_draw", source_draw},
        {"source_without", source_without},
        {"source_survey", source_survey},
        {"source_problem", source_problem},
        {"progress_begin", progress_begin},
        {"progress_note", progress_note},
        {"dataset_layout", dataset_layout},
        {"dataset_check", dataset_check},
        {"source_slice", source_slice},
        {NULL, NULL},
    };
    luaL_newmetatable(L, SOURCE_TYPE);
    lua_pushcfunction(L, release_source);
    lua_setfield(L, -2, "__gc");
    lua_pop(L, 1);
    luaL_setfuncs(L, functions, 0);
    dpt_lua_open_formats(L);
    dpt_lua_open_script_sources(L);
    dpt_lua_open_transforms(L);
    dpt_lua_open_loader(L);
    dpt_lua_open_image(L);
}
