/* Strided arrays in device memory, and the arithmetic that convolutions and products share. */
#ifndef STAND_INS_VIEWS_H
#define STAND_INS_VIEWS_H

#include "device_memory.h"

enum { STAND_IN_AXES = 4 };

/* The values are the bits that a significand keeps after the point. */
typedef enum stand_in_precision {
    STAND_IN_BF16 = 7,
    STAND_IN_TF32 = 10,
    STAND_IN_F32 = 23,
} stand_in_precision;

typedef struct stand_in_view {
    void *data;
    bool is_bf16; /* or else f32 */
    int64_t sizes[STAND_IN_AXES];
    int64_t strides[STAND_IN_AXES]; /* in elements */
} stand_in_view;

int64_t stand_in_view_count(const stand_in_view *view);
size_t stand_in_view_element_bytes(const stand_in_view *view);
/* Of its elements, without any gaps between them. */
size_t stand_in_view_bytes(const stand_in_view *view);
stand_in_range stand_in_view_range(const stand_in_view *view, const char *name);

/* Whether two indices may share an element. */
bool stand_in_view_overlaps_itself(const stand_in_view *view);

/* A dense copy, last axis fastest, rounded to `precision`. The caller frees it. */
double *stand_in_view_read(const stand_in_view *view, stand_in_precision precision);
void stand_in_view_write(const stand_in_view *view, const double *values);

/* values = alpha * values + beta * prior. When beta is 0, prior is not read and may hold NaN. */
void stand_in_blend(double *values, double alpha, double beta, const stand_in_view *prior);

/* To nearest, ties to even. */
float stand_in_round(float value, stand_in_precision precision);

/* A value that no tolerance takes for the given one. */
double stand_in_spoil(double value);

double stand_in_dot(const double *one, const double *other, int64_t count);
void stand_in_add_scaled(double *sum, double scale, const double *term, int64_t count);

#endif
