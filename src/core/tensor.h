/* Tensors: dense, row-major arrays over counted storage.
 *
 * A dpt_tensor is a value that owns one count of its storage and of its history. A zeroed one is
 * empty and safe to release. Functions that make a tensor expect an empty one, and leave it empty
 * when they fail. */
#ifndef DPT_CORE_TENSOR_H
#define DPT_CORE_TENSOR_H

#include "core/device.h"
#include "core/shape.h"

/* Whom to tell that borrowed memory is no longer used. */
typedef struct dpt_lender {
    void (*take_back)(void *context);
    void *context;
} dpt_lender;

typedef struct dpt_storage {
    int64_t references;
    dpt_device *device;
    void *data;
    struct dpt_block *block;    /* the memory, when it is this storage's own */
    struct dpt_storage *parent; /* or the storage that it lies in */
    uint64_t version;           /* counts changes in place, which would spoil a backward pass */
    bool is_number; /* it stands for a script's number, which has no say in a result's type */
    size_t placeholder_bytes; /* what a placeholder would take if it were real */
    bool is_borrowed;         /* the memory is a host program's */
    dpt_lender lender;
} dpt_storage;

/* How a tensor was computed. The tape extends it; this layer only counts. */
typedef struct dpt_history {
    int64_t references;
    void (*destroy)(struct dpt_history *history);
} dpt_history;

typedef struct dpt_tensor {
    dpt_storage *storage;
    dpt_history *history; /* NULL unless gradients flow through it */
    dpt_dtype dtype;
    dpt_shape shape;
} dpt_tensor;

/* The elements are not initialised. */
dpt_status dpt_tensor_create(dpt_tensor *tensor, dpt_device *device, dpt_dtype dtype,
                             const dpt_shape *shape);
dpt_status dpt_tensor_create_like(dpt_tensor *tensor, const dpt_tensor *model);

/* A tensor over the elements of `whole` from `offset` on, which it keeps alive. */
dpt_status dpt_tensor_create_within(dpt_tensor *tensor, const dpt_tensor *whole, int64_t offset,
                                    const dpt_shape *shape);

/* A tensor over borrowed memory. The caller may then set the storage's lender. */
dpt_status dpt_tensor_create_over(dpt_tensor *tensor, dpt_device *device, dpt_dtype dtype,
                                  const dpt_shape *shape, void *data);

void dpt_tensor_release(dpt_tensor *tensor);

/* Declares a tensor that is released at the end of its scope: `DPT_SCOPED t = {0};`. Not for use
 * where Lua may raise an error. */
#define DPT_SCOPED __attribute__((cleanup(dpt_tensor_release))) dpt_tensor

/* Another owner of the same elements, with the history or without. */
dpt_tensor dpt_tensor_share(const dpt_tensor *tensor);
dpt_tensor dpt_tensor_detach(const dpt_tensor *tensor);

/* Hands ownership on, and leaves `tensor` empty. */
dpt_tensor dpt_tensor_take(dpt_tensor *tensor);

/* Moves the elements into `whole` at `offset`. All that share them follow. */
dpt_status dpt_tensor_relocate(const dpt_tensor *tensor, const dpt_tensor *whole, int64_t offset);

/* Copy every element. Both wait for the device, so neither belongs in a training step. */
dpt_status dpt_tensor_write(const dpt_tensor *tensor, const void *host);
dpt_status dpt_tensor_read(const dpt_tensor *tensor, void *host);

/* Copies between tensors of one type and count. Between two devices it waits for both. */
dpt_status dpt_tensor_copy(const dpt_tensor *to, const dpt_tensor *from);

/* What the placeholders that exist would take if they were real. */
double dpt_tensor_placeholder_bytes(void);

void dpt_history_release(dpt_history *history);

static inline bool dpt_tensor_exists(const dpt_tensor *tensor) {
    return tensor->storage != NULL;
}

static inline dpt_device *dpt_tensor_device(const dpt_tensor *tensor) {
    return tensor->storage->device;
}

/* An address on the tensor's device; NULL for an empty tensor. */
static inline void *dpt_tensor_data(const dpt_tensor *tensor) {
    return tensor->storage ? tensor->storage->data : NULL;
}

/* The same for a tensor that must exist, which spares analysers the other case. */
static inline void *dpt_tensor_elements(const dpt_tensor *tensor) {
    return tensor->storage->data;
}

static inline int64_t dpt_tensor_count(const dpt_tensor *tensor) {
    return dpt_shape_count(&tensor->shape);
}

static inline size_t dpt_tensor_bytes(const dpt_tensor *tensor) {
    return (size_t)dpt_tensor_count(tensor) * dpt_dtype_size(tensor->dtype);
}

/* Whether overwriting the elements could be seen by nobody else. */
static inline bool dpt_tensor_is_sole_owner(const dpt_tensor *tensor) {
    return tensor->storage->references == 1 && !tensor->storage->parent &&
           !tensor->storage->is_borrowed;
}

#endif
