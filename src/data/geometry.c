#include "data/geometry.h"

#include <math.h>
#include <string.h>

static void add_move(dpt_geometry *geometry, dpt_move move, dpt_size output) {
    move.axes[DPT_ROWS].input = geometry->output.height;
    move.axes[DPT_COLUMNS].input = geometry->output.width;
    geometry->moves[geometry->count++] = move;
    geometry->output = output;
}

static bool has_move(const dpt_geometry *geometry, dpt_move_kind kind) {
    for (int index = 0; index < geometry->count; index++) {
        if (geometry->moves[index].kind == kind) {
            return true;
        }
    }
    return false;
}

void dpt_geometry_crop(dpt_geometry *geometry, dpt_region region) {
    const dpt_size input = geometry->output;
    if (region.top == 0 && region.left == 0 && dpt_size_equal(region.size, input)) {
        return;
    }
    const bool pads = region.top < 0 || region.top + region.size.height > input.height ||
                      region.left < 0 || region.left + region.size.width > input.width;
    const dpt_move move = {
        pads ? DPT_MOVE_PAD : DPT_MOVE_CUT,
        {{.origin = (double)region.top, .step = 1}, {.origin = (double)region.left, .step = 1}},
    };
    add_move(geometry, move, region.size);
}

void dpt_geometry_resize(dpt_geometry *geometry, dpt_size size, dpt_move_kind method) {
    const dpt_size input = geometry->output;
    if (dpt_size_equal(size, input)) {
        return;
    }
    /* The two filters enlarge alike, so take the one that shares a pass with the other moves. */
    if (method == DPT_MOVE_ANTIALIAS && size.height >= input.height && size.width >= input.width &&
        !has_move(geometry, DPT_MOVE_ANTIALIAS)) {
        method = DPT_MOVE_BILINEAR;
    }
    const dpt_move move = {
        method,
        {{.step = (double)input.height / (double)size.height},
         {.step = (double)input.width / (double)size.width}},
    };
    add_move(geometry, move, size);
}

void dpt_geometry_mirror(dpt_geometry *geometry) {
    const dpt_size size = geometry->output;
    const dpt_move move = {DPT_MOVE_CUT, {{.step = 1}, {.origin = (double)size.width, .step = -1}}};
    add_move(geometry, move, size);
}

/* Keras's product of rotation, shift, shear and zoom, about the centre. */
void dpt_geometry_warp(dpt_geometry *geometry, const dpt_warp *warp) {
    const double height = (double)geometry->output.height;
    const double width = (double)geometry->output.width;
    const double cosine = cos(warp->rotation);
    const double sine = sin(warp->rotation);
    const double down = warp->shift[DPT_ROWS] * height;
    const double across = warp->shift[DPT_COLUMNS] * width;
    dpt_axis_move rows = {.step = warp->zoom[DPT_ROWS] * cos(warp->rotation + warp->shear),
                          .cross = warp->zoom[DPT_COLUMNS] * sine};
    dpt_axis_move columns = {.step = warp->zoom[DPT_COLUMNS] * cosine,
                             .cross = -warp->zoom[DPT_ROWS] * sin(warp->rotation + warp->shear)};
    rows.origin =
        (height * (1 - rows.step) - width * rows.cross) / 2 + sine * across + cosine * down;
    columns.origin =
        (width * (1 - columns.step) - height * columns.cross) / 2 + cosine * across - sine * down;
    add_move(geometry, (dpt_move){DPT_MOVE_WARP, {rows, columns}}, geometry->output);
}

static void prepend(dpt_geometry *geometry, dpt_move move) {
    memmove(geometry->moves + 1, geometry->moves, geometry->count++ * sizeof(dpt_move));
    geometry->moves[0] = move;
}

void dpt_geometry_start_with_crop(dpt_geometry *geometry, dpt_size size, dpt_region region) {
    if (dpt_size_equal(region.size, size)) {
        return;
    }
    const dpt_axis_move rows = {size.height, .origin = (double)region.top, .step = 1};
    const dpt_axis_move columns = {size.width, .origin = (double)region.left, .step = 1};
    prepend(geometry, (dpt_move){DPT_MOVE_CUT, {rows, columns}});
}

