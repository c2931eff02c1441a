/* What the real cuDNN's descriptors were told. It has no way to read an operation back from a plan,
 * so the descriptor calls are watched on their way to it. */
#ifndef STAND_INS_CUDNN_DESCRIPTORS_H
#define STAND_INS_CUDNN_DESCRIPTORS_H

#include <cudnn.h>

#include "convolution.h"
#include "graph.h"

enum { STAND_IN_MAX_PACKED = 16 };

/* An operation, handed on from descriptor to descriptor as far as the plan. */
typedef struct stand_in_operation {
    bool exists;
    const stand_in_graph *graph; /* NULL for a convolution */
    stand_in_convolution convolution;
    int64_t uids[STAND_IN_ROLES];
    int64_t alignments[STAND_IN_ROLES];
    bool has_handle; /* on its graph */
    bool is_nondeterministic;
    int64_t workspace_bytes;
} stand_in_operation;

typedef struct stand_in_pack {
    int64_t uid_count;
    int64_t pointer_count;
    int64_t uids[STAND_IN_MAX_PACKED];
    void *pointers[STAND_IN_MAX_PACKED];
    void *workspace;
} stand_in_pack;

/* The real library's DEVICEPROP descriptor of the card. It lives for ever. */
cudnnBackendDescriptor_t stand_in_cudnn_described_card(void);

/* Fails unless cudnnCreate gave the handle to this thread. */
void stand_in_cudnn_check_handle(cudnnHandle_t handle, const char *call);

/* Both fail unless the descriptor is of that kind and finalised. */
const stand_in_operation *stand_in_plan_operation(cudnnBackendDescriptor_t plan);
const stand_in_pack *stand_in_variant_pack(cudnnBackendDescriptor_t pack);

/* Fails unless the UID is in the pack once. */
void *stand_in_pack_pointer(const stand_in_pack *pack, int64_t uid);

#endif
