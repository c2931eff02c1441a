/* Sums between cards over NCCL, and the host's waits, which must outlive a sum that never ends.
 *
 * NCCL's kernels spin until their peers arrive, and only aborting the communicator stops them. So
 * the communicator is non-blocking, and once it exists every wait polls under a deadline. After an
 * abort the sums hold garbage, and so every later wait and sum fails.
 *
 * The host can also be held inside the driver, as by a launch into a full queue. For that a
 * watchdog thread aborts the communicator some time after the deadline. */
#include <nccl.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "backend/cuda/parts.h"

_Static_assert(sizeof(ncclUniqueId) == sizeof(dpt_link_id), "a link's id is NCCL's");

#define DEFAULT_TIMEOUT_SECONDS 600.0
#define WATCHDOG_GRACE_SECONDS 30.0 /* so that a wait that polls reports first */
#define SPIN_SECONDS 2e-3
enum { NAP_NANOSECONDS = 50 * 1000 };

static const char *const waiting_for_card = "waiting for the card";

/* The lock covers the communicator and what follows it. */
static struct {
    bool is_joined;
    bool has_watchdog;
    double timeout;
    pthread_t watchdog;
    pthread_mutex_t lock;
    pthread_cond_t leaving;
    ncclComm_t communicator; /* NULL once aborted */
    bool is_leaving;
    bool has_unseen_sum; /* that the watchdog has not seen the end of */
    double last_sum;
    char failure[DPT_MESSAGE_BYTES];
} nccl = {.lock = PTHREAD_MUTEX_INITIALIZER, .leaving = PTHREAD_COND_INITIALIZER};

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

/* This and the next two need the lock. */
static void abort_communicator(void) {
    if (nccl.communicator) {
        ncclCommAbort(nccl.communicator);
    }
    nccl.communicator = NULL;
}

static void abort_if_failed(ncclResult_t result, const char *doing) {
    if (result == ncclSuccess || result == ncclInProgress) {
        return;
    }
    const char *detail = ncclGetLastError(nccl.communicator);
    const bool has_detail = detail && detail[0];
    snprintf(nccl.failure, sizeof nccl.failure,
             "NCCL failed while %s: %s%s%s; NCCL_DEBUG=WARN says more, and DPTLUA_NCCL=never uses "
             "MPI instead",
             doing, ncclGetErrorString(result), has_detail ? ": " : "", has_detail ? detail : "");
    abort_communicator();
}

static void abort_as_late(const char *doing) {
    if (!nccl.failure[0]) {
        snprintf(nccl.failure, sizeof nccl.failure,
                 "NCCL timed out after %g s while %s: another rank has stopped or cannot be "
                 "reached; DPTLUA_NCCL_TIMEOUT sets the limit, in seconds",
                 nccl.timeout, doing);
    }
    abort_communicator();
}

/* Releases the lock, and returns the link's failure if it has one. */
static dpt_status unlock_and_report(void) {
    const dpt_status status =
        nccl.failure[0] ? DPT_FAIL(DPT_BAD_RANKS, "%s", nccl.failure) : DPT_OK;
    pthread_mutex_unlock(&nccl.lock);
    return status;
}

/* `is_idle` says that NCCL has finished the host's side of the last call. */
static dpt_status check_link(const char *doing, bool *is_idle) {
    ncclResult_t state = ncclSuccess;
    pthread_mutex_lock(&nccl.lock);
    if (nccl.communicator) {
        const ncclResult_t asked = ncclCommGetAsyncError(nccl.communicator, &state);
        abort_if_failed(asked == ncclSuccess ? state : asked, doing);
    }
    *is_idle = state == ncclSuccess;
    return unlock_and_report();
}

/* Lets a little time pass in a wait that began at `start`, or ends it at the deadline. */
static dpt_status pause_wait(double start, const char *doing) {
    const double waited = now() - start;
    if (waited > nccl.timeout) {
        pthread_mutex_lock(&nccl.lock);
        abort_as_late(doing);
        return unlock_and_report();
    }
    if (waited < SPIN_SECONDS) {
        sched_yield();
    } else {
        nanosleep(&(struct timespec){.tv_nsec = NAP_NANOSECONDS}, NULL);
    }
    return DPT_OK;
}

static dpt_status finish_call(const char *doing) {
    for (const double start = now();;) {
        bool is_idle = false;
        DPT_TRY(check_link(doing, &is_idle));
        if (is_idle) {
            return DPT_OK;
        }
        DPT_TRY(pause_wait(start, doing));
    }
}

/* The link is checked after the query, since a sum that has failed may also have ended. */
static dpt_status read_query(cudaError_t answer, bool *is_passed) {
    *is_passed = answer == cudaSuccess;
    if (answer == cudaErrorNotReady) {
        cudaGetLastError();
    } else {
        DPT_TRY(dpt_cuda_check(answer, "work that was queued earlier"));
    }
    bool is_idle = false;
    return nccl.is_joined ? check_link(waiting_for_card, &is_idle) : DPT_OK;
}

/* Waits for the event, or for the stream if there is none. */
static dpt_status poll_card(cudaStream_t stream, cudaEvent_t event) {
    for (const double start = now();;) {
        bool is_passed = false;
        DPT_TRY(read_query(event ? cudaEventQuery(event) : cudaStreamQuery(stream), &is_passed));
        if (is_passed) {
            return DPT_OK;
        }
        DPT_TRY(pause_wait(start, waiting_for_card));
    }
}

dpt_status dpt_cuda_wait_for_stream(dpt_stream stream) {
    bool is_passed = false;
    return nccl.is_joined ? poll_card(dpt_cuda_stream(stream), NULL)
                          : read_query(cudaStreamSynchronize(dpt_cuda_stream(stream)), &is_passed);
}