void dpt_geometry_start_from(dpt_geometry *geometry, const dpt_image_part *part) {
    const double step = 1.0 / part->reduction;
    const dpt_size size = part->image.size;
    const dpt_axis_move rows = {size.height, .origin = -(double)part->top * step, .step = step};
    const dpt_axis_move columns = {size.width, .origin = -(double)part->left * step, .step = step};
    const dpt_move_kind kind = part->reduction == 1 ? DPT_MOVE_CUT : DPT_MOVE_BILINEAR;
    prepend(geometry, (dpt_move){kind, {rows, columns}});
}

/* The kinds whose result must exist before a move of this kind can read it. A nearest resize picks
 * the pixels that a later filter blends, and antialiasing averages along the axes of its input. */
static unsigned needs_finished(dpt_move_kind kind) {
    switch (kind) {
    case DPT_MOVE_NEAREST:
        return DPT_MOVE_ANTIALIAS | DPT_MOVE_BICUBIC;
    case DPT_MOVE_BILINEAR:
    case DPT_MOVE_WARP:
        return DPT_MOVE_NEAREST | DPT_MOVE_ANTIALIAS | DPT_MOVE_BICUBIC;
    case DPT_MOVE_ANTIALIAS:
        return DPT_MOVE_NEAREST | DPT_MOVE_WARP | DPT_MOVE_PAD | DPT_MOVE_BICUBIC;
    case DPT_MOVE_BICUBIC:
        return ~(unsigned)DPT_MOVE_CUT;
    default:
        return 0;
    }
}

dpt_pass dpt_geometry_pass(const dpt_geometry *geometry, int first) {
    dpt_pass pass = {geometry->moves + first, .output = geometry->output};
    for (; first + pass.count < geometry->count; pass.count++) {
        const dpt_move *move = &pass.moves[pass.count];
        if (pass.kinds & needs_finished(move->kind)) {
            pass.output = (dpt_size){move->axes[DPT_ROWS].input, move->axes[DPT_COLUMNS].input};
            break;
        }
        pass.kinds |= move->kind;
    }
    return pass;
}

double dpt_pass_radius(const dpt_pass *pass, dpt_image_axis axis) {
    double scale = 1;
    for (int index = 0; pass->kinds & DPT_MOVES_AVERAGING && index < pass->count; index++) {
        scale *= fabs(pass->moves[index].axes[axis].step);
    }
    return fmax(scale, 1) * (pass->kinds & DPT_MOVE_BICUBIC ? 2 : 1);
}

static dpt_reach trace_span(const dpt_move *move, dpt_image_axis axis, dpt_reach along,
                            dpt_reach across) {
    const dpt_axis_move *map = &move->axes[axis];
    const double middle = map->origin + map->step * (along.low + along.high) / 2 +
                          map->cross * (across.low + across.high) / 2;
    const double snap = move->kind == DPT_MOVE_NEAREST ? 1 : 0;
    const double reach = (fabs(map->step) * (along.high - along.low) +
                          fabs(map->cross) * (across.high - across.low) + snap) /
                         2;
    const double last = (double)map->input - 0.5;
    return (dpt_reach){fmin(fmax(middle - reach, 0.5), last),
                       fmin(fmax(middle + reach, 0.5), last)};
}

static dpt_range pixels_near(const dpt_pass *pass, dpt_image_axis axis, dpt_reach centres,
                             int64_t margin) {
    const double radius = dpt_pass_radius(pass, axis);
    return (dpt_range){
        dpt_max((int64_t)floor(centres.low - radius) - margin, 0),
        dpt_min((int64_t)ceil(centres.high + radius) + margin, pass->moves[0].axes[axis].input),
    };
}

dpt_region dpt_pass_footprint(const dpt_pass *pass, int64_t margin) {
    dpt_reach rows = {0.5, (double)pass->output.height - 0.5};
    dpt_reach columns = {0.5, (double)pass->output.width - 0.5};
    for (int index = pass->count - 1; index >= 0; index--) {
        const dpt_reach traced = trace_span(&pass->moves[index], DPT_ROWS, rows, columns);
        columns = trace_span(&pass->moves[index], DPT_COLUMNS, columns, rows);
        rows = traced;
    }
    const dpt_range down = pixels_near(pass, DPT_ROWS, rows, margin);
    const dpt_range across = pixels_near(pass, DPT_COLUMNS, columns, margin);
    return (dpt_region){
        down.begin, across.begin, {down.end - down.begin, across.end - across.begin}};
}
