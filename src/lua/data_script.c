/* Sources whose samples come from the script: tensors that it holds, or a function that it wrote.
 */
#include <inttypes.h>
#include <string.h>

#include "data/sources.h"
#include "lua/data.h"
#include "ops/op.h"

/* In the registry: the function of each source. The values are weak, or a function that refers to
 * its dataset would never be collected; the source's handle keeps it alive. */
#define FUNCTIONS "dptlua.source_functions"

static lua_State *host;

void dpt_lua_host_sources(lua_State *L) {
    host = L;
}

/* The inputs and then the targets; borrowed, as by dpt_lua_borrow_list. */
typedef struct tensor_lists {
    int inputs, count;
    dpt_tensor tensors[DPT_MAX_FIELDS];
} tensor_lists;

/* Reads the two lists from `index` on. */
static tensor_lists borrow_lists(lua_State *L, int index) {
    tensor_lists lists = {0};
    int targets = 0;
    const dpt_tensor *first = dpt_lua_borrow_list(L, index, "the inputs", &lists.inputs);
    const dpt_tensor *second = dpt_lua_borrow_list(L, index + 1, "the targets", &targets);
    lists.count = lists.inputs + targets;
    if (lists.inputs == 0 || lists.count > DPT_MAX_FIELDS) {
        dpt_lua_raise(L, "a sample must have an input, and at most %d inputs and targets",
                      DPT_MAX_FIELDS);
    }
    for (int field = 0; field < lists.count; field++) {
        lists.tensors[field] = field < lists.inputs ? first[field] : second[field - lists.inputs];
        dpt_lua_check(L, dpt_op_check_usable(&lists.tensors[field]));
    }
    return lists;
}

/* A sample's shape is a tensor's without the first `skipped` dimensions. */
static dpt_status find_layout(const tensor_lists *lists, int skipped, dpt_layout *layout) {
    *layout = (dpt_layout){0};
    for (int field = 0; field < lists->count; field++) {
        const dpt_tensor *tensor = &lists->tensors[field];
        dpt_shape row = {.rank = tensor->shape.rank - skipped};
        memcpy(row.dims, tensor->shape.dims + skipped, row.rank * sizeof *row.dims);
        DPT_TRY(dpt_layout_add(layout, field >= lists->inputs, tensor->dtype, &row));
    }
    return DPT_OK;
}

/* Making a tensor may run the collector, and so a script's finalizer: hence the share. */
static dpt_status read_as(const dpt_tensor *tensor, dpt_dtype dtype, void *to) {
    DPT_REQUIRE(dpt_kernels_of(tensor), "a placeholder holds no samples");
    if (tensor->dtype == dtype) {
        return dpt_tensor_read(tensor, to);
    }
    DPT_SCOPED kept = dpt_tensor_detach(tensor);
    DPT_SCOPED converted = {0};
    DPT_TRY(dpt_tensor_create(&converted, dpt_tensor_device(&kept), dtype, &kept.shape));
    DPT_TRY(dpt_kernels_of(&kept)->cast(&kept, &converted));
    return dpt_tensor_read(&converted, to);
}

static dpt_status copy_tensors(const tensor_lists *lists, dpt_source **source) {
    const int64_t count = lists->tensors[0].shape.dims[0];
    for (int field = 0; field < lists->count; field++) {
        const dpt_shape *shape = &lists->tensors[field].shape;
        DPT_REQUIRE(shape->rank > 0 && shape->dims[0] > 0,
                    "samples lie along the first dimension, but a tensor has shape %s",
                    DPT_SHAPE_TEXT(shape));
        DPT_REQUIRE(shape->dims[0] == count,
                    "the first input has %" PRId64 " samples, but another tensor has shape %s",
                    count, DPT_SHAPE_TEXT(shape));
    }
    dpt_layout layout;
    void *rows[DPT_MAX_FIELDS];
    DPT_TRY(find_layout(lists, 1, &layout));
    DPT_TRY(dpt_source_create_memory(&layout, count, rows, source));
    for (int field = 0; field < lists->count; field++) {
        DPT_TRY(read_as(&lists->tensors[field], layout.fields[field].dtype, rows[field]));
    }
    return DPT_OK;
}

static int source_of_tensors(lua_State *L) {
    dpt_lua_collect_dropped(L);
    dpt_source **source = dpt_lua_push_source(L);
    const tensor_lists lists = borrow_lists(L, 1);
    dpt_lua_check_as(L, "data.from_tensors", copy_tensors(&lists, source));
    lua_settop(L, 3);
    return 1;
}

static dpt_status store_picture(const dpt_field *field, const dpt_tensor *tensor,
                                const dpt_sample *sample) {
    dpt_layout found = {0};
    DPT_TRY(dpt_layout_add(&found, false, tensor->dtype, &tensor->shape));
    const dpt_shape *shape = &found.fields[0].shape;
    DPT_REQUIRE(dpt_layout_has_picture(&found) && shape->dims[2] == field->shape.dims[2],
                "expected a u8 image with the channels of the first sample, but got %s %s",
                dpt_dtype_names[tensor->dtype], DPT_SHAPE_TEXT(&tensor->shape));
    DPT_TRY(dpt_buffer_reserve(sample->scratch, dpt_tensor_bytes(tensor)));
    sample->picture->decoded = dpt_image_of_shape(sample->scratch->data, shape);
    return read_as(tensor, DPT_U8, sample->scratch->data);
}

