#include "core/signals.h"

#include <signal.h>
#include <stdatomic.h>

static const int SIGNALS[] = {SIGUSR1, SIGTERM, SIGINT};
enum { CTRL_C = 2 }; /* its place there */

static atomic_int caught;
static int catchers;
static struct sigaction replaced[DPT_COUNT_OF(SIGNALS)];

static void note(int number) {
    int none = 0;
    atomic_compare_exchange_strong(&caught, &none, number);
    if (number == SIGINT) {
        sigaction(SIGINT, &replaced[CTRL_C], NULL);
    }
}

void dpt_signals_catch(void) {
    for (int index = 0; catchers == 0 && index < DPT_COUNT_OF(SIGNALS); index++) {
        const struct sigaction action = {.sa_handler = note, .sa_flags = SA_RESTART};
        sigaction(SIGNALS[index], NULL, &replaced[index]);
        if (replaced[index].sa_handler != SIG_IGN) {
            sigaction(SIGNALS[index], &action, NULL);
        }
    }
    catchers++;
}

void dpt_signals_release(void) {
    catchers--;
    for (int index = 0; catchers == 0 && index < DPT_COUNT_OF(SIGNALS); index++) {
        sigaction(SIGNALS[index], &replaced[index], NULL);
    }
}

int dpt_signals_caught(void) {
    return caught;
}

void dpt_signals_forget(void) {
    caught = 0;
}
