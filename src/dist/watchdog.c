/* While waits keep ending, the thread only looks for questions a few times a second. When none has
 * ended for a while, one rank asks all the others what they are doing, and their threads answer
 * even if their scripts are stuck. So a rank that is busy with a checkpoint can be told from one in
 * an endless loop, and both from one that is cut off. */
#include "dist/watchdog.h"

#include <math.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "core/machine.h"
#include "dist/control.h"
#include "dist/deadlock.h"
#include "dist/launcher.h"
#include "dist/roll.h"

static const double TICK_SECONDS = 0.1, HASTY_TICK_SECONDS = 0.01;
static const double ANSWER_SECONDS = 2;     /* that an inquiry waits for all */
static const double STAGGER_SECONDS = 0.15; /* for each doubling of the rank, so that few ask */
static const double EXCUSED_SECONDS = 1800; /* after which even an excuse gets a mention */

typedef enum standing { SILENT, RUNNING, EXCUSED, WAITING, WAITING_PATIENTLY } standing;

typedef struct question {
    uint64_t serial;
    double quiet; /* seconds in which the asker knows of nothing that has moved */
} question;

typedef struct answer {
    uint64_t serial;
    standing standing;
    double quiet, waited;
    dpt_doing doing;
} answer;

static struct {
    pthread_t thread;
    bool is_running;
    atomic_bool is_stopping;
    pthread_mutex_t nap_lock;
    pthread_cond_t woken;
    _Atomic double warning, timeout;
    dpt_host *hosts;
    answer *answers;
    dpt_doing *roll;
} dog = {.nap_lock = PTHREAD_MUTEX_INITIALIZER,
         .woken = PTHREAD_COND_INITIALIZER,
         .warning = DPT_USUAL_STALL_WARNING,
         .timeout = DPT_USUAL_TIMEOUT};

/* The thread's own. */
typedef struct watch {
    const dpt_world *job;
    uint64_t moves;
    double moved;     /* when this rank last did */
    double job_moved; /* or any that it has heard of; an excuse counts */
    double next_inquiry;
    double asked; /* when the inquiry in progress began, or 0 */
    double warned,
        mentioned; /* the lengths of this stall, and of this excuse, that were reported */
    int answered;
    question question; /* MPI may read these two after the call that sends them */
    answer answer;
} watch;

dpt_patience dpt_dist_set_patience(dpt_patience patience) {
    const dpt_patience previous = {dog.warning, dog.timeout};
    dog.warning = patience.warning;
    dog.timeout = patience.timeout;
    return previous;
}

const char *dpt_dist_host_of(int rank) {
    return dog.hosts && rank >= 0 && rank < dpt_world_whole()->size ? dog.hosts[rank].name : NULL;
}

static double or_never(double seconds) {
    return seconds > 0 ? seconds : INFINITY;
}

static double period(void) {
    return fmin(or_never(dog.warning), or_never(dog.timeout));
}

static answer own_answer(const watch *state, uint64_t serial, double now) {
    const dpt_activity *activity = dpt_activity_get();
    answer own = {.serial = serial, .standing = RUNNING, .quiet = now - state->moved};
    char *text = own.doing.text;
    if (activity->is_waiting) {
        own.standing = activity->is_patient ? WAITING_PATIENTLY : WAITING;
        own.waited = now - activity->wait_began;
        snprintf(text, DPT_DOING_BYTES, "waiting at %s%s", activity->call, activity->place);
    } else if (activity->excuse) {
        own.standing = EXCUSED;
        snprintf(text, DPT_DOING_BYTES, "busy with %s", activity->excuse);
    } else {
        snprintf(text, DPT_DOING_BYTES, "NOT THERE: still running, %s %s",
                 activity->call[0] ? "after" : "before any",
                 activity->call[0] ? activity->call : "collective");
    }
    return own;
}

static void answer_questions(watch *state, double now) {
    question heard;
    for (int asker = 0;
         (asker = dpt_control_collect(DPT_QUESTION_TAG, &heard, sizeof heard)) >= 0;) {
        state->answer = own_answer(state, heard.serial, now);
        dpt_control_post(asker, DPT_ANSWER_TAG, &state->answer, sizeof state->answer);
        state->job_moved = fmax(state->job_moved, now - heard.quiet);
        if (state->asked == 0 || asker < state->job->rank) {
            state->asked = 0;
            state->next_inquiry = now + period() + 2 * ANSWER_SECONDS;
        }
    }
}

static void begin_inquiry(watch *state, double now) {
    state->asked = now;
    state->answered = 1;
    state->question = (question){state->question.serial + 1, now - state->job_moved};
    for (int rank = 0; rank < state->job->size; rank++) {
        dog.answers[rank] = (answer){.doing = {"NOT ANSWERING: frozen, or cut off from this rank"}};
        if (rank != state->job->rank) {
            dpt_control_post(rank, DPT_QUESTION_TAG, &state->question, sizeof state->question);
        }
    }
}

static void take_answers(watch *state) {
    answer heard;
    for (int rank = 0; (rank = dpt_control_collect(DPT_ANSWER_TAG, &heard, sizeof heard)) >= 0;) {
        if (heard.serial == state->question.serial) {
            dog.answers[rank] = heard;
            state->answered++;
        }
    }
}

/* Adds the roll to the heading in this thread's message, and prints both. */
static void report(const watch *state) {
    for (int rank = 0; rank < state->job->size; rank++) {
        dog.roll[rank] = dog.answers[rank].doing;
    }
    dpt_roll_call(dog.roll, dog.hosts, state->job->size);
    fprintf(stderr, "[rank %d] %s\n", state->job->rank, dpt_error_message());
}

