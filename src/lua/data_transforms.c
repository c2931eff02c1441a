/* Reads transforms from their plain tables, which may come from a model file. */
#include <inttypes.h>
#include <math.h>

#include "lua/data.h"

/* Bounds that no sensible transform meets, and that keep the arithmetic finite. */
static const double LEAST_FACTOR = 1e-3;
static const double MOST_FACTOR = 1e3;

/* A field of a transform, pushed on the stack. */
typedef struct field {
    int index;
    const char *what; /* as in "resize: size" */
} field;

static field push_field(lua_State *L, int table, const dpt_transform *transform, const char *name) {
    const char *what = lua_pushfstring(L, "%s: %s", dpt_transform_names[transform->type], name);
    lua_getfield(L, table, name);
    return (field){lua_gettop(L), what};
}

static int64_t read_side(lua_State *L, int index, const char *what) {
    return dpt_lua_bounded(L, index, what, 1, DPT_MAX_TRANSFORM_SIDE);
}

static dpt_size read_size(lua_State *L, field size) {
    if (!lua_istable(L, size.index)) {
        const int64_t side = read_side(L, size.index, size.what);
        return (dpt_size){side, side};
    }
    if (lua_rawlen(L, size.index) != 2) {
        dpt_lua_raise(L, "%s must be a number or {height, width}", size.what);
    }
    lua_rawgeti(L, size.index, 1);
    const int64_t height = read_side(L, lua_gettop(L), size.what);
    lua_rawgeti(L, size.index, 2);
    return (dpt_size){height, read_side(L, lua_gettop(L), size.what)};
}

static double read_finite(lua_State *L, int index, const char *what) {
    const double value = dpt_lua_number(L, index, what);
    if (!isfinite(value)) {
        dpt_lua_raise(L, "%s must be finite, not %g", what, value);
    }
    return value;
}

static dpt_channel_values read_channel_values(lua_State *L, field list) {
    if (!lua_istable(L, list.index)) {
        return (dpt_channel_values){1, {read_finite(L, list.index, list.what)}};
    }
    const lua_Unsigned count = lua_rawlen(L, list.index);
    if (count < 1 || count > DPT_MAX_PIXEL_CHANNELS) {
        dpt_lua_raise(L, "%s must be a number, or a list with one for each channel", list.what);
    }
    dpt_channel_values result = {.count = (int)count};
    for (int channel = 0; channel < result.count; channel++) {
        lua_rawgeti(L, list.index, channel + 1);
        result.values[channel] = read_finite(L, lua_gettop(L), list.what);
        lua_pop(L, 1);
    }
    return result;
}

static double read_between(lua_State *L, int index, const char *what, dpt_interval allowed) {
    const double value = read_finite(L, index, what);
    if (value < allowed.low || value > allowed.high) {
        dpt_lua_raise(L, "%s must be from %g to %g, not %g", what, allowed.low, allowed.high,
                      value);
    }
    return value;
}

/* Reads {low, high}, or nil for `usual`. */
static dpt_interval read_interval(lua_State *L, field list, dpt_interval allowed,
                                  dpt_interval usual) {
    if (lua_isnil(L, list.index)) {
        return usual;
    }
    if (!lua_istable(L, list.index) || lua_rawlen(L, list.index) != 2) {
        dpt_lua_raise(L, "%s must be {low, high}, not %s", list.what,
                      dpt_lua_describe(L, list.index));
    }
    lua_rawgeti(L, list.index, 1);
    const double low = read_between(L, lua_gettop(L), list.what, allowed);
    lua_rawgeti(L, list.index, 2);
    const double high = read_between(L, lua_gettop(L), list.what, allowed);
    lua_pop(L, 2);
    if (low > high) {
        dpt_lua_raise(L, "%s must be {low, high}, but %g is above %g", list.what, low, high);
    }
    return (dpt_interval){low, high};
}

/* Also takes one number: how far a draw may stray from `neutral`. */
static dpt_interval read_spread(lua_State *L, field spread, dpt_interval allowed, double neutral) {
    if (lua_isnil(L, spread.index) || lua_istable(L, spread.index)) {
        return read_interval(L, spread, allowed, (dpt_interval){neutral, neutral});
    }
    const double reach =
        read_between(L, spread.index, spread.what, (dpt_interval){0, neutral - allowed.low});
    return (dpt_interval){neutral - reach, neutral + reach};
}

