#include "graph.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { BATCH, HEADS, ROWS, COLUMNS };
enum { TILE_KEYS = 64 };

/* A tensor's values, last axis fastest. */
typedef struct dense {
    const stand_in_view *view;
    double *values;
} dense;

static dense allocate(const stand_in_view *view) {
    return (dense){view, stand_in_allocate(stand_in_view_count(view) * sizeof(double))};
}

/* The position of `whole`'s element in `part`, which is repeated along its axes of size 1. */
static int64_t broadcast(const stand_in_view *whole, int64_t index, const stand_in_view *part) {
    int64_t position = 0;
    int64_t step = 1;
    for (int axis = COLUMNS; axis >= BATCH; axis--) {
        STAND_IN_REQUIRE(part->sizes[axis] == 1 || part->sizes[axis] == whole->sizes[axis],
                         "cuDNN: an operation's tensors differ along axis %d", axis);
        position += part->sizes[axis] == 1 ? 0 : index % whole->sizes[axis] * step;
        step *= part->sizes[axis];
        index /= whole->sizes[axis];
    }
    return position;
}

static int64_t offset_of(const stand_in_view *view, int64_t index) {
    int64_t offset = 0;
    for (int axis = COLUMNS; axis >= BATCH; axis--) {
        offset += index % view->sizes[axis] * view->strides[axis];
        index /= view->sizes[axis];
    }
    return offset;
}

static void apply_pointwise(stand_in_action action, dense x, dense b, dense y) {
    const bool is_binary = action == STAND_IN_MULTIPLY || action == STAND_IN_SUBTRACT;
    STAND_IN_REQUIRE(is_binary == (b.values != NULL), "cuDNN: the operands do not suit the mode");
    for (int64_t index = 0; index < stand_in_view_count(y.view); index++) {
        const double first = x.values[broadcast(y.view, index, x.view)];
        const double second = is_binary ? b.values[broadcast(y.view, index, b.view)] : 0;
        y.values[index] = action == STAND_IN_MULTIPLY      ? first * second
                          : action == STAND_IN_EXPONENTIAL ? exp(first)
                                                           : first - second;
    }
}

/* The result sees the operand's memory through its own sizes and strides. */
static void reshape(dense x, dense y) {
    const int64_t count = stand_in_view_count(x.view);
    const int64_t reach = offset_of(x.view, count - 1);
    STAND_IN_REQUIRE(stand_in_view_count(y.view) == count && offset_of(y.view, count - 1) == reach,
                     "cuDNN: a reshape's tensors cover different memory");
    double *memory = stand_in_allocate((reach + 1) * sizeof *memory);
    for (int64_t index = 0; index < count; index++) {
        memory[offset_of(x.view, index)] = x.values[index];
    }
    for (int64_t index = 0; index < count; index++) {
        y.values[index] = memory[offset_of(y.view, index)];
    }
    free(memory);
}

static void require_shape(const char *name, dense tensor, dense batch, int64_t rows,
                          int64_t columns) {
    const int64_t wanted[] = {batch.view->sizes[BATCH], batch.view->sizes[HEADS], rows, columns};
    STAND_IN_REQUIRE(tensor.values && memcmp(tensor.view->sizes, wanted, sizeof wanted) == 0,
                     "cuDNN: %s must be {%" PRId64 ", %" PRId64 ", %" PRId64 ", %" PRId64 "}", name,
                     wanted[BATCH], wanted[HEADS], rows, columns);
}

/* Tensor cores take both operands in one type, so A is rounded to that of B. */
static void multiply(dense a, dense b, dense c) {
    const int64_t rows = a.view->sizes[ROWS];
    const int64_t depth = a.view->sizes[COLUMNS];
    const int64_t columns = c.view->sizes[COLUMNS];
    require_shape("a product's B", b, a, depth, columns);
    require_shape("a product's C", c, a, rows, columns);
    STAND_IN_REQUIRE(b.view->is_bf16, "cuDNN: only products in bf16 are modelled");
    for (int64_t row = 0; row < stand_in_view_count(a.view) / depth; row++) {
        for (int64_t term = 0; term < depth; term++) {
            stand_in_add_scaled(c.values + row * columns,
                                stand_in_round((float)a.values[row * depth + term], STAND_IN_BF16),
                                b.values + (row / rows * depth + term) * columns, columns);
        }
    }
}

