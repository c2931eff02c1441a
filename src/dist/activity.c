#include "dist/activity.h"

#include <pthread.h>
#include <stdio.h>
#include <string.h>

#include "core/machine.h"

/* Finding a script's line walks its stack, which a short wait should not pay for. */
static const double LONG_WAIT_SECONDS = 0.05;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static dpt_activity shared;

/* The script's thread alone has these. */
static struct {
    dpt_locator locator;
    bool has_place;
    double seconds;
} own;

void dpt_activity_lock(void) {
    pthread_mutex_lock(&lock);
}

void dpt_activity_unlock(void) {
    pthread_mutex_unlock(&lock);
}

const dpt_activity *dpt_activity_get(void) {
    return &shared;
}

void dpt_activity_begin_call(const char *call, int64_t meeting) {
    const size_t length = strnlen(call, DPT_CALL_BYTES - 1);
    dpt_activity_lock();
    memcpy(shared.call, call, length);
    shared.call[length] = '\0';
    shared.meeting = meeting;
    dpt_activity_unlock();
}

void dpt_activity_set_ending(bool is_ending, bool has_failed) {
    dpt_activity_lock();
    shared.is_patient = is_ending;
    shared.has_failed = has_failed;
    dpt_activity_unlock();
}

const char *dpt_dist_set_excuse(const char *excuse) {
    dpt_activity_lock();
    const char *previous = shared.excuse;
    shared.excuse = excuse;
    shared.moves++;
    dpt_activity_unlock();
    return previous;
}

void dpt_dist_note_progress(void) {
    dpt_activity_lock();
    shared.moves++;
    dpt_activity_unlock();
}

dpt_locator dpt_dist_set_locator(dpt_locator locator) {
    const dpt_locator previous = own.locator;
    own.locator = locator;
    return previous;
}

void dpt_activity_find_place(char place[DPT_PLACE_BYTES]) {
    char line[DPT_PLACE_BYTES - sizeof " ()"] = "";
    if (own.locator.find) {
        own.locator.find(own.locator.state, line, sizeof line);
    }
    snprintf(place, DPT_PLACE_BYTES, line[0] ? " (%s)" : "%s", line);
}

void dpt_activity_note_wait(double began, double now) {
    if (own.has_place || now - began < LONG_WAIT_SECONDS) {
        return;
    }
    char place[DPT_PLACE_BYTES];
    dpt_activity_find_place(place);
    own.has_place = true;
    dpt_activity_lock();
    memcpy(shared.place, place, sizeof place);
    shared.is_waiting = true;
    shared.wait_began = began;
    dpt_activity_unlock();
}

void dpt_activity_end_wait(double began) {
    own.has_place = false;
    dpt_activity_spend(began);
    dpt_activity_lock();
    shared.is_waiting = false;
    shared.meeting = 0;
    shared.moves++;
    dpt_activity_unlock();
}

void dpt_activity_spend(double began) {
    own.seconds += dpt_machine_clock() - began;
}

double dpt_dist_seconds(void) {
    return own.seconds;
}
