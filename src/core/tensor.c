#include "core/tensor.h"

#include <stdlib.h>
#include <string.h>

#include "core/pool.h"

/* Wide enough that no sum of shapes overflows it, and exact. */
static __int128_t placeholder_bytes;

double dpt_tensor_placeholder_bytes(void) {
    return (double)placeholder_bytes;
}

dpt_device *dpt_device_placeholder(void) {
    static dpt_device placeholder = {.name = "placeholder"};
    return &placeholder;
}

static void storage_release(dpt_storage *storage) {
    while (storage && --storage->references == 0) {
        dpt_storage *parent = storage->parent;
        placeholder_bytes -= storage->placeholder_bytes;
        dpt_pool_free(storage->block);
        if (storage->lender.take_back) {
            storage->lender.take_back(storage->lender.context);
        }
        free(storage);
        storage = parent;
    }
}

static void *address_within(const dpt_tensor *whole, int64_t offset) {
    return (char *)dpt_tensor_data(whole) + offset * dpt_dtype_size(whole->dtype);
}

static void place_within(dpt_storage *storage, const dpt_tensor *whole, int64_t offset) {
    storage->device = dpt_tensor_device(whole);
    storage->data = address_within(whole, offset);
    storage->block = NULL;
    storage->parent = whole->storage;
    storage->parent->references++;
}

static dpt_status create_unplaced(dpt_tensor *tensor, dpt_dtype dtype, const dpt_shape *shape) {
    DPT_TRY(dpt_shape_check(shape));
    dpt_storage *storage = calloc(1, sizeof *storage);
    if (!storage) {
        return DPT_FAIL_NO_MEMORY();
    }
    storage->references = 1;
    *tensor = (dpt_tensor){.storage = storage, .dtype = dtype, .shape = *shape};
    return DPT_OK;
}

dpt_status dpt_tensor_create(dpt_tensor *tensor, dpt_device *device, dpt_dtype dtype,
                             const dpt_shape *shape) {
    DPT_SCOPED made = {0};
    DPT_TRY(create_unplaced(&made, dtype, shape));
    made.storage->device = device;
    if (device == dpt_device_placeholder()) {
        made.storage->placeholder_bytes = dpt_tensor_bytes(&made);
        placeholder_bytes += made.storage->placeholder_bytes;
    } else {
        DPT_TRY(dpt_pool_allocate(device, dpt_tensor_bytes(&made), &made.storage->block));
        made.storage->data = dpt_block_data(made.storage->block);
    }
    *tensor = dpt_tensor_take(&made);
    return DPT_OK;
}

dpt_status dpt_tensor_create_like(dpt_tensor *tensor, const dpt_tensor *model) {
    return dpt_tensor_create(tensor, dpt_tensor_device(model), model->dtype, &model->shape);
}

dpt_status dpt_tensor_create_within(dpt_tensor *tensor, const dpt_tensor *whole, int64_t offset,
                                    const dpt_shape *shape) {
    DPT_TRY(create_unplaced(tensor, whole->dtype, shape));
    place_within(tensor->storage, whole, offset);
    return DPT_OK;
}

dpt_status dpt_tensor_create_over(dpt_tensor *tensor, dpt_device *device, dpt_dtype dtype,
                                  const dpt_shape *shape, void *data) {
    DPT_TRY(create_unplaced(tensor, dtype, shape));
    tensor->storage->device = device;
    tensor->storage->data = data;
    tensor->storage->is_borrowed = true;
    return DPT_OK;
}

void dpt_history_release(dpt_history *history) {
    if (history && --history->references == 0) {
        history->destroy(history);
    }
}

void dpt_tensor_release(dpt_tensor *tensor) {
    const dpt_tensor released = dpt_tensor_take(tensor);
    storage_release(released.storage);
    dpt_history_release(released.history);
}

dpt_tensor dpt_tensor_detach(const dpt_tensor *tensor) {
    dpt_tensor shared = *tensor;
    shared.history = NULL;
    if (shared.storage) {
        shared.storage->references++;
    }
    return shared;
}

dpt_tensor dpt_tensor_share(const dpt_tensor *tensor) {
    dpt_tensor shared = dpt_tensor_detach(tensor);
    shared.history = tensor->history;
    if (shared.history) {
        shared.history->references++;
    }
    return shared;
}

dpt_tensor dpt_tensor_take(dpt_tensor *tensor) {
    const dpt_tensor taken = *tensor;
    *tensor = (dpt_tensor){0};
    return taken;
}

dpt_status dpt_tensor_relocate(const dpt_tensor *tensor, const dpt_tensor *whole, int64_t offset) {
    dpt_storage *storage = tensor->storage;
    if (storage->data == address_within(whole, offset)) {
        return DPT_OK;
    }
    dpt_storage place = {.device = dpt_tensor_device(whole), .data = address_within(whole, offset)};
    DPT_TRY(dpt_tensor_copy(&(dpt_tensor){&place, NULL, tensor->dtype, tensor->shape}, tensor));
    dpt_pool_free(storage->block);
    storage_release(storage->parent);
    place_within(storage, whole, offset);
    return DPT_OK;
}

static dpt_status copy_and_wait(dpt_device *device, const dpt_copy *copy) {
    if (copy->bytes == 0) {
        return DPT_OK;
    }
    DPT_TRY(device->table->copy(device, DPT_STREAM_COMPUTE, copy));
    return device->table->synchronize(device, DPT_STREAM_COMPUTE);
}

dpt_status dpt_tensor_write(const dpt_tensor *tensor, const void *host) {
    dpt_device *device = dpt_tensor_device(tensor);
    if (device == dpt_device_placeholder()) {
        return DPT_OK;
    }
    const dpt_copy copy = {dpt_tensor_data(tensor), host, dpt_tensor_bytes(tensor), DPT_TO_DEVICE};
    return copy_and_wait(device, &copy);
}

dpt_status dpt_tensor_read(const dpt_tensor *tensor, void *host) {
    dpt_device *device = dpt_tensor_device(tensor);
    if (device == dpt_device_placeholder()) {
        memset(host, 0, dpt_tensor_bytes(tensor));
        return DPT_OK;
    }
    const dpt_copy copy = {host, dpt_tensor_data(tensor), dpt_tensor_bytes(tensor), DPT_TO_HOST};
    return copy_and_wait(device, &copy);
}

dpt_status dpt_tensor_copy(const dpt_tensor *to, const dpt_tensor *from) {
    dpt_device *target = dpt_tensor_device(to);
    dpt_device *source = dpt_tensor_device(from);
    if (target == dpt_device_placeholder() || dpt_tensor_count(to) == 0 ||
        dpt_tensor_data(to) == dpt_tensor_data(from)) {
        return DPT_OK;
    }
    if (target == source) {
        const dpt_copy copy = {dpt_tensor_data(to), dpt_tensor_data(from), dpt_tensor_bytes(to),
                               DPT_ON_DEVICE};
        return target->table->copy(target, DPT_STREAM_COMPUTE, &copy);
    }
    if (source->is_host) {
        return dpt_tensor_write(to, dpt_tensor_data(from));
    }
    DPT_REQUIRE(target->is_host, "cannot copy from %s to %s; go through the cpu", source->name,
                target->name);
    return dpt_tensor_read(from, dpt_tensor_data(to));
}