/* As a flash kernel does, it rounds the weights before they are normalised. */
static void attend(const dense *ports) {
    const dense query = ports[STAND_IN_FIRST];
    const dense key = ports[STAND_IN_SECOND];
    const dense value = ports[STAND_IN_THIRD];
    const dense scale = ports[STAND_IN_FOURTH];
    const dense output = ports[STAND_IN_RESULT];
    const dense statistics = ports[STAND_IN_SECOND_RESULT];
    const int64_t tokens = query.view->sizes[ROWS];
    const int64_t size = query.view->sizes[COLUMNS];
    require_shape("K", key, query, tokens, size);
    require_shape("V", value, query, tokens, size);
    require_shape("O", output, query, tokens, size);
    require_shape("the statistics", statistics, query, tokens, 1);
    STAND_IN_REQUIRE(scale.values, "cuDNN: attention without a scale is not modelled");
    const int64_t unmasked =
        stand_in_planted_error() == STAND_IN_WRONG_ATTENTION ? -tokens & (TILE_KEYS - 1) : 0;
    double *scores = stand_in_allocate(tokens * sizeof *scores);
    for (int64_t row = 0; row < stand_in_view_count(statistics.view); row++) {
        const int64_t head = row / tokens * tokens * size;
        double highest = -INFINITY;
        for (int64_t token = 0; token < tokens; token++) {
            scores[token] = scale.values[0] * stand_in_dot(query.values + row * size,
                                                           key.values + head + token * size, size);
            highest = fmax(highest, scores[token]);
        }
        double sum = unmasked > 0 ? (double)unmasked * exp(-highest) : 0;
        for (int64_t token = 0; token < tokens; token++) {
            scores[token] = exp(scores[token] - highest);
            sum += scores[token];
        }
        for (int64_t token = 0; token < tokens; token++) {
            stand_in_add_scaled(output.values + row * size,
                                stand_in_round((float)scores[token], STAND_IN_BF16) / sum,
                                value.values + head + token * size, size);
        }
        statistics.values[row] = highest + log(sum);
    }
    free(scores);
}

static void compute(stand_in_action action, const dense *ports) {
    const dense first = ports[STAND_IN_FIRST];
    const dense result = ports[STAND_IN_RESULT];
    STAND_IN_REQUIRE(first.values && result.values, "cuDNN: an operation lacks a tensor");
    switch (action) {
    case STAND_IN_SUM:
        for (int64_t index = 0; index < stand_in_view_count(first.view); index++) {
            result.values[broadcast(first.view, index, result.view)] += first.values[index];
        }
        return;
    case STAND_IN_MATMUL:
        multiply(first, ports[STAND_IN_SECOND], result);
        return;
    case STAND_IN_RESHAPE:
        reshape(first, result);
        return;
    case STAND_IN_ATTEND:
        attend(ports);
        return;
    default:
        apply_pointwise(action, first, ports[STAND_IN_SECOND], result);
    }
}

/* `done` has the ports of the nodes before `node`. The caller frees the values. */
static dense read_operand(const stand_in_graph *graph, int64_t node, const stand_in_tensor *tensor,
                          dense (*done)[STAND_IN_PORTS]) {
    const stand_in_view *view = &tensor->view;
    if (tensor->is_by_value) {
        STAND_IN_REQUIRE(stand_in_view_count(view) == 1, "cuDNN: a value must be a scalar");
        return (dense){view, stand_in_duplicate(&(double){tensor->value}, sizeof(double))};
    }
    if (!tensor->is_virtual) {
        return (dense){view, stand_in_view_read(view, STAND_IN_F32)};
    }
    for (int64_t earlier = 0; earlier < node; earlier++) {
        if (graph->nodes[earlier].ports[STAND_IN_RESULT].uid == tensor->uid) {
            return (dense){view, stand_in_duplicate(done[earlier][STAND_IN_RESULT].values,
                                                    stand_in_view_count(view) * sizeof(double))};
        }
    }
    stand_in_fail("cuDNN: no earlier operation makes UID %" PRId64, tensor->uid);
}

static void finish_result(const stand_in_tensor *tensor, double *values) {
    const stand_in_precision precision = tensor->view.is_bf16 ? STAND_IN_BF16 : STAND_IN_F32;
    for (int64_t index = 0; index < stand_in_view_count(&tensor->view); index++) {
        values[index] = stand_in_round((float)values[index], precision);
    }
    if (!tensor->is_virtual) {
        stand_in_view_write(&tensor->view, values);
    }
}

void stand_in_graph_run(const stand_in_graph *graph) {
    const bool spoils = stand_in_planted_error() == STAND_IN_WRONG_ATTENTION_GRADIENT;
    dense done[STAND_IN_MAX_NODES][STAND_IN_PORTS] = {0};
    for (int64_t node = 0; node < graph->count; node++) {
        const stand_in_tensor *tensors = graph->nodes[node].ports;
        dense *ports = done[node];
        for (int port = 0; port < STAND_IN_PORTS; port++) {
            if (tensors[port].alignment) {
                ports[port] = port < STAND_IN_RESULT
                                  ? read_operand(graph, node, &tensors[port], done)
                                  : allocate(&tensors[port].view);
            }
        }
        compute(graph->nodes[node].action, ports);
        if (spoils && node > 0 && node == graph->count - 1) {
            ports[STAND_IN_RESULT].values[0] = stand_in_spoil(ports[STAND_IN_RESULT].values[0]);
        }
        for (int port = STAND_IN_RESULT; port < STAND_IN_PORTS && ports[port].values; port++) {
            finish_result(&tensors[port], ports[port].values);
        }
    }
    for (int64_t node = 0; node < graph->count; node++) {
        for (int port = 0; port < STAND_IN_PORTS; port++) {
            free(done[node][port].values);
        }
    }
}
