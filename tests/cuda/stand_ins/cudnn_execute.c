/* cuDNN's handle, and running a plan. */
#include <inttypes.h>
#include <pthread.h>
#include <stdlib.h>

#include "cards.h"
#include "cudnn_graphs.h"
#include "schedule.h"

enum { HANDLE_MAGIC = 0x43444e4e, WORKSPACE_ALIGNMENT = 16 };

struct cudnnContext {
    int magic;
    pthread_t owner;
    cudaStream_t stream;
};

void stand_in_cudnn_check_handle(cudnnHandle_t handle, const char *call) {
    STAND_IN_REQUIRE(handle && handle->magic == HANDLE_MAGIC, "%s: the handle does not exist",
                     call);
    STAND_IN_REQUIRE(pthread_equal(handle->owner, pthread_self()),
                     "%s: the handle belongs to another thread", call);
    stand_in_card_use(call);
}

cudnnStatus_t cudnnCreate(cudnnHandle_t *handle) {
    STAND_IN_LOCKED;
    stand_in_card_use(__func__);
    const struct cudnnContext made = {.magic = HANDLE_MAGIC, .owner = pthread_self()};
    *handle = stand_in_duplicate(&made, sizeof made);
    return CUDNN_STATUS_SUCCESS;
}

/* Without this, the real library would be given the stand-ins' handle. */
cudnnStatus_t cudnnDestroy(cudnnHandle_t handle) {
    (void)handle;
    stand_in_fail("%s is not modelled", __func__);
}

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t streamId) {
    STAND_IN_LOCKED;
    stand_in_cudnn_check_handle(handle, __func__);
    stand_in_stream_check(streamId, __func__);
    handle->stream = streamId;
    return CUDNN_STATUS_SUCCESS;
}

typedef struct execution {
    stand_in_convolution convolution;
    void *workspace;
    size_t workspace_bytes;
} execution;

static void run_execution(void *closure) {
    execution *job = closure;
    stand_in_scribble(job->workspace, job->workspace_bytes);
    stand_in_convolution_run(&job->convolution);
    free(job);
}

void *stand_in_pack_pointer(const stand_in_pack *pack, int64_t uid) {
    void *pointer = NULL;
    int matches = 0;
    for (int64_t index = 0; index < pack->uid_count; index++) {
        if (pack->uids[index] == uid) {
            pointer = pack->pointers[index];
            matches++;
        }
    }
    STAND_IN_REQUIRE(matches == 1, "cudnnBackendExecute: UID %" PRId64 " is in the pack %d times",
                     uid, matches);
    return pointer;
}

static void check_memory(const execution *job, const int64_t *alignments) {
    static const char *const call = "cudnnBackendExecute";
    static const char *const names[] = {"x or dx", "w or dw", "y or dy"};
    const stand_in_convolution *convolution = &job->convolution;
    const stand_in_range workspace = {"the workspace", job->workspace, job->workspace_bytes};
    const stand_in_range result =
        stand_in_view_range(&convolution->tensors[convolution->result], "the result");
    if (workspace.bytes > 0) {
        stand_in_memory_check(call, workspace, WORKSPACE_ALIGNMENT);
    }
    for (stand_in_role role = 0; role < STAND_IN_ROLES; role++) {
        const stand_in_range range = stand_in_view_range(&convolution->tensors[role], names[role]);
        stand_in_memory_check(call, range, alignments[role]);
        stand_in_memory_check_apart(call, range, workspace);
        if (role != convolution->result) {
            stand_in_memory_check_apart(call, range, result);
        }
    }
}

static size_t bytes_moved(const stand_in_convolution *convolution) {
    size_t bytes = 0;
    for (stand_in_role role = 0; role < STAND_IN_ROLES; role++) {
        const int passes = role == convolution->result && convolution->beta != 0 ? 2 : 1;
        bytes += passes * stand_in_view_bytes(&convolution->tensors[role]);
    }
    return bytes;
}

cudnnStatus_t cudnnBackendExecute(cudnnHandle_t handle, cudnnBackendDescriptor_t executionPlan,
                                  cudnnBackendDescriptor_t variantPack) {
    STAND_IN_LOCKED;
    stand_in_cudnn_check_handle(handle, __func__);
    stand_in_stream_check(handle->stream, __func__);
    const stand_in_operation *operation = stand_in_plan_operation(executionPlan);
    STAND_IN_REQUIRE(operation->has_handle, "%s: the plan's graph had no handle", __func__);
    const stand_in_pack *pack = stand_in_variant_pack(variantPack);
    static const char *const engines[] = {"any", "deterministic", NULL};
    STAND_IN_REQUIRE(!operation->is_nondeterministic ||
                         stand_in_choice("STAND_IN_ENGINES", engines) == 0,
                     "%s: the plan's engine is noted NONDETERMINISTIC", __func__);
    if (operation->graph) {
        return stand_in_engine_execute(operation, pack, handle->stream);
    }
    STAND_IN_REQUIRE(pack->uid_count == STAND_IN_ROLES && pack->pointer_count == STAND_IN_ROLES,
                     "%s: the pack must have three UIDs and three pointers", __func__);
    execution job = {operation->convolution, pack->workspace, operation->workspace_bytes};
    for (stand_in_role role = 0; role < STAND_IN_ROLES; role++) {
        STAND_IN_REQUIRE(operation->uids[role] != operation->uids[(role + 1) % STAND_IN_ROLES],
                         "%s: two tensors have UID %" PRId64, __func__, operation->uids[role]);
        job.convolution.tensors[role].data = stand_in_pack_pointer(pack, operation->uids[role]);
    }
    stand_in_convolution_check(&job.convolution);
    check_memory(&job, operation->alignments);
    stand_in_enqueue_call(
        handle->stream, "convolution", bytes_moved(&job.convolution),
        (stand_in_work){.run = run_execution, .closure = stand_in_duplicate(&job, sizeof job)});
    return CUDNN_STATUS_SUCCESS;
}
