/* NCCL's communicators and all-reduce. */
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "cards.h"
#include "device_memory.h"
#include "exchange.h"
#include "schedule.h"

enum { COMMUNICATOR_MAGIC = 0x4e43434c, DEFERRAL_PERIOD = 4 };

typedef enum fault { NO_FAULT, LATE_ERROR, HANG, START_ERROR, START_HANG } fault;

typedef struct collective {
    struct collective *next;
    ncclComm_t communicator; /* NULL once that is aborted */
    cudaStream_t stream;
    stand_in_mark end;
    int64_t number;
    stand_in_sum sum;
} collective;

typedef enum phase { JOINING, READY, QUEUING, FINALIZING, FINALIZED } phase;

struct ncclComm {
    int magic;
    bool is_blocking;
    phase phase;
    bool was_polled; /* a phase that ends by itself takes at least two polls */
    ncclResult_t error;
    fault fault;
    int64_t healthy_sums;
    int64_t issued;
    stand_in_exchange *exchange;
    collective *deferred;
    collective *first; /* on a stream and not finished, oldest first */
    collective *last;
    stand_in_mark end; /* of the newest */
    pthread_t card_thread;
    atomic_bool is_closing;
};

static const char *last_error = "";

ncclResult_t ncclGetVersion(int *version) {
    *version = NCCL_VERSION_CODE;
    return ncclSuccess;
}

const char *ncclGetErrorString(ncclResult_t result) {
    switch (result) {
    case ncclSuccess:
        return "no error";
    case ncclSystemError:
        return "unhandled system error (run with NCCL_DEBUG=INFO for details)";
    case ncclInvalidUsage:
        return "invalid usage (run with NCCL_DEBUG=WARN for details)";
    case ncclRemoteError:
        return "remote process exited or there was a network error";
    case ncclInProgress:
        return "NCCL operation in progress";
    default:
        return "unknown result code";
    }
}

const char *ncclGetLastError(ncclComm_t comm) {
    (void)comm;
    STAND_IN_LOCKED;
    return last_error;
}

ncclResult_t ncclGetUniqueId(ncclUniqueId *uniqueId) {
    *uniqueId = stand_in_exchange_create();
    return ncclSuccess;
}

static void check_communicator(ncclComm_t comm, const char *call) {
    STAND_IN_REQUIRE(comm && comm->magic == COMMUNICATOR_MAGIC,
                     "%s: the communicator does not exist", call);
}

static void record_error(ncclComm_t comm, ncclResult_t error, const char *reason) {
    comm->error = error;
    last_error = reason;
}

static stand_in_outcome attempt_collective(void *closure) {
    collective *job = closure;
    ncclComm_t comm = job->communicator;
    if (comm) {
        if (comm->fault != NO_FAULT && job->number >= comm->healthy_sums) {
            if (comm->fault == LATE_ERROR) {
                record_error(comm, ncclRemoteError, "a planted error in a collective");
            }
            return STAND_IN_NEVER;
        }
        if (!stand_in_exchange_sum(comm->exchange, &job->sum)) {
            return STAND_IN_LATER;
        }
        comm->first = job->next;
    }
    free(job);
    return STAND_IN_DONE;
}

/* A communicator runs its collectives in the order of their calls, whatever their streams. */
static void push_collective(ncclComm_t comm, collective *job) {
    stand_in_stream_check(job->stream, "ncclAllReduce");
    stand_in_stream_await(job->stream, &comm->end);
    stand_in_stream_push(job->stream,
                         (stand_in_work){.attempt = attempt_collective, .closure = job});
    job->end = stand_in_stream_end(job->stream);
    comm->end = job->end;
    if (comm->first) {
        comm->last->next = job;
    } else {
        comm->first = job;
    }
    comm->last = job;
}

/* A real card works while its host waits elsewhere, such as in MPI. This thread does so only for a
 * collective that another rank has started, so that the streams otherwise stay lazy. */
