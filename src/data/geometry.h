/* Where the pixels of a result come from: a chain of moves, which is applied in as few passes as
 * its filters allow. Pixel i spans the positions from i to i + 1. */
#ifndef DPT_DATA_GEOMETRY_H
#define DPT_DATA_GEOMETRY_H

#include "data/image.h"

enum { DPT_MAX_MOVES = 66 };

typedef enum dpt_image_axis { DPT_ROWS, DPT_COLUMNS, DPT_AXES } dpt_image_axis;

typedef struct dpt_reach {
    double low, high; /* positions */
} dpt_reach;

/* Bits, so that they also make sets. Beyond its input a move repeats the edge, unless it pads. */
typedef enum dpt_move_kind {
    DPT_MOVE_CUT = 1 << 0, /* a crop or a mirror, by whole pixels */
    DPT_MOVE_PAD = 1 << 1, /* a crop that reaches into black */
    DPT_MOVE_NEAREST = 1 << 2,
    DPT_MOVE_BILINEAR = 1 << 3,
    DPT_MOVE_ANTIALIAS = 1 << 4,
    DPT_MOVE_WARP = 1 << 5,    /* bilinear too, and the only kind that mixes the axes */
    DPT_MOVE_BICUBIC = 1 << 6, /* antialiased too */
} dpt_move_kind;

enum { DPT_MOVES_AVERAGING = DPT_MOVE_ANTIALIAS | DPT_MOVE_BICUBIC };

/* Position p of the result, at q on the other axis, shows the input's position
 * `origin + step * p + cross * q`. */
typedef struct dpt_axis_move {
    int64_t input; /* length */
    double origin, step, cross;
} dpt_axis_move;

typedef struct dpt_move {
    dpt_move_kind kind;
    dpt_axis_move axes[DPT_AXES];
} dpt_move;

typedef struct dpt_geometry {
    int count;
    dpt_move moves[DPT_MAX_MOVES]; /* in the order that they apply */
    dpt_size output;
} dpt_geometry;

/* Each of these adds to the end of the chain, unless it would change nothing. */
void dpt_geometry_crop(dpt_geometry *geometry, dpt_region region);
void dpt_geometry_resize(dpt_geometry *geometry, dpt_size size, dpt_move_kind method);
void dpt_geometry_mirror(dpt_geometry *geometry);

/* Angles are in radians, and shifts in fractions of the side. */
typedef struct dpt_warp {
    double rotation, shear;
    double shift[DPT_AXES], zoom[DPT_AXES];
} dpt_warp;

void dpt_geometry_warp(dpt_geometry *geometry, const dpt_warp *warp);

/* Puts a crop before the chain, whose input it is. The region lies inside an image of `size`. */
void dpt_geometry_start_with_crop(dpt_geometry *geometry, dpt_size size, dpt_region region);

/* Makes the chain start from a part of its input. */
void dpt_geometry_start_from(dpt_geometry *geometry, const dpt_image_part *part);

/* A run of moves that one resampling can apply. */
typedef struct dpt_pass {
    const dpt_move *moves;
    int count;
    unsigned kinds;
    dpt_size output;
} dpt_pass;

/* The longest pass that starts at the move `first`. */
dpt_pass dpt_geometry_pass(const dpt_geometry *geometry, int first);

/* How far the filter reaches to each side, in pixels of the input: at least 1. */
double dpt_pass_radius(const dpt_pass *pass, dpt_image_axis axis);

/* Holds every pixel that a pass of at least one move reads, and `margin` more on each side. */
dpt_region dpt_pass_footprint(const dpt_pass *pass, int64_t margin);

#endif
