/* None of MPI's blocking collectives is used: a link that is cut in one would hide the rank from
 * its watchdog. */
#include "dist/collectives.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "backend/formulas.h"
#include "core/profile.h"
#include "dist/world.h"

/* MPI counts elements in an int. */
enum { MAX_PIECE = 1 << 28 };

static MPI_Datatype mpi_type(dpt_wire_type type) {
    const MPI_Datatype types[] = {MPI_UINT8_T, MPI_INT32_T, MPI_FLOAT, MPI_INT64_T, MPI_DOUBLE};
    return types[type];
}

static size_t bytes_of(dpt_wire_type type, int64_t count) {
    static const size_t sizes[] = {1, 4, 4, 8, 8};
    return sizes[type] * count;
}

/* MPI's own extremes keep or drop a NaN by which rank holds it. The signatures are MPI's. */
static void lower(void *from, void *into, int *count, MPI_Datatype *type) { /* NOLINT */
    (void)type;
    for (int i = 0; i < *count; i++) {
        ((float *)into)[i] = dpt_binary_value(DPT_MINIMUM, ((float *)from)[i], ((float *)into)[i]);
    }
}

static void higher(void *from, void *into, int *count, MPI_Datatype *type) { /* NOLINT */
    (void)type;
    for (int i = 0; i < *count; i++) {
        ((float *)into)[i] = dpt_binary_value(DPT_MAXIMUM, ((float *)from)[i], ((float *)into)[i]);
    }
}

/* With the lock held. */
static MPI_Op mpi_operation(dpt_wire_type type, dpt_combine combine) {
    static MPI_Op extremes[2];
    static bool are_made;
    const MPI_Op built_in[] = {MPI_SUM, MPI_MIN, MPI_MAX};
    if (type != DPT_WIRE_F32 || combine == DPT_COMBINE_SUM) {
        return built_in[combine];
    }
    if (!are_made) {
        MPI_Op_create(lower, true, &extremes[0]);
        MPI_Op_create(higher, true, &extremes[1]);
        are_made = true;
    }
    return extremes[combine == DPT_COMBINE_MAX];
}

dpt_status dpt_dist_barrier(const char *call) {
    bool is_same = true;
    if (dpt_dist_size() > 1) {
        const double began = dpt_profile_begin(NULL);
        DPT_TRY(dpt_world_compare(call, &is_same));
        dpt_profile_end(NULL, "ranks", "wait", began);
    }
    return is_same ? DPT_OK : DPT_BAD_RANKS;
}

dpt_status dpt_dist_allreduce(const char *call, dpt_wire_buffer buffer, dpt_combine combine) {
    if (dpt_dist_size() == 1) {
        return DPT_OK;
    }
    DPT_TRY(dpt_dist_barrier(call));
    const double began = dpt_profile_begin(NULL);
    for (int64_t done = 0; done < buffer.count; done += MAX_PIECE) {
        MPI_Request request = MPI_REQUEST_NULL;
        DPT_TRY(DPT_MPI(MPI_Iallreduce(
            MPI_IN_PLACE, (char *)buffer.data + bytes_of(buffer.type, done),
            (int)dpt_min(buffer.count - done, MAX_PIECE), mpi_type(buffer.type),
            mpi_operation(buffer.type, combine), dpt_world_get()->in_line, &request)));
        DPT_TRY(dpt_world_wait(&request));
    }
    dpt_profile_end_collective("allreduce", bytes_of(buffer.type, buffer.count), began);
    return DPT_OK;
}

dpt_status dpt_dist_broadcast(const char *call, dpt_wire_buffer buffer, int root) {
    if (dpt_dist_size() == 1) {
        return DPT_OK;
    }
    DPT_TRY(dpt_dist_barrier(call));
    const double began = dpt_profile_begin(NULL);
    for (int64_t done = 0; done < buffer.count; done += MAX_PIECE) {
        MPI_Request request = MPI_REQUEST_NULL;
        DPT_TRY(
            DPT_MPI(MPI_Ibcast((char *)buffer.data + bytes_of(buffer.type, done),
                               (int)dpt_min(buffer.count - done, MAX_PIECE), mpi_type(buffer.type),
                               root, dpt_world_get()->in_line, &request)));
        DPT_TRY(dpt_world_wait(&request));
    }
    dpt_profile_end_collective("broadcast", bytes_of(buffer.type, buffer.count), began);
    return DPT_OK;
}

/* `sizes` has room for a count and an offset for each rank. */
static dpt_status gather(dpt_wire_buffer mine, const int64_t *counts, void *all, int *sizes) {
    int *offsets = sizes + dpt_dist_size();
    int64_t total = 0;
    for (int rank = 0; rank < dpt_dist_size(); rank++) {
        const int64_t count = counts ? counts[rank] : mine.count;
        DPT_REQUIRE(total + count <= INT_MAX, "the result would have over 2^31 - 1 elements");
        sizes[rank] = (int)count;
        offsets[rank] = (int)total;
        total += count;
    }
    const MPI_Datatype type = mpi_type(mine.type);
    MPI_Request request = MPI_REQUEST_NULL;
    DPT_TRY(DPT_MPI(MPI_Iallgatherv(mine.data, (int)mine.count, type, all, sizes, offsets, type,
                                    dpt_world_get()->in_line, &request)));
    return dpt_world_wait(&request);
}

dpt_status dpt_dist_allgather(const char *call, dpt_wire_buffer mine, const int64_t *counts,
                              void *all) {
    if (dpt_dist_size() == 1) {
        memcpy(all, mine.data, bytes_of(mine.type, mine.count));
        return DPT_OK;
    }
    DPT_TRY(dpt_dist_barrier(call));
    const double began = dpt_profile_begin(NULL);
    int *sizes = calloc(dpt_dist_size(), 2 * sizeof *sizes);
    const dpt_status status = sizes ? gather(mine, counts, all, sizes) : DPT_FAIL_NO_MEMORY();
    free(sizes);
    dpt_profile_end_collective("allgather", bytes_of(mine.type, mine.count), began);
    return status;
}
