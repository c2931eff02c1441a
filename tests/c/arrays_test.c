/* Reading by rows, on the files of tests/fixtures/arrays.py, whose element i is i % 101. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "io/arrays.h"

enum { PERIOD = 101, MOST_ELEMENTS = 7 * 5 * 3, THREADS = 4, PATH_BYTES = 128 };

static const char *const ramp_files[] = {"version1.npy", "fortran.npy", "stored.npz",
                                         "deflated.npz", "zip64.npz",   "plain.safetensors",
                                         "layouts.h5",   "links.h5",    "user_block.h5"};

static dpt_array_file *open_fixture(const char *name) {
    char path[PATH_BYTES];
    snprintf(path, sizeof path, "tests/fixtures/arrays/%s", name);
    dpt_array_file *file = NULL;
    assert_int_equal(dpt_array_file_open(&file, path), DPT_OK);
    return file;
}

static bool rows_are_right(const dpt_array *array, int64_t first, int64_t count) {
    const int64_t width = dpt_array_row_elements(array);
    int32_t values[MOST_ELEMENTS + 1];
    memset(values, -1, sizeof values);
    bool is_right = dpt_array_read(array, first, count, DPT_I32, values) == DPT_OK;
    for (int64_t index = 0; index < count * width; index++) {
        is_right = is_right && values[index] == (first * width + index) % PERIOD;
    }
    return is_right && values[count * width] == -1;
}

/* Gives an array that was misread, or NULL. */
static void *read_every_range(void *files) {
    for (int which = 0; which < DPT_COUNT_OF(ramp_files); which++) {
        const dpt_array_file *file = ((dpt_array_file **)files)[which];
        for (int64_t index = 0; index < dpt_array_file_count(file); index++) {
            const dpt_array *array = dpt_array_file_at(file, index);
            for (int64_t end = 0; end <= dpt_array_rows(array); end++) {
                for (int64_t first = 0; first <= end; first++) {
                    if (!rows_are_right(array, first, end - first)) {
                        return (void *)array;
                    }
                }
            }
        }
    }
    return NULL;
}

static void threads_read_every_range_of_rows_at_once(void **state) {
    (void)state;
    dpt_array_file *files[DPT_COUNT_OF(ramp_files)];
    for (int which = 0; which < DPT_COUNT_OF(files); which++) {
        files[which] = open_fixture(ramp_files[which]);
        assert_true(dpt_array_file_count(files[which]) > 0);
    }
    pthread_t threads[THREADS];
    void *misread[THREADS];
    for (int index = 0; index < THREADS; index++) {
        assert_int_equal(pthread_create(&threads[index], NULL, read_every_range, files), 0);
    }
    for (int index = 0; index < THREADS; index++) {
        pthread_join(threads[index], &misread[index]);
    }
    for (int index = 0; index < THREADS; index++) {
        if (misread[index]) {
            fail_msg("\"%s\" was misread", ((dpt_array *)misread[index])->name);
        }
    }
    for (int which = 0; which < DPT_COUNT_OF(files); which++) {
        dpt_array_file_close(files[which]);
    }
}

static void blocks_are_as_tall_as_chunks_that_must_be_read_whole(void **state) {
    (void)state;
    dpt_array_file *file = open_fixture("layouts.h5");
    assert_int_equal(dpt_array_file_find(file, "contiguous")->block_rows, 1);
    assert_int_equal(dpt_array_file_find(file, "rows")->block_rows, 1);
    assert_int_equal(dpt_array_file_find(file, "tiles")->block_rows, 3);
    assert_int_equal(dpt_array_file_find(file, "gzip")->block_rows, 3);
    assert_int_equal(dpt_array_file_find(file, "scaled")->block_rows, 4);
    assert_int_equal(dpt_array_read(dpt_array_file_find(file, "rows"), 6, 2, DPT_U8, NULL),
                     DPT_INVALID);
    dpt_array_file_close(file);
}

static void an_array_is_found_by_its_path_and_a_group_is_not(void **state) {
    (void)state;
    dpt_array_file *file = open_fixture("links.h5");
    assert_string_equal(dpt_array_file_find(file, "/train/more/y")->name, "train/more/y");
    assert_null(dpt_array_file_find(file, "train"));
    dpt_array_file_close(file);
}

static void copy_file(const char *from, const char *to) {
    static char bytes[1 << 16];
    FILE *in = fopen(from, "rb");
    FILE *out = fopen(to, "wb");
    assert_true(in && out);
    const size_t count = fread(bytes, 1, sizeof bytes, in);
    assert_true(feof(in) && fwrite(bytes, 1, count, out) == count);
    assert_true(fclose(in) == 0 && fclose(out) == 0);
}

static void more_files_are_open_than_there_are_descriptors(void **state) {
    (void)state;
    enum { FILES = 300, DESCRIPTORS = 128 };
    char folder[] = P_tmpdir "/dptlua-arrays-XXXXXX";
    assert_non_null(mkdtemp(folder));
    struct rlimit usual;
    assert_int_equal(getrlimit(RLIMIT_NOFILE, &usual), 0);
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &(struct rlimit){DESCRIPTORS, usual.rlim_max}), 0);
    dpt_array_file *files[FILES];
    for (int index = 0; index < FILES; index++) {
        char path[PATH_BYTES];
        snprintf(path, sizeof path, "%s/%d", folder, index);
        copy_file("tests/fixtures/arrays/layouts.h5", path);
        assert_int_equal(dpt_array_file_open(&files[index], path), DPT_OK);
    }
    for (int index = 0; index < FILES; index++) {
        assert_true(rows_are_right(dpt_array_file_find(files[index], "contiguous"), 2, 3));
        assert_true(rows_are_right(dpt_array_file_find(files[index], "gzip"), 2, 3));
    }
    copy_file("tests/fixtures/arrays/user_block.h5", dpt_array_file_path(files[0]));
    assert_false(rows_are_right(dpt_array_file_find(files[0], "gzip"), 2, 3));
    assert_non_null(strstr(dpt_error_message(), "has changed since it was opened"));
    for (int index = 0; index < FILES; index++) {
        unlink(dpt_array_file_path(files[index]));
        dpt_array_file_close(files[index]);
    }
    rmdir(folder);
    setrlimit(RLIMIT_NOFILE, &usual);
}

static void assert_refused(double value, dpt_dtype dtype, const char *message) {
    int32_t converted = 0;
    const dpt_element element = {.type = DPT_STORED_F64};
    assert_int_equal(dpt_elements_convert(element, &value, 1, dtype, &converted), DPT_BAD_FILE);
    assert_string_equal(dpt_error_message(), message);
}

static void integer_types_take_only_whole_numbers_in_range(void **state) {
    (void)state;
    assert_refused(2.5, DPT_I32, "2.5 is not a whole number, as needed for i32");
    assert_refused(2147483648.0, DPT_I32, "2147483648 does not fit in i32");
    assert_refused(256, DPT_U8, "256 does not fit in u8");
    assert_refused(-1, DPT_U8, "-1 does not fit in u8");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(threads_read_every_range_of_rows_at_once),
        cmocka_unit_test(blocks_are_as_tall_as_chunks_that_must_be_read_whole),
        cmocka_unit_test(an_array_is_found_by_its_path_and_a_group_is_not),
        cmocka_unit_test(more_files_are_open_than_there_are_descriptors),
        cmocka_unit_test(integer_types_take_only_whole_numbers_in_range),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
