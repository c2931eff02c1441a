/* The transforms of F(4x4, 3x3) at the points 0, 1, -1, 2, -2 and infinity, across channels. */
#ifndef DPT_BACKEND_CPU_SIMD_WINOGRAD_TILES_H
#define DPT_BACKEND_CPU_SIMD_WINOGRAD_TILES_H

#include "backend/cpu/simd/winners.h"

enum { TILE = DPT_WINOGRAD_TILE, SIDE = DPT_WINOGRAD_SIDE, KERNEL = 3 };

typedef enum matrix { B_TRANSPOSED, B, A_TRANSPOSED, A, G, G_TRANSPOSED } matrix;

DPT_ALWAYS_INLINE int columns_of(matrix which) {
    if (which == G) {
        return KERNEL;
    }
    return which == A ? TILE : SIDE;
}

DPT_ALWAYS_INLINE int rows_of(matrix which) {
    if (which == G_TRANSPOSED) {
        return KERNEL;
    }
    return which == A_TRANSPOSED ? TILE : SIDE;
}

/* out = matrix x in. */
DPT_ALWAYS_INLINE void multiply(matrix which, const vector in[SIDE], vector out[SIDE]) {
    switch (which) {
    case B_TRANSPOSED:
        out[0] = 4 * in[0] + (in[4] - 5 * in[2]);
        out[1] = (in[4] - 4 * in[2]) + (in[3] - 4 * in[1]);
        out[2] = (in[4] - 4 * in[2]) - (in[3] - 4 * in[1]);
        out[3] = (in[4] - in[2]) + 2 * (in[3] - in[1]);
        out[4] = (in[4] - in[2]) - 2 * (in[3] - in[1]);
        out[5] = 4 * in[1] + (in[5] - 5 * in[3]);
        break;
    case B:
        out[0] = 4 * in[0];
        out[1] = 4 * (in[5] - (in[1] - in[2])) - 2 * (in[3] - in[4]);
        out[2] = -5 * in[0] - (4 * (in[1] + in[2]) + (in[3] + in[4]));
        out[3] = (in[1] - in[2]) + 2 * (in[3] - in[4]) - 5 * in[5];
        out[4] = in[0] + (in[1] + in[2]) + (in[3] + in[4]);
        out[5] = in[5];
        break;
    case A_TRANSPOSED:
        out[0] = in[0] + (in[1] + in[2]) + (in[3] + in[4]);
        out[1] = (in[1] - in[2]) + 2 * (in[3] - in[4]);
        out[2] = (in[1] + in[2]) + 4 * (in[3] + in[4]);
        out[3] = (in[1] - in[2]) + 8 * (in[3] - in[4]) + in[5];
        break;
    case A:
        out[0] = in[0];
        out[1] = (in[0] + in[2]) + (in[1] + in[3]);
        out[2] = (in[0] + in[2]) - (in[1] + in[3]);
        out[3] = (in[0] + 4 * in[2]) + 2 * (in[1] + 4 * in[3]);
        out[4] = (in[0] + 4 * in[2]) - 2 * (in[1] + 4 * in[3]);
        out[5] = in[3];
        break;
    case G:
        out[0] = in[0] * (1.0F / 4);
        out[1] = (in[0] + in[2] + in[1]) * (-1.0F / 6);
        out[2] = (in[0] + in[2] - in[1]) * (-1.0F / 6);
        out[3] = (in[0] + 4 * in[2] + 2 * in[1]) * (1.0F / 24);
        out[4] = (in[0] + 4 * in[2] - 2 * in[1]) * (1.0F / 24);
        out[5] = in[2];
        break;
    case G_TRANSPOSED:
        out[0] = (6 * in[0] - 4 * (in[1] + in[2]) + (in[3] + in[4])) * (1.0F / 24);
        out[1] = ((in[3] - in[4]) - 2 * (in[1] - in[2])) * (1.0F / 12);
        out[2] = ((in[3] + in[4]) - (in[1] + in[2])) * (1.0F / 6) + in[5];
        break;
    }
}

/* A square of cells, each a run of channels. Cells outside `rows` and `columns` read as zero and
 * are not written. */
typedef struct grid {
    float *data;
    int64_t corner, row_stride, column_stride;
    dpt_range rows, columns;
    /* From a cell to one that will soon be wanted, since 36 streams outrun the prefetcher. */
    int64_t ahead;
} grid;

typedef struct tile_pass {
    matrix which;
    grid from, to;
    bool adds;
    const float *bias;
} tile_pass;