static dpt_move_kind read_method(lua_State *L, field method, dpt_move_kind usual) {
    static const char *const names[] = {"nearest", "bilinear", "antialias", "bicubic", NULL};
    static const dpt_move_kind kinds[] = {DPT_MOVE_NEAREST, DPT_MOVE_BILINEAR, DPT_MOVE_ANTIALIAS,
                                          DPT_MOVE_BICUBIC};
    return lua_isnil(L, method.index) ? usual
                                      : kinds[dpt_lua_choice(L, method.index, method.what, names)];
}

static void read_resize(lua_State *L, int table, dpt_transform *resize) {
    const field size = push_field(L, table, resize, "size");
    const field short_side = push_field(L, table, resize, "short_side");
    resize->size = read_size(L, size);
    resize->method = read_method(L, push_field(L, table, resize, "method"), DPT_MOVE_BILINEAR);
    resize->short_side =
        !lua_isnil(L, short_side.index) && dpt_lua_boolean(L, short_side.index, short_side.what);
    if (resize->short_side && lua_istable(L, size.index)) {
        dpt_lua_raise(L, "resize: with short_side, size must be one number");
    }
}

static void read_crop(lua_State *L, int table, dpt_transform *crop) {
    crop->size = read_size(L, push_field(L, table, crop, "size"));
    const field padding = push_field(L, table, crop, "padding");
    if (!lua_isnil(L, padding.index)) {
        crop->padding = dpt_lua_bounded(L, padding.index, padding.what, 0, DPT_MAX_TRANSFORM_SIDE);
    }
}

static void read_center_crop(lua_State *L, int table, dpt_transform *crop) {
    const field size = push_field(L, table, crop, "size");
    const field fraction = push_field(L, table, crop, "fraction");
    if (lua_isnil(L, fraction.index)) {
        crop->size = read_size(L, size);
    } else if (lua_isnil(L, size.index)) {
        crop->fraction =
            read_between(L, fraction.index, fraction.what, (dpt_interval){LEAST_FACTOR, 1});
    } else {
        dpt_lua_raise(L, "center_crop: give a size or a fraction, not both");
    }
}

/* The defaults are torchvision's. */
static void read_resized_crop(lua_State *L, int table, dpt_transform *crop) {
    crop->size = read_size(L, push_field(L, table, crop, "size"));
    crop->method = read_method(L, push_field(L, table, crop, "method"), DPT_MOVE_ANTIALIAS);
    crop->area = read_interval(L, push_field(L, table, crop, "area"), (dpt_interval){0, 1},
                               (dpt_interval){0.08, 1});
    crop->aspect =
        read_interval(L, push_field(L, table, crop, "aspect"),
                      (dpt_interval){LEAST_FACTOR, MOST_FACTOR}, (dpt_interval){0.75, 4.0 / 3});
}

static void read_affine(lua_State *L, int table, dpt_transform *affine) {
    affine->rotation =
        read_spread(L, push_field(L, table, affine, "rotation"), (dpt_interval){-360, 360}, 0);
    affine->shift = read_spread(L, push_field(L, table, affine, "shift"), (dpt_interval){-1, 1}, 0);
    affine->shear =
        read_spread(L, push_field(L, table, affine, "shear"), (dpt_interval){-90, 90}, 0);
    affine->zoom =
        read_spread(L, push_field(L, table, affine, "zoom"), (dpt_interval){0, MOST_FACTOR}, 1);
    const field probability = push_field(L, table, affine, "probability");
    affine->probability =
        lua_isnil(L, probability.index)
            ? 1
            : read_between(L, probability.index, probability.what, (dpt_interval){0, 1});
}

static void read_amount(lua_State *L, int table, dpt_transform *color) {
    const field amount = push_field(L, table, color, "amount");
    if (lua_isnil(L, amount.index)) {
        dpt_lua_raise(L, "%s must be a number or {low, high}, not nil", amount.what);
    }
    color->amount = color->type == DPT_TRANSFORM_BRIGHTNESS
                        ? read_spread(L, amount, (dpt_interval){-1, 1}, 0)
                        : read_spread(L, amount, (dpt_interval){0, MOST_FACTOR}, 1);
}