/* How long the job has been stalled, by the answers. Patient ranks alone are no stall. */
static double weigh_answers(watch *state, double now) {
    double waited = 0;
    double quiet = now - state->job_moved;
    bool has_excuse = false;
    for (int rank = 0; rank < state->job->size; rank++) {
        const answer *heard = &dog.answers[rank];
        if (heard->standing == SILENT) {
            return now - state->job_moved;
        }
        has_excuse |= heard->standing == EXCUSED;
        quiet = fmin(quiet, heard->quiet);
        waited = heard->standing == WAITING ? fmax(waited, heard->waited) : waited;
    }
    if (has_excuse && waited >= state->mentioned + EXCUSED_SECONDS && dog.warning > 0) {
        state->mentioned = waited;
        dpt_error_set("Note: ranks have waited %.0f minutes for work that may be long:",
                      waited / 60);
        report(state);
    }
    const double stalled = has_excuse ? 0 : fmin(quiet, waited);
    state->job_moved = now - stalled;
    return stalled;
}

static void end_inquiry(watch *state, double now) {
    state->asked = 0;
    dog.answers[state->job->rank] = own_answer(state, 0, now);
    const double stalled = weigh_answers(state, now);
    if (stalled >= or_never(dog.timeout)) {
        dpt_error_set("The job is ending, since it has stalled for %.0f s (--timeout is %g):",
                      stalled, (double)dog.timeout);
        report(state);
        if (state->answered < state->job->size) {
            dpt_launcher_limit_lingering();
        }
        MPI_Abort(state->job->control, EXIT_FAILURE);
        _exit(EXIT_FAILURE);
    }
    if (stalled >= or_never(dog.warning) && stalled >= 2 * state->warned) {
        state->warned = stalled;
        dpt_error_set("Warning: the job has stalled for %.0f s:", stalled);
        report(state);
    }
    const double left = or_never(dog.timeout) - stalled;
    state->next_inquiry = stalled < period() ? now : now + fmin(period(), left);
}

static void tick(watch *state) {
    const double now = dpt_machine_clock();
    if (dpt_activity_get()->moves != state->moves) {
        state->moves = dpt_activity_get()->moves;
        state->moved = state->job_moved = now;
        state->asked = state->next_inquiry = state->warned = state->mentioned = 0;
    }
    dpt_deadlock_answer();
    answer_questions(state, now);
    take_answers(state);
    const double delay = period() + STAGGER_SECONDS * log2(1 + state->job->rank);
    if (state->asked == 0) {
        if (now - state->job_moved >= delay && now >= state->next_inquiry) {
            begin_inquiry(state, now);
        }
    } else if (state->answered == state->job->size || now - state->asked >= ANSWER_SECONDS) {
        end_inquiry(state, now);
    }
}

static void nap(double seconds) {
    struct timespec until;
    clock_gettime(CLOCK_MONOTONIC, &until);
    const long nanoseconds = until.tv_nsec + (long)(seconds * 1e9);
    until = (struct timespec){until.tv_sec + nanoseconds / 1000000000, nanoseconds % 1000000000};
    pthread_mutex_lock(&dog.nap_lock);
    if (!dog.is_stopping) {
        pthread_cond_clockwait(&dog.woken, &dog.nap_lock, CLOCK_MONOTONIC, &until);
    }
    pthread_mutex_unlock(&dog.nap_lock);
}

static void *keep_watch(void *unused) {
    (void)unused;
    static watch state;
    const double began = dpt_machine_clock();
    state = (watch){.job = dpt_world_whole(), .moved = began, .job_moved = began};
    for (double last = began; !dog.is_stopping;) {
        dpt_activity_lock();
        /* A job that its scheduler has suspended has not stalled meanwhile. */
        if (dpt_machine_clock() - last > ANSWER_SECONDS) {
            state.moves--;
        }
        const uint64_t serial = state.answer.serial;
        tick(&state);
        const bool is_talking = state.asked != 0 || state.answer.serial != serial;
        dpt_activity_unlock();
        last = dpt_machine_clock();
        nap(is_talking ? HASTY_TICK_SECONDS : TICK_SECONDS);
    }
    return NULL;
}

dpt_status dpt_watchdog_start(void) {
    const dpt_world *job = dpt_world_whole();
    dog.hosts = calloc(job->size, sizeof *dog.hosts);
    dog.answers = calloc(job->size, sizeof *dog.answers);
    dog.roll = calloc(job->size, sizeof *dog.roll);
    if (!dog.hosts || !dog.answers || !dog.roll) {
        return DPT_FAIL_NO_MEMORY();
    }
    dpt_host mine = {0};
    gethostname(mine.name, sizeof mine.name - 1);
    DPT_TRY(DPT_MPI(MPI_Allgather(&mine, sizeof mine, MPI_BYTE, dog.hosts, sizeof mine, MPI_BYTE,
                                  job->control)));
    sigset_t all;
    sigset_t previous;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    dog.is_stopping = false;
    dog.is_running = pthread_create(&dog.thread, NULL, keep_watch, NULL) == 0;
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    DPT_REQUIRE(dog.is_running, "cannot start the thread that watches for stalls");
    return DPT_OK;
}

void dpt_watchdog_stop(void) {
    if (dog.is_running) {
        pthread_mutex_lock(&dog.nap_lock);
        dog.is_stopping = true;
        pthread_cond_signal(&dog.woken);
        pthread_mutex_unlock(&dog.nap_lock);
        pthread_join(dog.thread, NULL);
        dog.is_running = false;
    }
    free(dog.hosts);
    free(dog.answers);
    free(dog.roll);
    dog.hosts = NULL;
    dog.answers = NULL;
    dog.roll = NULL;
}