DPT_ALWAYS_INLINE bool grid_has(const grid *cells, int row, int column) {
    return row >= cells->rows.begin && row < cells->rows.end && column >= cells->columns.begin &&
           column < cells->columns.end;
}

DPT_ALWAYS_INLINE float *grid_cell(const grid *cells, int row, int column, int64_t channel) {
    return cells->data +
           (cells->corner + row * cells->row_stride + column * cells->column_stride + channel);
}

/* to = matrix x from x matrix', for one vector of channels. */
DPT_ALWAYS_INLINE void transform_lanes(const tile_pass *pass, int64_t channel, int64_t lanes,
                                       bool is_whole) {
    const int in_side = columns_of(pass->which);
    const int out_side = rows_of(pass->which);
    vector half[SIDE][SIDE];
    vector in[SIDE];
    vector out[SIDE];
    UNROLLED for (int row = 0; row < in_side; row++) {
        UNROLLED for (int column = 0; column < in_side; column++) {
            __builtin_prefetch(grid_cell(&pass->from, row, column, channel + pass->from.ahead), 0,
                               2);
            in[column] = is_whole || grid_has(&pass->from, row, column)
                             ? load(grid_cell(&pass->from, row, column, channel), lanes)
                             : (vector){0};
        }
        multiply(pass->which, in, half[row]);
    }
    const vector bias = pass->bias ? load(pass->bias + channel, lanes) : (vector){0};
    UNROLLED for (int column = 0; column < out_side; column++) {
        UNROLLED for (int row = 0; row < in_side; row++) {
            in[row] = half[row][column];
        }
        multiply(pass->which, in, out);
        UNROLLED for (int row = 0; row < out_side; row++) {
            if (is_whole || grid_has(&pass->to, row, column)) {
                float *cell = grid_cell(&pass->to, row, column, channel);
                __builtin_prefetch(cell + pass->to.ahead, 1, 2);
                vector value = pass->which == A_TRANSPOSED ? out[row] + bias : out[row];
                value = pass->adds ? value + load(cell, lanes) : value;
                store(cell, value, lanes);
            }
        }
    }
}

DPT_ALWAYS_INLINE bool grid_is_whole(const grid *cells, int side) {
    return grid_has(cells, 0, 0) && grid_has(cells, side - 1, side - 1);
}

DPT_ALWAYS_INLINE void transform(tile_pass pass, int64_t channels) {
    int64_t channel = 0;
    if (grid_is_whole(&pass.from, columns_of(pass.which)) &&
        grid_is_whole(&pass.to, rows_of(pass.which))) {
        for (; channel + LANES <= channels; channel += LANES) {
            transform_lanes(&pass, channel, LANES, true);
        }
    }
    for (; channel + LANES <= channels; channel += LANES) {
        transform_lanes(&pass, channel, LANES, false);
    }
    if (channel < channels) {
        transform_lanes(&pass, channel, channels - channel, false);
    }
}

DPT_ALWAYS_INLINE grid plane_grid(dpt_planes planes, int64_t row) {
    return (grid){planes.data,
                  row * planes.row_stride,
                  SIDE * planes.plane_stride,
                  planes.plane_stride,
                  {0, SIDE},
                  {0, SIDE},
                  (int64_t)2 * LANES};
}

DPT_ALWAYS_INLINE grid image_grid(const dpt_tile_row *tiles, int64_t tile) {
    const int64_t left = tiles->left + tile * TILE;
    return (grid){.data = tiles->image,
                  .corner = (tiles->top * tiles->width + left) * tiles->channels,
                  .row_stride = tiles->width * tiles->channels,
                  .column_stride = tiles->channels,
                  .rows = {-tiles->top, tiles->height - tiles->top},
                  .columns = {-left, tiles->width - left},
                  .ahead = TILE * tiles->channels};
}

DPT_ALWAYS_INLINE grid filter_grid(const float *filter, int64_t channels) {
    return (grid){(float *)filter, 0,           KERNEL * channels,         channels,
                  {0, KERNEL},     {0, KERNEL}, channels * KERNEL * KERNEL};
}

DPT_ALWAYS_INLINE void tiles_to_planes(matrix which, const dpt_tile_row *tiles) {
    for (int64_t tile = 0; tile < tiles->count; tile++) {
        transform((tile_pass){.which = which,
                              .from = image_grid(tiles, tile),
                              .to = plane_grid(tiles->planes, tile)},
                  tiles->channels);
    }
}

