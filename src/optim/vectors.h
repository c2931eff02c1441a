/* A model's arrays as flat vectors, and what masters and workers do with them.
 *
 * The arithmetic is on the host, in one pass each: its operands are messages, which MPI takes from
 * host memory and leaves there. All are f32, of one length. */
#ifndef DPT_OPTIM_VECTORS_H
#define DPT_OPTIM_VECTORS_H

#include "core/tensor.h"

/* Moves one or more distinct f32 tensors of one device into a new flat one. */
dpt_status dpt_vector_gather(const dpt_tensor *tensors, int count, dpt_tensor *flat);

/* into += scale (x - minus), where `minus` may be NULL. Either may be `into`. */
dpt_status dpt_vector_add_scaled(const dpt_tensor *into, double scale, const dpt_tensor *x,
                                 const dpt_tensor *minus);

/* One contact of a worker under gradient energy matching. The tensors are distinct. */
typedef struct dpt_gem {
    float rate, momentum, kappa;
    const dpt_tensor *center;   /* the master's weights */
    const dpt_tensor *change;   /* how far the worker has descended; it becomes the update */
    const dpt_tensor *velocity; /* updated */
    const dpt_tensor *seen;     /* the master's weights at the last contact; updated */
    const dpt_tensor *weights;  /* the worker's; overwritten */
} dpt_gem;

dpt_status dpt_vector_gem(const dpt_gem *gem);

#endif
