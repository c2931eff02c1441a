#include "exchange.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "views.h"

enum { MAX_RANKS = 16, PIECE_COUNT = 1 << 20 };

static const char id_prefix[] = "/proc/";

typedef struct piece {
    size_t whole_count;
    float values[PIECE_COUNT];
} piece;

/* A rank posts a piece only after all have posted the one before, and so have finished with the one
 * before that. Two buffers are therefore enough. */
typedef struct seat {
    atomic_bool is_claimed;
    atomic_bool has_joined;
    int ranks;
    int card;
    _Atomic int64_t posted;
    piece pieces[2];
} seat;

struct stand_in_exchange {
    seat *seats;
    int rank;
    int ranks;
};

static const size_t shared_bytes = MAX_RANKS * sizeof(seat);

/* A file with no name leaves nothing behind when a test kills its ranks. */
ncclUniqueId stand_in_exchange_create(void) {
    const int file = memfd_create("stand-in NCCL", MFD_CLOEXEC);
    STAND_IN_REQUIRE(file >= 0 && ftruncate(file, (off_t)shared_bytes) == 0,
                     "ncclGetUniqueId: cannot make shared memory");
    ncclUniqueId id = {0};
    snprintf(id.internal, sizeof id.internal, "%s%d/fd/%d", id_prefix, getpid(), file);
    id.internal[sizeof id.internal - 1] = 1; /* so that an id cut short is refused */
    return id;
}

stand_in_exchange *stand_in_exchange_join(const ncclUniqueId *id, int rank, int ranks, int card) {
    STAND_IN_REQUIRE(ranks <= MAX_RANKS, "NCCL: more than %d ranks are not modelled", MAX_RANKS);
    STAND_IN_REQUIRE(memcmp(id->internal, id_prefix, strlen(id_prefix)) == 0 &&
                         memcmp(id->internal + sizeof id->internal - 2, "\0\1", 2) == 0,
                     "NCCL: the id is not from ncclGetUniqueId");
    const int file = open(id->internal, O_RDWR | O_CLOEXEC);
    STAND_IN_REQUIRE(file >= 0, "NCCL: the process that made the id has ended");
    seat *seats = mmap(NULL, shared_bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    STAND_IN_REQUIRE(seats != MAP_FAILED, "NCCL: cannot map shared memory");
    close(file);
    STAND_IN_REQUIRE(!atomic_exchange(&seats[rank].is_claimed, true),
                     "NCCL: rank %d has joined twice with one id", rank);
    seats[rank].ranks = ranks;
    seats[rank].card = card;
    seats[rank].has_joined = true;
    const stand_in_exchange joined = {seats, rank, ranks};
    return stand_in_duplicate(&joined, sizeof joined);
}

void stand_in_exchange_leave(stand_in_exchange *exchange) {
    munmap(exchange->seats, shared_bytes);
    free(exchange);
}

ncclResult_t stand_in_exchange_state(const stand_in_exchange *exchange) {
    const seat *seats = exchange->seats;
    bool shares_a_card = false;
    for (int rank = 0; rank < exchange->ranks; rank++) {
        if (!seats[rank].has_joined) {
            return ncclInProgress;
        }
        STAND_IN_REQUIRE(seats[rank].ranks == exchange->ranks,
                         "NCCL: the ranks disagree about their number");
        for (int earlier = 0; earlier < rank; earlier++) {
            shares_a_card |= seats[earlier].card == seats[rank].card;
        }
    }
    return shares_a_card ? ncclInvalidUsage : ncclSuccess;
}

bool stand_in_exchange_is_behind(const stand_in_exchange *exchange) {
    for (int rank = 0; rank < exchange->ranks; rank++) {
        if (exchange->seats[rank].posted > exchange->seats[exchange->rank].posted) {
            return true;
        }
    }
    return false;
}

static bool have_all_posted(const stand_in_exchange *exchange) {
    for (int rank = 0; rank < exchange->ranks; rank++) {
        if (exchange->seats[rank].posted < exchange->seats[exchange->rank].posted) {
            return false;
        }
    }
    return true;
}

static float read_value(const stand_in_sum *sum, const void *data, size_t index) {
    const uint32_t bits = sum->is_bf16 ? (uint32_t)((const uint16_t *)data)[index] << 16
                                       : ((const uint32_t *)data)[index];
    float value = 0;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static void write_value(const stand_in_sum *sum, size_t index, float value) {
    if (!sum->is_bf16) {
        ((float *)sum->to)[index] = value;
        return;
    }
    const float rounded = stand_in_round(value, STAND_IN_BF16);
    uint32_t bits = 0;
    memcpy(&bits, &rounded, sizeof bits);
    ((uint16_t *)sum->to)[index] = (uint16_t)(bits >> 16);
}

/* In the order of the ranks, so that all get the same bits. */
static void add_pieces(const stand_in_exchange *exchange, const stand_in_sum *sum, size_t count) {
    const int64_t buffer = (exchange->seats[exchange->rank].posted - 1) % 2;
    for (int rank = 0; rank < exchange->ranks; rank++) {
        const piece *theirs = &exchange->seats[rank].pieces[buffer];
        STAND_IN_REQUIRE(theirs->whole_count == sum->count,
                         "ncclAllReduce: rank %d sums %zu values where rank %d sums %zu",
                         exchange->rank, sum->count, rank, theirs->whole_count);
        for (size_t index = 0; index < count; index++) {
            const size_t at = sum->summed + index;
            write_value(sum, at,
                        (rank == 0 ? 0 : read_value(sum, sum->to, at)) + theirs->values[index]);
        }
    }
}

bool stand_in_exchange_sum(stand_in_exchange *exchange, stand_in_sum *sum) {
    seat *mine = &exchange->seats[exchange->rank];
    while (sum->summed < sum->count) {
        const size_t left = sum->count - sum->summed;
        const size_t count = left < PIECE_COUNT ? left : PIECE_COUNT;
        if (!sum->has_posted) {
            piece *next = &mine->pieces[mine->posted % 2];
            next->whole_count = sum->count;
            for (size_t index = 0; index < count; index++) {
                next->values[index] = read_value(sum, sum->from, sum->summed + index);
            }
            mine->posted++;
            sum->has_posted = true;
        }
        if (!have_all_posted(exchange)) {
            return false;
        }
        add_pieces(exchange, sum, count);
        sum->summed += count;
        sum->has_posted = false;
    }
    return true;
}
