/* What happens to one element, written once for every back end. NaN is never swallowed. */
#ifndef DPT_BACKEND_FORMULAS_H
#define DPT_BACKEND_FORMULAS_H

#include <float.h>
#include <math.h>
#include <string.h>

#include "core/base.h"
#include "core/random.h"
#include "core/shape.h"

/* bf16 is the upper half of an f32. */
DPT_SHARED float dpt_bf16_to_float(uint16_t half) {
    const uint32_t bits = (uint32_t)half << 16;
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* To nearest even. Rounding up could carry a NaN into infinity, so it is made quiet instead. */
DPT_SHARED uint16_t dpt_bf16_from_float(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    const uint32_t rounded = bits + 0x7FFFU + (bits >> 16 & 1);
    return (uint16_t)((isnan(value) ? bits | 0x400000U : rounded) >> 16);
}

DPT_SHARED float dpt_relu(float x) {
    return x < 0 ? 0 : x;
}

/* Truncates and saturates; NaN gives 0. */
DPT_SHARED int32_t dpt_to_integer(double x, int32_t lowest, int32_t highest) {
    if (isnan(x)) {
        return 0;
    }
    if (x <= lowest) {
        return lowest;
    }
    return x >= highest ? highest : (int32_t)x;
}

/* Any element, exactly. */
DPT_SHARED double dpt_element_get(const void *data, dpt_dtype dtype, int64_t index) {
    switch (dtype) {
    case DPT_U8:
        return ((const uint8_t *)data)[index];
    case DPT_I32:
        return ((const int32_t *)data)[index];
    case DPT_BF16:
        return dpt_bf16_to_float(((const uint16_t *)data)[index]);
    default:
        return ((const float *)data)[index];
    }
}

/* As a cast does. */
DPT_SHARED void dpt_element_set(void *data, dpt_dtype dtype, int64_t index, double value) {
    switch (dtype) {
    case DPT_U8:
        ((uint8_t *)data)[index] = (uint8_t)dpt_to_integer(value, 0, UINT8_MAX);
        break;
    case DPT_I32:
        ((int32_t *)data)[index] = dpt_to_integer(value, INT32_MIN, INT32_MAX);
        break;
    case DPT_BF16:
        ((uint16_t *)data)[index] = dpt_bf16_from_float((float)value);
        break;
    default:
        ((float *)data)[index] = (float)value;
    }
}

typedef enum dpt_unary_kind {
    DPT_NEG,
    DPT_EXP,
    DPT_SQRT,
    DPT_RELU,
    DPT_SIGMOID,
    DPT_TANH,
    /* From here on, the output does not tell the gradient. */
    DPT_ABS,
    DPT_LOG,
    DPT_CLAMP,
    DPT_GELU,
    DPT_SILU,
    DPT_ELU,
    DPT_LEAKY_RELU,
} dpt_unary_kind;

typedef struct dpt_unary {
    dpt_unary_kind kind;
    float min, max; /* of DPT_CLAMP */
    float slope;    /* of DPT_ELU and DPT_LEAKY_RELU, just below 0 */
} dpt_unary;

DPT_SHARED float dpt_sigmoid(float x) {
    return 1 / (1 + expf(-x));
}

/* Through erfc, since 1 + erf would cancel in the lower tail. */
DPT_SHARED float dpt_normal_below(float x) {
    return 0.5F * erfcf(-x * (float)M_SQRT1_2);
}

#define DPT_NORMAL_PEAK 0.39894228F /* 1 / sqrt(2 pi) */

DPT_SHARED float dpt_unary_value(dpt_unary unary, float x) {
    switch (unary.kind) {
    case DPT_NEG:
        return -x;
    case DPT_ABS:
        return fabsf(x);
    case DPT_EXP:
        return expf(x);
    case DPT_LOG:
        return logf(x);
    case DPT_SQRT:
        return sqrtf(x);
    case DPT_RELU:
        return dpt_relu(x);
    case DPT_SIGMOID:
        return dpt_sigmoid(x);
    case DPT_TANH:
        return tanhf(x);
    case DPT_CLAMP:
        x = x < unary.min ? unary.min : x;
        return x > unary.max ? unary.max : x;
    case DPT_GELU:
        return x * dpt_normal_below(x);
    case DPT_SILU:
        return x * dpt_sigmoid(x);
    case DPT_ELU:
        return x > 0 ? x : unary.slope * expm1f(x);
    case DPT_LEAKY_RELU:
        return x > 0 ? x : unary.slope * x;
    }
    return NAN;
}

/* The output is the better one to keep, since the next op often keeps it anyway. */
DPT_SHARED bool dpt_unary_keeps_output(dpt_unary_kind kind) {
    return kind < DPT_ABS;
}

DPT_SHARED float dpt_unary_gradient(dpt_unary unary, float kept, float dy) {
    switch (unary.kind) {
    case DPT_NEG:
        return -dy;
    case DPT_ABS:
        return kept == 0 ? 0 : copysignf(1, kept) * dy;
    case DPT_EXP:
        return dy * kept;
    case DPT_LOG:
        return dy / kept;
    case DPT_SQRT:
        return dy / (2 * kept);
    case DPT_RELU:
        return kept <= 0 ? 0 : dy;
    case DPT_SIGMOID:
        return dy * kept * (1 - kept);
    case DPT_TANH:
        return dy * (1 - kept * kept);
    case DPT_CLAMP:
        return kept < unary.min || kept > unary.max ? 0 : dy;
    case DPT_GELU:
        return dy * (dpt_normal_below(kept) + kept * DPT_NORMAL_PEAK * expf(-0.5F * kept * kept));
    case DPT_SILU:
        return dy * dpt_sigmoid(kept) * (1 + kept * dpt_sigmoid(-kept));
    case DPT_ELU:
        return kept > 0 ? dy : dy * unary.slope * expf(kept);
    case DPT_LEAKY_RELU:
        return kept > 0 ? dy : dy * unary.slope;
    }
    return NAN;
}

typedef enum dpt_binary {
    DPT_ADD,
    DPT_SUB,
    DPT_MUL,
    DPT_DIV,
    DPT_POW,
    DPT_MAXIMUM,
    DPT_MINIMUM,
    /* Partial derivatives of those above, by the operand named. */
    DPT_DIV_BY_B,
    DPT_POW_BY_A,
    DPT_POW_BY_B,
    DPT_MAXIMUM_BY_A, /* also that of the minimum by b */
    DPT_MAXIMUM_BY_B,
    /* Comparisons come last. */
    DPT_EQ,
    DPT_NE,
    DPT_LT,
    DPT_LE,
    DPT_GT,
    DPT_GE,
} dpt_binary;

DPT_SHARED bool dpt_binary_compares(dpt_binary binary) {
    return binary >= DPT_EQ;
}

/* A double holds every f32 and i32 exactly. */
DPT_SHARED bool dpt_compare(dpt_binary binary, double a, double b) {
    switch (binary) {
    case DPT_EQ:
        return a == b;
    case DPT_NE:
        return a != b;
    case DPT_LT:
        return a < b;
    case DPT_LE:
        return a <= b;
    case DPT_GT:
        return a > b;
    default:
        return a >= b;
    }
}

DPT_SHARED float dpt_binary_value(dpt_binary binary, float a, float b) {
    switch (binary) {
    case DPT_ADD:
        return a + b;
    case DPT_SUB:
        return a - b;
    case DPT_MUL:
        return a * b;
    case DPT_DIV:
        return a / b;
    case DPT_POW:
        return powf(a, b);
    case DPT_MAXIMUM:
        return a > b || isnan(a) ? a : b;
    case DPT_MINIMUM:
        return a < b || isnan(a) ? a : b;
    case DPT_DIV_BY_B:
        return -a / b / b;
    case DPT_POW_BY_A:
        return b == 0 ? 0 : b * powf(a, b - 1);
    case DPT_POW_BY_B:
        return a == 0 && b >= 0 ? 0 : powf(a, b) * logf(a);
    case DPT_MAXIMUM_BY_A:
        return a == b ? 0.5F : (float)(a > b);
    case DPT_MAXIMUM_BY_B:
        return a == b ? 0.5F : (float)(a < b);
    default:
        return NAN;
    }
}

/* Unsigned, so that overflow wraps. */
DPT_SHARED int32_t dpt_binary_integer(dpt_binary binary, int32_t a, int32_t b) {
    switch (binary) {
    case DPT_ADD:
        return (int32_t)((uint32_t)a + (uint32_t)b);
    case DPT_SUB:
        return (int32_t)((uint32_t)a - (uint32_t)b);
    case DPT_MUL:
        return (int32_t)((uint32_t)a * (uint32_t)b);
    case DPT_MAXIMUM:
        return a > b ? a : b;
    default:
        return a < b ? a : b;
    }
}

typedef enum dpt_reduction {
    DPT_SUM,
    DPT_MEAN,
    DPT_MAX,
    DPT_MIN,
    DPT_ARGMAX,
    DPT_ARGMIN,
} dpt_reduction;

/* Whether a later value takes over as the extreme. The first NaN does, and stays. */
DPT_SHARED bool dpt_outranks(dpt_reduction reduction, double value, double best) {
    const bool highest = reduction == DPT_MAX || reduction == DPT_ARGMAX;
    return !isnan(best) && !(highest ? value <= best : value >= best);
}

typedef enum dpt_distribution_kind {
    DPT_UNIFORM,          /* in [0, 1) */
    DPT_NORMAL,           /* standard */
    DPT_TRUNCATED_NORMAL, /* standard, redrawn beyond 2 */
} dpt_distribution_kind;

typedef struct dpt_distribution {
    dpt_distribution_kind kind;
    uint64_t key;
    float scale, shift;
    int64_t offset; /* the position of the first element */
} dpt_distribution;

/* Box-Muller. */
DPT_SHARED float dpt_normal_at(uint64_t key, int64_t element, uint64_t attempt) {
    const dpt_random_block block = dpt_random_philox(key, element, attempt);
    const float radius = sqrtf(-2 * logf(1 - dpt_random_unit(block.words[0])));
    return radius * cosf(2 * (float)M_PI * dpt_random_unit(block.words[1]));
}

/* Element i takes word i % 4 of block i / 4. `block` carries that from one element to the next,
 * and is loaded afresh when `is_first`. */
DPT_SHARED float dpt_uniform_at(uint64_t key, int64_t element, bool is_first,
                                dpt_random_block *block) {
    if (is_first || element % DPT_RANDOM_WORDS == 0) {
        *block = dpt_random_philox(key, element / DPT_RANDOM_WORDS, 0);
    }
    /* A GPU cannot index its registers, and would move the block to memory for it. */
    const uint32_t low = element & 1 ? block->words[1] : block->words[0];
    const uint32_t high = element & 1 ? block->words[3] : block->words[2];
    return dpt_random_unit(element & 2 ? high : low);
}

DPT_SHARED float dpt_distribution_at(const dpt_distribution *distribution, int64_t element,
                                     bool is_first, dpt_random_block *block) {
    float value = 0;
    element += distribution->offset;
    if (distribution->kind == DPT_UNIFORM) {
        value = dpt_uniform_at(distribution->key, element, is_first, block);
    } else {
        uint64_t attempt = 0;
        do {
            value = dpt_normal_at(distribution->key, element, attempt++);
        } while (distribution->kind == DPT_TRUNCATED_NORMAL && fabsf(value) > 2);
    }
    return value * distribution->scale + distribution->shift;
}

/* Element i is dropped when the uniform number at `offset + i` is below `rate`. */
typedef struct dpt_mask {
    uint64_t key;
    int64_t offset;
    float rate;
} dpt_mask;

DPT_SHARED float dpt_mask_factor_at(float rate, float uniform) {
    return uniform < rate ? 0 : 1 / (1 - rate);
}

DPT_SHARED float dpt_mask_factor(const dpt_mask *mask, int64_t element, bool is_first,
                                 dpt_random_block *block) {
    const float uniform = dpt_uniform_at(mask->key, mask->offset + element, is_first, block);
    return dpt_mask_factor_at(mask->rate, uniform);
}

/* Forward and backward must agree to the bit on which results ReLU cuts. */
DPT_SHARED float dpt_norm_value(float x, float mean, float scale, float shift) {
#ifdef __CUDA_ARCH__
    return fmaf(x - mean, scale, shift); /* nvcc is free to fuse in one kernel and not in another */
#else
    return (x - mean) * scale + shift;
#endif
}

#endif
