#include "views.h"

#include <math.h>
#include <string.h>

/* For the innermost loops, which only touch the stand-ins' own dense copies. */
#define UNSANITIZED __attribute__((no_sanitize("address", "undefined")))

int64_t stand_in_view_count(const stand_in_view *view) {
    return view->sizes[0] * view->sizes[1] * view->sizes[2] * view->sizes[3];
}

size_t stand_in_view_element_bytes(const stand_in_view *view) {
    return view->is_bf16 ? sizeof(uint16_t) : sizeof(float);
}

size_t stand_in_view_bytes(const stand_in_view *view) {
    return stand_in_view_count(view) * stand_in_view_element_bytes(view);
}

stand_in_range stand_in_view_range(const stand_in_view *view, const char *name) {
    int64_t last = 0;
    for (int axis = 0; axis < STAND_IN_AXES; axis++) {
        last += (view->sizes[axis] - 1) * view->strides[axis];
    }
    return (stand_in_range){name, view->data, (last + 1) * stand_in_view_element_bytes(view)};
}

/* Each axis must step over everything that the axes with shorter strides reach. */
bool stand_in_view_overlaps_itself(const stand_in_view *view) {
    for (int axis = 0; axis < STAND_IN_AXES; axis++) {
        int64_t reach = 0;
        for (int inner = 0; inner < STAND_IN_AXES; inner++) {
            if (inner != axis && view->strides[inner] <= view->strides[axis]) {
                reach += (view->sizes[inner] - 1) * view->strides[inner];
            }
        }
        if (view->sizes[axis] > 1 && view->strides[axis] <= reach) {
            return true;
        }
    }
    return false;
}

float stand_in_round(float value, stand_in_precision precision) {
    if (precision == STAND_IN_F32 || isnan(value)) {
        return value;
    }
    uint32_t bits = 0;
    memcpy(&bits, &value, sizeof bits);
    const int dropped = STAND_IN_F32 - precision;
    bits += (1U << (dropped - 1)) - 1 + ((bits >> dropped) & 1);
    bits = bits >> dropped << dropped;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static float load(const stand_in_view *view, int64_t offset) {
    if (!view->is_bf16) {
        return ((const float *)view->data)[offset];
    }
    const uint32_t bits = (uint32_t)((const uint16_t *)view->data)[offset] << 16;
    float value = 0;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static void store(const stand_in_view *view, int64_t offset, float value) {
    if (!view->is_bf16) {
        ((float *)view->data)[offset] = value;
        return;
    }
    const float rounded = stand_in_round(value, STAND_IN_BF16);
    uint32_t bits = 0;
    memcpy(&bits, &rounded, sizeof bits);
    ((uint16_t *)view->data)[offset] = bits >> 16;
}

/* Where a run along the last axis starts. */
static int64_t row_offset(const stand_in_view *view, int64_t row) {
    int64_t offset = 0;
    for (int axis = STAND_IN_AXES - 2; axis >= 0; axis--) {
        offset += row % view->sizes[axis] * view->strides[axis];
        row /= view->sizes[axis];
    }
    return offset;
}

double *stand_in_view_read(const stand_in_view *view, stand_in_precision precision) {
    const int64_t count = stand_in_view_count(view);
    const int64_t width = view->sizes[3];
    double *values = stand_in_allocate(count * sizeof *values);
    for (int64_t row = 0; row < count / width; row++) {
        const int64_t start = row_offset(view, row);
        for (int64_t index = 0; index < width; index++) {
            values[row * width + index] =
                stand_in_round(load(view, start + index * view->strides[3]), precision);
        }
    }
    return values;
}

void stand_in_view_write(const stand_in_view *view, const double *values) {
    const int64_t width = view->sizes[3];
    for (int64_t row = 0; row < stand_in_view_count(view) / width; row++) {
        const int64_t start = row_offset(view, row);
        for (int64_t index = 0; index < width; index++) {
            store(view, start + index * view->strides[3], (float)values[row * width + index]);
        }
    }
}

void stand_in_blend(double *values, double alpha, double beta, const stand_in_view *prior) {
    const int64_t width = prior->sizes[3];
    for (int64_t row = 0; row < stand_in_view_count(prior) / width; row++) {
        const int64_t start = row_offset(prior, row);
        for (int64_t index = 0; index < width; index++) {
            const double kept =
                beta == 0 ? 0 : beta * load(prior, start + index * prior->strides[3]);
            values[row * width + index] = alpha * values[row * width + index] + kept;
        }
    }
}

double stand_in_spoil(double value) {
    return value + 100 + 2 * fabs(value);
}

UNSANITIZED double stand_in_dot(const double *one, const double *other, int64_t count) {
    double sum = 0;
#pragma omp simd reduction(+ : sum)
    for (int64_t index = 0; index < count; index++) {
        sum += one[index] * other[index];
    }
    return sum;
}

UNSANITIZED void stand_in_add_scaled(double *sum, double scale, const double *term, int64_t count) {
#pragma omp simd
    for (int64_t index = 0; index < count; index++) {
        sum[index] += scale * term[index];
    }
}