static dpt_status store_values(const dpt_field *field, const dpt_tensor *tensor, void *to) {
    const bool is_label = !dpt_dtype_is_float(tensor->dtype) && dpt_tensor_count(tensor) == 1;
    DPT_REQUIRE(field->dtype == DPT_I32 ? is_label : dpt_shape_equal(&field->shape, &tensor->shape),
                "expected %s %s, as in the first sample, but got %s %s",
                dpt_dtype_names[field->dtype], DPT_SHAPE_TEXT(&field->shape),
                dpt_dtype_names[tensor->dtype], DPT_SHAPE_TEXT(&tensor->shape));
    return read_as(tensor, field->dtype, to);
}

typedef struct function_call {
    const dpt_source *source;
    int64_t index;
    const dpt_sample *sample;
} function_call;

/* Runs in protected mode. */
static int call_function(lua_State *L) {
    const function_call *call = lua_touserdata(L, 1);
    lua_getfield(L, LUA_REGISTRYINDEX, FUNCTIONS);
    lua_rawgetp(L, -1, call->source);
    lua_pushinteger(L, call->index + 1);
    lua_call(L, 1, 2);
    const tensor_lists lists = borrow_lists(L, lua_gettop(L) - 1);
    const dpt_layout *layout = &call->source->layout;
    if (lists.inputs != layout->inputs || lists.count != dpt_layout_count(layout)) {
        dpt_lua_raise(L, "expected as many inputs and targets as the first sample has");
    }
    for (int index = 0; index < lists.count; index++) {
        const dpt_field *field = &layout->fields[index];
        if (field->dtype == DPT_U8 && call->sample->picture) {
            dpt_lua_check(L, store_picture(field, &lists.tensors[index], call->sample));
        } else if (call->sample->values[index]) {
            dpt_lua_check(L,
                          store_values(field, &lists.tensors[index], call->sample->values[index]));
        }
    }
    return 0;
}

static dpt_status read_sample(const dpt_source *source, int64_t index, const dpt_sample *sample) {
    lua_State *L = host;
    if (!lua_checkstack(L, 2)) {
        return DPT_FAIL_NO_MEMORY();
    }
    function_call call = {source, index, sample};
    lua_pushcfunction(L, call_function);
    lua_pushlightuserdata(L, &call);
    /* The function's random tensors then depend on the seed, the epoch and the sample alone. */
    const dpt_context former = dpt_context_swap((dpt_context){.seed = sample->key});
    const int outcome = lua_pcall(L, 1, 0, 0);
    dpt_context_swap(former);
    host = L; /* the function may have read another source in a coroutine */
    if (outcome == LUA_OK) {
        return DPT_OK;
    }
    dpt_error_set("%s", lua_type(L, -1) == LUA_TSTRING ? lua_tostring(L, -1)
                                                       : "the function raised an error");
    lua_pop(L, 1);
    return dpt_source_blame(source, index, DPT_INVALID);
}

static void destroy(dpt_source *source) {
    (void)source;
}

/* Takes the count, the function, and the inputs and targets of the first sample. */
static int source_of_function(lua_State *L) {
    static const dpt_source_table table = {.read = read_sample, .destroy = destroy};
    const int64_t count = dpt_lua_bounded(L, 1, "data.from_function: the count", 1, INT32_MAX);
    const tensor_lists lists = borrow_lists(L, 3);
    dpt_layout layout;
    dpt_lua_check(L, find_layout(&lists, 0, &layout));
    if (dpt_layout_has_picture(&layout)) {
        layout.fields[0].shape = (dpt_shape){3, {0, 0, layout.fields[0].shape.dims[2]}};
    }
    dpt_source **source = dpt_lua_push_source(L);
    dpt_lua_check(L, dpt_source_allocate(&table, sizeof **source, source));
    (*source)->count = count;
    (*source)->layout = layout;
    (*source)->calls_lua = true;
    lua_pushvalue(L, 2);
    lua_setiuservalue(L, -2, 1);
    lua_getfield(L, LUA_REGISTRYINDEX, FUNCTIONS);
    lua_pushvalue(L, 2);
    lua_rawsetp(L, -2, *source);
    lua_pop(L, 1);
    return 1;
}

void dpt_lua_open_script_sources(lua_State *L) {
    static const luaL_Reg functions[] = {{"source_of_tensors", source_of_tensors},
                                         {"source_of_function", source_of_function},
                                         {NULL, NULL}};
    lua_newtable(L);
    lua_newtable(L);
    lua_pushliteral(L, "v");
    lua_setfield(L, -2, "__mode");
    lua_setmetatable(L, -2);
    lua_setfield(L, LUA_REGISTRYINDEX, FUNCTIONS);
    luaL_setfuncs(L, functions, 0);
}
