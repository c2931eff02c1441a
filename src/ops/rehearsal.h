/* A rehearsal: a training step on placeholders, which counts its arithmetic and its memory.
 *
 * Forward is the script's own code, recorded on the tape, so that what is kept and what is freed
 * are as in a real step. Backward is only walked: it makes a placeholder wherever a gradient would
 * be, and changes no parameter's. */
#ifndef DPT_OPS_REHEARSAL_H
#define DPT_OPS_REHEARSAL_H

#include "ops/tape.h"

/* Doubles, because a shape may ask for more than 64 bits can count. */
typedef struct dpt_costs {
    double forward_flops, backward_flops;
    double kept_bytes; /* at the end of forward */
    double peak_bytes; /* at any time, with the scratch of the op in hand */
} dpt_costs;

/* Bytes count from now on. `device` is the one that would do the work. */
dpt_status dpt_rehearsal_begin(dpt_device *device);
bool dpt_rehearsal_is_on(void);

/* Where the call runs or, during a rehearsal, would run. */
const dpt_device *dpt_rehearsal_device(const dpt_call *call);

/* For dpt_op_apply: a call has been made. Outside a rehearsal it does nothing. */
dpt_status dpt_rehearsal_note(dpt_node *node);

/* Walks backward from the results of forward. */
dpt_status dpt_rehearsal_backward(const dpt_tensor *outputs, int count, dpt_costs *costs);

/* Harmless if none is on. */
void dpt_rehearsal_end(void);

#endif