DPT_ALWAYS_INLINE void planes_to_tiles(tile_pass pass, const dpt_tile_row *tiles) {
    for (int64_t tile = 0; tile < tiles->count; tile++) {
        pass.from = plane_grid(tiles->planes, tile);
        pass.to = image_grid(tiles, tile);
        transform(pass, tiles->channels);
    }
}

/* Between a tile's cells, for one vector of channels, and those of its 2x2 windows that the pooled
 * image has. */
DPT_ALWAYS_INLINE void exchange_pooled(const dpt_tile_row *tiles, int64_t tile,
                                       vector cells[TILE][TILE], bool is_backward, int64_t channel,
                                       int64_t lanes) {
    UNROLLED for (int top = 0; top < TILE; top += DPT_POOLED_SIDE) {
        UNROLLED for (int left = 0; left < TILE; left += DPT_POOLED_SIDE) {
            const int64_t row = tiles->top + top / DPT_POOLED_SIDE;
            const int64_t column = (tile * TILE + left) / DPT_POOLED_SIDE;
            const int64_t offset = (row * tiles->width + column) * tiles->channels + channel;
            const bool is_inside = row < tiles->height && column < tiles->width;
            if (is_backward) {
                const vector dy = is_inside ? load(tiles->image + offset, lanes) : (vector){0};
                const integer_vector winner =
                    is_inside ? load_winners(tiles->winners + offset, lanes) : (integer_vector){0};
                UNROLLED for (int cell = 0; cell < POOL_CELLS; cell++) {
                    cells[top + cell / DPT_POOLED_SIDE][left + cell % DPT_POOLED_SIDE] =
                        pick(winner == cell, dy, (vector){0});
                }
            } else if (is_inside) {
                const vector window[POOL_CELLS] = {cells[top][left], cells[top][left + 1],
                                                   cells[top + 1][left], cells[top + 1][left + 1]};
                store_pooled(window, tiles->image, tiles->winners, offset, lanes);
            }
        }
    }
}

DPT_ALWAYS_INLINE void transform_pooled_lanes(const dpt_tile_row *tiles, int64_t tile,
                                              tile_pass pass, int64_t channel, int64_t lanes) {
    vector cells[TILE][TILE] = {0};
    const grid own = {(float *)cells, -channel, (int64_t)TILE * LANES, LANES, {0, TILE},
                      {0, TILE},      0};
    const bool is_backward = pass.which == A;
    pass.from = is_backward ? own : plane_grid(tiles->planes, tile);
    pass.to = is_backward ? plane_grid(tiles->planes, tile) : own;
    if (is_backward) {
        exchange_pooled(tiles, tile, cells, true, channel, lanes);
    }
    transform_lanes(&pass, channel, lanes, true);
    if (!is_backward) {
        exchange_pooled(tiles, tile, cells, false, channel, lanes);
    }
}

DPT_ALWAYS_INLINE void transform_pooled(tile_pass pass, const dpt_tile_row *tiles) {
    for (int64_t tile = 0; tile < tiles->count; tile++) {
        int64_t channel = 0;
        for (; channel + LANES <= tiles->channels; channel += LANES) {
            transform_pooled_lanes(tiles, tile, pass, channel, LANES);
        }
        if (channel < tiles->channels) {
            transform_pooled_lanes(tiles, tile, pass, channel, tiles->channels - channel);
        }
    }
}

static void input_to_planes(dpt_tile_row tiles) {
    tiles_to_planes(B_TRANSPOSED, &tiles);
}

static void gradient_to_planes(dpt_tile_row tiles) {
    if (tiles.is_pooled) {
        transform_pooled((tile_pass){.which = A}, &tiles);
    } else {
        tiles_to_planes(A, &tiles);
    }
}

static void planes_to_output(dpt_tile_row tiles, const float *bias) {
    const tile_pass pass = {.which = A_TRANSPOSED, .bias = bias};
    if (tiles.is_pooled) {
        transform_pooled(pass, &tiles);
    } else {
        planes_to_tiles(pass, &tiles);
    }
}

static void planes_add_to_input(dpt_tile_row tiles) {
    planes_to_tiles((tile_pass){.which = B, .adds = true}, &tiles);
}

static void filter_to_planes(const float *filter, int64_t channels, dpt_planes planes) {
    transform(
        (tile_pass){.which = G, .from = filter_grid(filter, channels), .to = plane_grid(planes, 0)},
        channels);
}

static void planes_add_to_filter(float *filter, int64_t channels, dpt_planes planes) {
    transform((tile_pass){.which = G_TRANSPOSED,
                          .from = plane_grid(planes, 0),
                          .to = filter_grid(filter, channels),
                          .adds = true},
              channels);
}

#endif
