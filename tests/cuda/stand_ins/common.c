#include "common.h"

#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static pthread_mutex_t lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;

int stand_in_lock(void) {
    return pthread_mutex_lock(&lock);
}

void stand_in_unlock(const int *unused) {
    (void)unused;
    pthread_mutex_unlock(&lock);
}

void stand_in_fail(const char *format, ...) {
    char reason[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(reason, sizeof reason, format, arguments);
    va_end(arguments);
    fprintf(stderr, "stand-in: %s\n", reason);
    abort();
}

int64_t stand_in_number(const char *name, int64_t fallback) {
    const char *text = getenv(name);
    if (!text || !*text) {
        return fallback;
    }
    char *end = NULL;
    const int64_t number = strtoll(text, &end, 10);
    STAND_IN_REQUIRE(!*end && number >= 0 && number <= INT_MAX, "%s=%s is not a number from 0",
                     name, text);
    return number;
}

int stand_in_choice(const char *name, const char *const *choices) {
    const char *text = getenv(name);
    if (!text || !*text) {
        return 0;
    }
    for (int index = 0; choices[index]; index++) {
        if (strcmp(text, choices[index]) == 0) {
            return index;
        }
    }
    stand_in_fail("%s=%s is none of the values in tests/cuda/stand_ins/README.md", name, text);
}

stand_in_wrong stand_in_planted_error(void) {
    static const char *const choices[] = {"nothing",   "convolution",        "matmul",
                                          "attention", "attention_gradient", NULL};
    return stand_in_choice("STAND_IN_WRONG", choices);
}

bool stand_in_skips_work(void) {
    static const char *const choices[] = {"run", "skip", NULL};
    static _Atomic int choice = -1;
    if (choice < 0) {
        choice = stand_in_choice("STAND_IN_WORK", choices);
    }
    return choice == 1;
}

void stand_in_trace(const char *format, ...) {
    const char *prefix = getenv("STAND_IN_TRACE");
    if (!prefix || !*prefix) {
        return;
    }
    char event[128];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(event, sizeof event, format, arguments);
    va_end(arguments);
    /* Opened each time, so that a test may remove the file between two steps. */
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s.%d", prefix, getpid());
    const int file = open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
    STAND_IN_REQUIRE(file >= 0 && dprintf(file, "%s\n", event) > 0, "cannot write %s", path);
    close(file);
}

void *stand_in_allocate(size_t bytes) {
    void *memory = calloc(bytes ? bytes : 1, 1);
    STAND_IN_REQUIRE(memory, "the host has no %zu bytes", bytes);
    return memory;
}

void *stand_in_duplicate(const void *data, size_t bytes) {
    return memcpy(stand_in_allocate(bytes), data, bytes);
}

void stand_in_pause(void) {
    nanosleep(&(struct timespec){.tv_nsec = 200000}, NULL);
}

double stand_in_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}
