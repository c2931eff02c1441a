/* What all stand-ins share: settings, the trace, broken rules and the lock. */
#ifndef STAND_INS_COMMON_H
#define STAND_INS_COMMON_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "queue.h"

/* Prints the reason and aborts. */
_Noreturn void stand_in_fail(const char *format, ...) __attribute__((format(printf, 1, 2)));

#define STAND_IN_REQUIRE(condition, ...) ((condition) ? (void)0 : stand_in_fail(__VA_ARGS__))

/* An environment variable that holds a number from 0. */
int64_t stand_in_number(const char *name, int64_t fallback);

/* The index of an environment variable's value in `choices`, which ends with NULL; 0 if unset. */
int stand_in_choice(const char *name, const char *const *choices);

typedef enum stand_in_wrong {
    STAND_IN_WRONG_NOTHING,
    STAND_IN_WRONG_CONVOLUTION,
    STAND_IN_WRONG_MATMUL,
    STAND_IN_WRONG_ATTENTION,
    STAND_IN_WRONG_ATTENTION_GRADIENT,
} stand_in_wrong;

stand_in_wrong stand_in_planted_error(void);

void stand_in_trace(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Zeroed host memory. It never returns NULL. */
void *stand_in_allocate(size_t bytes);
void *stand_in_duplicate(const void *data, size_t bytes);

/* Sleeps between two looks at what other ranks have done. */
void stand_in_pause(void);
double stand_in_seconds(void);

/* How long a call that blocks on other ranks may take before it counts as a deadlock. */
enum { STAND_IN_PATIENCE_SECONDS = 120 };

/* One recursive lock guards all state. Entry points hold it to the end of their block with
 * STAND_IN_LOCKED, and the functions in these headers expect it to be held. */
int stand_in_lock(void);
void stand_in_unlock(const int *unused);
#define STAND_IN_LOCKED                                                                            \
    __attribute__((cleanup(stand_in_unlock), unused)) const int lock_guard = stand_in_lock()

#endif
