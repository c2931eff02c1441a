#include "ops/collectives.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "backend/devices.h"
#include "dist/link.h"
#include "ops/op.h"

typedef struct description {
    char text[384];
} description;

static description describe(const char *name, dpt_dtype dtype, const dpt_shape *shape) {
    description call;
    snprintf(call.text, sizeof call.text, "%s of %s %s", name, dpt_dtype_names[dtype],
             DPT_SHAPE_TEXT(shape));
    return call;
}

/* The tensor as MPI can take it: on the host, and not bf16. Often that is the tensor itself. */
static dpt_status to_wire(const dpt_tensor *tensor, dpt_tensor *wire) {
    return dpt_op_bring(tensor, dpt_device_cpu(),
                        tensor->dtype == DPT_BF16 ? DPT_F32 : tensor->dtype, wire);
}

static dpt_status from_wire(const dpt_tensor *wire, const dpt_tensor *tensor) {
    DPT_SCOPED values = {0};
    DPT_TRY(dpt_op_cast(wire, tensor->dtype, &values));
    return dpt_tensor_copy(tensor, &values);
}

static dpt_wire_buffer buffer_of(const dpt_tensor *wire) {
    static const dpt_wire_type types[] = {
        [DPT_U8] = DPT_WIRE_U8, [DPT_I32] = DPT_WIRE_I32, [DPT_F32] = DPT_WIRE_F32};
    return (dpt_wire_buffer){dpt_tensor_data(wire), dpt_tensor_count(wire), types[wire->dtype]};
}

dpt_status dpt_tensor_allreduce(const char *name, const dpt_tensor *tensor, dpt_combine combine) {
    if (dpt_dist_size() == 1) {
        return DPT_OK;
    }
    DPT_SCOPED wire = {0};
    DPT_TRY(to_wire(tensor, &wire));
    DPT_TRY(dpt_dist_allreduce(describe(name, tensor->dtype, &tensor->shape).text, buffer_of(&wire),
                               combine));
    return from_wire(&wire, tensor);
}

dpt_status dpt_tensor_broadcast(const char *name, const dpt_tensor *tensor, int root) {
    if (dpt_dist_size() == 1) {
        return DPT_OK;
    }
    DPT_SCOPED wire = {0};
    DPT_TRY(to_wire(tensor, &wire));
    DPT_TRY(dpt_dist_broadcast(describe(name, tensor->dtype, &tensor->shape).text, buffer_of(&wire),
                               root));
    return from_wire(&wire, tensor);
}

static dpt_status gather(const char *name, const dpt_tensor *tensor, int64_t *counts,
                         dpt_tensor *all) {
    dpt_shape shape = tensor->shape.rank > 0 ? tensor->shape : (dpt_shape){1, {1}};
    int64_t rows = shape.dims[0];
    shape.dims[0] = -1;
    const description call = describe(name, tensor->dtype, &shape);
    DPT_SCOPED wire = {0};
    DPT_TRY(to_wire(tensor, &wire));
    DPT_TRY(dpt_dist_allgather(call.text, (dpt_wire_buffer){&rows, 1, DPT_WIRE_I64}, NULL, counts));
    shape.dims[0] = 0;
    for (int rank = 0; rank < dpt_dist_size(); rank++) {
        shape.dims[0] += counts[rank];
        counts[rank] *= dpt_shape_product(&shape, 1, shape.rank);
    }
    DPT_SCOPED joined = {0};
    DPT_TRY(dpt_tensor_create(&joined, dpt_device_cpu(), wire.dtype, &shape));
    DPT_TRY(dpt_dist_allgather(call.text, buffer_of(&wire), counts, dpt_tensor_data(&joined)));
    return dpt_op_bring(&joined, dpt_tensor_device(tensor), tensor->dtype, all);
}

dpt_status dpt_tensor_allgather(const char *name, const dpt_tensor *tensor, dpt_tensor *all) {
    int64_t *counts = calloc(dpt_dist_size(), sizeof *counts);
    const dpt_status status = counts ? gather(name, tensor, counts, all) : DPT_FAIL_NO_MEMORY();
    free(counts);
    return status;
}

dpt_status dpt_tensor_sum_in_step(const char *name, const dpt_tensor *tensor) {
    dpt_device *device = dpt_tensor_device(tensor);
    bool is_linked = false;
    DPT_TRY(dpt_link_join(device, &is_linked));
    if (!is_linked) {
        return dpt_tensor_allreduce(name, tensor, DPT_COMBINE_SUM);
    }
    char numbered[128];
    snprintf(numbered, sizeof numbered, "%s (NCCL's sum %" PRId64 ")", name,
             dpt_link_sums_queued() + 1);
    DPT_TRY(dpt_dist_barrier(describe(numbered, tensor->dtype, &tensor->shape).text));
    DPT_TRY(dpt_link_sum(device, dpt_tensor_data(tensor), tensor->dtype, dpt_tensor_count(tensor)));
    return dpt_link_await(device);
}