dpt_status dpt_cuda_wait_for_event(cudaEvent_t event) {
    bool is_passed = false;
    return nccl.is_joined ? poll_card(NULL, event)
                          : read_query(cudaEventSynchronize(event), &is_passed);
}

dpt_status dpt_cuda_query_event(cudaEvent_t event, bool *is_passed) {
    return read_query(cudaEventQuery(event), is_passed);
}

/* A host that is held queues no more sums, so only the last one's age needs watching. */
static void *watch(void *unused) {
    pthread_mutex_lock(&nccl.lock);
    while (!nccl.is_leaving) {
        if (nccl.has_unseen_sum && now() - nccl.last_sum > nccl.timeout + WATCHDOG_GRACE_SECONDS) {
            nccl.has_unseen_sum = false;
            cudaSetDevice(dpt_cuda_card_index());
            if (cudaStreamQuery(dpt_cuda_stream(DPT_STREAM_REDUCE)) == cudaErrorNotReady) {
                abort_as_late("summing");
            }
        }
        struct timespec next;
        clock_gettime(CLOCK_REALTIME, &next);
        next.tv_sec++;
        pthread_cond_timedwait(&nccl.leaving, &nccl.lock, &next);
    }
    pthread_mutex_unlock(&nccl.lock);
    return unused;
}

static dpt_status start_watchdog(void) {
    sigset_t all;
    sigset_t previous;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous); /* signals are for the program's own threads */
    const int failure = pthread_create(&nccl.watchdog, NULL, watch, NULL);
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    nccl.has_watchdog = failure == 0;
    return failure == 0 ? DPT_OK
                        : DPT_FAIL(DPT_NO_MEMORY, "cannot start a thread to watch NCCL: %s",
                                   strerror(failure));
}

static void stop_watchdog(void) {
    if (nccl.has_watchdog) {
        pthread_mutex_lock(&nccl.lock);
        nccl.is_leaving = true;
        pthread_cond_signal(&nccl.leaving);
        pthread_mutex_unlock(&nccl.lock);
        pthread_join(nccl.watchdog, NULL);
    }
    nccl.has_watchdog = false;
    nccl.is_leaving = false;
    nccl.has_unseen_sum = false;
}

static dpt_status read_timeout(void) {
    const char *text = getenv("DPTLUA_NCCL_TIMEOUT");
    nccl.timeout = DEFAULT_TIMEOUT_SECONDS;
    if (text && text[0]) {
        char *end = NULL;
        nccl.timeout = strtod(text, &end);
        DPT_REQUIRE(!*end && nccl.timeout > 0,
                    "DPTLUA_NCCL_TIMEOUT must be a number of seconds above 0, not \"%s\"", text);
    }
    return DPT_OK;
}

static dpt_status create_id(dpt_device *device, dpt_link_id *id) {
    (void)device;
    ncclUniqueId created;
    const ncclResult_t result = ncclGetUniqueId(&created);
    if (result != ncclSuccess) {
        return DPT_FAIL(DPT_BAD_RANKS,
                        "NCCL failed to start: %s; NCCL_DEBUG=WARN says more, and "
                        "DPTLUA_NCCL=never uses MPI instead",
                        ncclGetErrorString(result));
    }
    memcpy(id, &created, sizeof created);
    return DPT_OK;
}

static dpt_status join(dpt_device *device, const dpt_link_id *id, int rank, int ranks) {
    static const char *const doing = "connecting the ranks";
    DPT_REQUIRE(!nccl.is_joined, "%s has already joined the other ranks", device->name);
    DPT_TRY(read_timeout());
    ncclUniqueId shared;
    memcpy(&shared, id, sizeof shared);
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = 0;
    nccl.is_joined = true;
    pthread_mutex_lock(&nccl.lock);
    abort_if_failed(ncclCommInitRankConfig(&nccl.communicator, ranks, shared, rank, &config),
                    doing);
    pthread_mutex_unlock(&nccl.lock);
    DPT_TRY(finish_call(doing));
    return start_watchdog();
}

static dpt_status sum(dpt_device *device, void *data, dpt_dtype dtype, int64_t count) {
    static const char *const doing = "summing";
    DPT_REQUIRE(nccl.is_joined, "%s has not joined the other ranks", device->name);
    pthread_mutex_lock(&nccl.lock);
    if (nccl.communicator && count > 0) {
        abort_if_failed(ncclAllReduce(data, data, count,
                                      dtype == DPT_BF16 ? ncclBfloat16 : ncclFloat32, ncclSum,
                                      nccl.communicator, dpt_cuda_stream(DPT_STREAM_REDUCE)),
                        doing);
        nccl.has_unseen_sum = true;
        nccl.last_sum = now();
    }
    pthread_mutex_unlock(&nccl.lock);
    /* Until then its kernel may not be in the stream, and an event would mark too early a place. */
    return finish_call(doing);
}

bool dpt_cuda_is_linked(void) {
    return nccl.is_joined;
}

void dpt_cuda_leave_link(void) {
    static const char *const doing = "leaving the other ranks";
    stop_watchdog();
    if (nccl.communicator) {
        pthread_mutex_lock(&nccl.lock);
        abort_if_failed(ncclCommFinalize(nccl.communicator), doing);
        pthread_mutex_unlock(&nccl.lock);
        if (finish_call(doing) == DPT_OK) {
            ncclCommDestroy(nccl.communicator);
        }
    }
    nccl.communicator = NULL;
    nccl.failure[0] = '\0';
    nccl.is_joined = false;
}

const dpt_link_table dpt_cuda_link_table = {.create_id = create_id, .join = join, .sum = sum};
