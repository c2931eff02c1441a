/* Matrix products at every vector width, against a plain loop, across the edges of every block. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <math.h>
#include <stdlib.h>

#include "backend/cpu/gemm.h"
#include "backend/devices.h"
#include "core/random.h"

enum { GAP = 3, TRIALS = 160 };
static const float UNTOUCHED = 12345;

static int64_t draw_below(dpt_random_stream *draws, int64_t limit) {
    return (int64_t)(dpt_random_next(draws) % (uint64_t)limit);
}

/* It ends with its last row, so that a sanitizer sees any read beyond. */
static float *draw_matrix(dpt_random_stream *draws, int64_t rows, int64_t columns, float in_gaps) {
    const int64_t stride = columns + GAP;
    float *matrix = malloc((rows * stride - GAP) * sizeof *matrix);
    assert_non_null(matrix);
    for (int64_t i = 0; i < rows * stride - GAP; i++) {
        matrix[i] = i % stride < columns ? (float)draw_below(draws, 17) - 8 : in_gaps;
    }
    return matrix;
}

static dpt_operand draw_operand(dpt_random_stream *draws, int64_t rows, int64_t columns) {
    const bool transposed = draw_below(draws, 2);
    const int64_t stored = transposed ? rows : columns;
    return (dpt_operand){draw_matrix(draws, transposed ? columns : rows, stored, NAN), stored + GAP,
                         transposed};
}

static double element(dpt_operand operand, int64_t row, int64_t column) {
    return operand
        .data[operand.transposed ? column * operand.stride + row : row * operand.stride + column];
}

/* Small whole numbers make every order of summation exact. */
static void check_product(dpt_random_stream *draws, const int64_t sides[3]) {
    dpt_gemm gemm = {sides[0], sides[1], sides[2], .c_stride = sides[1] + GAP};
    gemm.a = draw_operand(draws, gemm.rows, gemm.depth);
    gemm.b = draw_operand(draws, gemm.depth, gemm.columns);
    dpt_random_stream again = *draws;
    gemm.c = draw_matrix(draws, gemm.rows, gemm.columns, UNTOUCHED);
    float *before = draw_matrix(&again, gemm.rows, gemm.columns, UNTOUCHED);
    const int64_t start = draw_below(draws, 3);
    gemm.accumulate = start == 1;
    gemm.bias = start == 2 ? draw_matrix(draws, 1, gemm.columns, NAN) : NULL;
    dpt_gemm_spread(&gemm);
    for (int64_t i = 0; i < gemm.rows * gemm.c_stride - GAP; i++) {
        const int64_t column = i % gemm.c_stride;
        double expected = column >= gemm.columns || gemm.accumulate ? before[i] : 0;
        for (int64_t step = 0; column < gemm.columns && step < gemm.depth; step++) {
            expected += element(gemm.a, i / gemm.c_stride, step) * element(gemm.b, step, column);
        }
        expected += gemm.bias && column < gemm.columns ? gemm.bias[column] : 0;
        assert_true(gemm.c[i] == expected);
    }
    const float *owned[] = {gemm.a.data, gemm.b.data, gemm.c, gemm.bias, before};
    for (int index = 0; index < DPT_COUNT_OF(owned); index++) {
        free((float *)owned[index]);
    }
}

static void products_of_any_shape_and_layout_are_exact(void **state) {
    (void)state;
    const int64_t blocks[3] = {DPT_GEMM_ROWS, DPT_GEMM_COLUMNS, DPT_GEMM_DEPTH};
    const dpt_cpu_report cpu = dpt_cpu_describe();
    for (int variant = 0; variant < cpu.usable_count; variant++) {
        assert_int_equal(dpt_cpu_choose(cpu.usable[variant]), DPT_OK);
        dpt_random_stream draws = {.key = 1};
        for (int trial = 0; trial < TRIALS; trial++) {
            int64_t sides[3] = {1 + draw_below(&draws, 20), 1 + draw_below(&draws, 70),
                                1 + draw_below(&draws, 36)};
            const int longest = trial % 4;
            if (longest < 3) {
                sides[longest] =
                    blocks[longest] * (1 + draw_below(&draws, 2)) - 2 + draw_below(&draws, 5);
            }
            check_product(&draws, sides);
        }
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(products_of_any_shape_and_layout_are_exact)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