static void *keep_up_with_ranks(void *communicator) {
    ncclComm_t comm = communicator;
    while (!comm->is_closing) {
        stand_in_pause();
        if (!stand_in_exchange_is_behind(comm->exchange)) {
            continue;
        }
        STAND_IN_LOCKED;
        /* A rank that is a piece ahead may have started the collective after the first. */
        while (comm->first && stand_in_exchange_is_behind(comm->exchange)) {
            const stand_in_mark end = comm->first->end;
            if (stand_in_advance(&end) != STAND_IN_DONE) {
                break;
            }
        }
    }
    return NULL;
}

/* The process's signals must keep going to the threads that expect them. */
static void start_card_thread(ncclComm_t comm) {
    sigset_t blocked;
    sigset_t before;
    sigfillset(&blocked);
    sigdelset(&blocked, SIGSEGV);
    pthread_sigmask(SIG_SETMASK, &blocked, &before);
    STAND_IN_REQUIRE(pthread_create(&comm->card_thread, NULL, keep_up_with_ranks, comm) == 0,
                     "NCCL: cannot start a thread");
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

static void finish_joining(ncclComm_t comm) {
    const ncclResult_t state = stand_in_exchange_state(comm->exchange);
    if (comm->fault == START_ERROR) {
        record_error(comm, ncclSystemError, "a planted error at the start");
    } else if (state == ncclInvalidUsage) {
        record_error(comm, state, "Duplicate GPU detected");
    } else if (state == ncclSuccess && comm->fault != START_HANG) {
        comm->phase = READY;
    }
}

static void finish_phase(ncclComm_t comm) {
    if (comm->phase == JOINING) {
        finish_joining(comm);
    } else if (comm->phase == QUEUING) {
        push_collective(comm, comm->deferred);
        comm->deferred = NULL;
        comm->phase = READY;
    } else if (comm->phase == FINALIZING && stand_in_advance(&comm->end) == STAND_IN_DONE) {
        comm->phase = FINALIZED;
    }
}

static ncclResult_t state_of(ncclComm_t comm) {
    if (comm->error != ncclSuccess) {
        return comm->error;
    }
    return comm->phase == READY || comm->phase == FINALIZED ? ncclSuccess : ncclInProgress;
}

/* A blocking communicator goes through the phase, and any other only starts it. */
static ncclResult_t enter_phase(ncclComm_t comm, phase next, const char *call) {
    comm->phase = next;
    comm->was_polled = false;
    const double deadline = stand_in_seconds() + STAND_IN_PATIENCE_SECONDS;
    while (comm->is_blocking && state_of(comm) == ncclInProgress) {
        STAND_IN_REQUIRE(comm->fault != START_HANG && stand_in_seconds() < deadline,
                         "%s would block for ever", call);
        stand_in_pause();
        finish_phase(comm);
    }
    return state_of(comm);
}

static fault planted_fault(int rank) {
    static const char *const faults[] = {"none", "late", "hang", "start", "start_hang", NULL};
    const fault planted = stand_in_choice("STAND_IN_NCCL_ERROR", faults);
    return stand_in_number("STAND_IN_NCCL_RANK", rank) == rank ? planted : NO_FAULT;
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t *comm, int nranks, ncclUniqueId commId, int rank,
                                    ncclConfig_t *config) {
    STAND_IN_LOCKED;
    const ncclConfig_t initial = NCCL_CONFIG_INITIALIZER;
    STAND_IN_REQUIRE(!config || (config->size == initial.size && config->magic == initial.magic),
                     "%s: the configuration is not from NCCL_CONFIG_INITIALIZER", __func__);
    STAND_IN_REQUIRE(rank >= 0 && rank < nranks, "%s: rank %d of %d", __func__, rank, nranks);
    ncclComm_t made = stand_in_allocate(sizeof *made);
    made->magic = COMMUNICATOR_MAGIC;
    made->is_blocking = !config || config->blocking != 0;
    made->fault = planted_fault(rank);
    made->healthy_sums = stand_in_number("STAND_IN_NCCL_AFTER", 0);
    made->exchange = stand_in_exchange_join(&commId, rank, nranks, stand_in_card_use(__func__));
    start_card_thread(made);
    *comm = made;
    return enter_phase(made, JOINING, __func__);
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t *asyncError) {
    STAND_IN_LOCKED;
    check_communicator(comm, __func__);
    if (comm->was_polled && state_of(comm) == ncclInProgress) {
        finish_phase(comm);
    }
    comm->was_polled = true;
    *asyncError = state_of(comm);
    return ncclSuccess;
}

/* Gives the communicator's error, if it has one. */
static ncclResult_t check_ready(ncclComm_t comm, const char *call) {
    check_communicator(comm, call);
    STAND_IN_REQUIRE(comm->error != ncclSuccess || comm->phase == READY,
                     "%s: the communicator is finalised, or its last call is still in progress",
                     call);
    return comm->error;
}

ncclResult_t ncclAllReduce(const void *sendbuff, void *recvbuff, size_t count,
                           ncclDataType_t datatype, ncclRedOp_t op, ncclComm_t comm,
                           cudaStream_t stream) {
    STAND_IN_LOCKED;
    const ncclResult_t error = check_ready(comm, __func__);
    stand_in_stream_check(stream, __func__);
    STAND_IN_REQUIRE((datatype == ncclFloat32 || datatype == ncclBfloat16) && op == ncclSum,
                     "%s: only ncclSum of f32 and bf16 is modelled", __func__);
    STAND_IN_REQUIRE(!stand_in_skips_work(), "%s: skipping its work is not modelled", __func__);
    if (error != ncclSuccess || count == 0) {
        return error;
    }
    const size_t size = datatype == ncclBfloat16 ? sizeof(uint16_t) : sizeof(float);
    const stand_in_range sent = {"the send buffer", sendbuff, count * size};
    const stand_in_range received = {"the receive buffer", recvbuff, count * size};
    stand_in_memory_check(__func__, sent, size);
    stand_in_memory_check(__func__, received, size);
    if (sendbuff != recvbuff) {
        stand_in_memory_check_apart(__func__, sent, received);
    }
    stand_in_trace("nccl");
    const collective job = {
        .communicator = comm,
        .stream = stream,
        .number = comm->issued++,
        .sum = {
            .from = sendbuff, .to = recvbuff, .count = count, .is_bf16 = datatype == ncclBfloat16}};
    collective *kept = stand_in_duplicate(&job, sizeof job);
    if (!comm->is_blocking && job.number % DEFERRAL_PERIOD == 0) {
        comm->deferred = kept;
        return enter_phase(comm, QUEUING, __func__);
    }
    push_collective(comm, kept);
    return ncclSuccess;
}

ncclResult_t ncclCommFinalize(ncclComm_t comm) {
    STAND_IN_LOCKED;
    const ncclResult_t error = check_ready(comm, __func__);
    return error != ncclSuccess ? error : enter_phase(comm, FINALIZING, __func__);
}

/* Collectives that have not finished give up, so that their streams go on. */
ncclResult_t ncclCommAbort(ncclComm_t comm) {
    if (!comm) {
        return ncclSuccess;
    }
    check_communicator(comm, __func__);
    /* Before taking the lock, for which the thread may be waiting. */
    comm->is_closing = true;
    pthread_join(comm->card_thread, NULL);
    STAND_IN_LOCKED;
    for (collective *job = comm->first; job; job = job->next) {
        job->communicator = NULL;
    }
    stand_in_exchange_leave(comm->exchange);
    free(comm->deferred);
    comm->magic = 0;
    free(comm);
    return ncclSuccess;
}

ncclResult_t ncclCommDestroy(ncclComm_t comm) {
    if (comm) {
        STAND_IN_LOCKED;
        check_communicator(comm, __func__);
        STAND_IN_REQUIRE(state_of(comm) == ncclSuccess,
                         "%s: a communicator that has failed or is in progress must be aborted",
                         __func__);
        stand_in_wait(&comm->end, __func__);
    }
    return ncclCommAbort(comm);
}