static void read_channels(lua_State *L, int table, dpt_transform *channels) {
    const field count = push_field(L, table, channels, "count");
    const int64_t given = dpt_lua_integer(L, count.index, count.what);
    if (given != 1 && given != DPT_RGB_CHANNELS) {
        dpt_lua_raise(L, "%s must be 1 or 3, not %" PRId64, count.what, given);
    }
    channels->channels = (int)given;
}

static void read_scale(lua_State *L, int table, dpt_transform *scale) {
    const field factor = push_field(L, table, scale, "factor");
    scale->factor = read_finite(L, factor.index, factor.what);
}

static void read_normalize(lua_State *L, int table, dpt_transform *normalize) {
    normalize->mean = read_channel_values(L, push_field(L, table, normalize, "mean"));
    normalize->deviation = read_channel_values(L, push_field(L, table, normalize, "std"));
    for (int channel = 0; channel < normalize->deviation.count; channel++) {
        if (normalize->deviation.values[channel] <= 0) {
            dpt_lua_raise(L, "normalize: std must be above 0, not %g",
                          normalize->deviation.values[channel]);
        }
    }
}

static const struct {
    const char *fields[7];
    void (*read)(lua_State *L, int table, dpt_transform *transform);
} readers[] = {
    [DPT_TRANSFORM_RESIZE] = {{"type", "size", "short_side", "method"}, read_resize},
    [DPT_TRANSFORM_CENTER_CROP] = {{"type", "size", "fraction"}, read_center_crop},
    [DPT_TRANSFORM_RANDOM_CROP] = {{"type", "size", "padding"}, read_crop},
    [DPT_TRANSFORM_FLIP] = {{"type"}, NULL},
    [DPT_TRANSFORM_SCALE] = {{"type", "factor"}, read_scale},
    [DPT_TRANSFORM_NORMALIZE] = {{"type", "mean", "std"}, read_normalize},
    [DPT_TRANSFORM_RANDOM_RESIZED_CROP] = {{"type", "size", "area", "aspect", "method"},
                                           read_resized_crop},
    [DPT_TRANSFORM_AFFINE] = {{"type", "rotation", "shift", "shear", "zoom", "probability"},
                              read_affine},
    [DPT_TRANSFORM_BRIGHTNESS] = {{"type", "amount"}, read_amount},
    [DPT_TRANSFORM_CONTRAST] = {{"type", "amount"}, read_amount},
    [DPT_TRANSFORM_SATURATION] = {{"type", "amount"}, read_amount},
    [DPT_TRANSFORM_CHANNELS] = {{"type", "count"}, read_channels},
    [DPT_TRANSFORM_BGR] = {{"type"}, NULL},
};

static dpt_transform read_transform(lua_State *L, int table) {
    enum { STACK_SLOTS = 24 };
    luaL_checkstack(L, STACK_SLOTS, NULL);
    const int top = lua_gettop(L);
    if (!lua_istable(L, table)) {
        dpt_lua_raise(L, "expected a transform, such as T.flip(), but got %s",
                      dpt_lua_describe(L, table));
    }
    lua_getfield(L, table, "type");
    dpt_transform transform = {
        .type = dpt_lua_choice(L, lua_gettop(L), "a transform's type", dpt_transform_names)};
    dpt_lua_check_options(L, table, dpt_transform_names[transform.type],
                          readers[transform.type].fields);
    if (readers[transform.type].read) {
        readers[transform.type].read(L, table, &transform);
    }
    lua_settop(L, top);
    return transform;
}

void dpt_lua_transforms(lua_State *L, int index, dpt_transforms *transforms) {
    luaL_checktype(L, index, LUA_TTABLE);
    const lua_Unsigned count = lua_rawlen(L, index);
    if (count > DPT_MAX_TRANSFORMS) {
        dpt_lua_raise(L, "map: a dataset can have at most %d transforms", DPT_MAX_TRANSFORMS);
    }
    transforms->count = (int)count;
    for (int position = 0; position < transforms->count; position++) {
        lua_rawgeti(L, index, position + 1);
        transforms->items[position] = read_transform(L, lua_gettop(L));
        lua_pop(L, 1);
    }
}

static int transform_check(lua_State *L) {
    lua_settop(L, 1);
    read_transform(L, 1);
    return 0;
}

void dpt_lua_open_transforms(lua_State *L) {
    lua_pushcfunction(L, transform_check);
    lua_setfield(L, -2, "transform_check");
}
