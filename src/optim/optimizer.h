/* An optimizer: a group of parameters, and the state of one update rule. */
#ifndef DPT_OPTIM_OPTIMIZER_H
#define DPT_OPTIM_OPTIMIZER_H

#include "backend/kernels.h"
#include "optim/rules.h"

typedef struct dpt_optimizer dpt_optimizer;

/* Collective; see dpt_group_create. */
dpt_status dpt_optimizer_create(dpt_optimizer **optimizer, const dpt_rule *rule,
                                const dpt_tensor *parameters, int count, bool is_local);
void dpt_optimizer_destroy(dpt_optimizer *optimizer);

/* False once another optimizer has taken any of its parameters, and outside its team. */
bool dpt_optimizer_is_bound(const dpt_optimizer *optimizer);

/* Further owners of the flat buffers, whose layout depends only on the parameters' sizes. */
dpt_tensor dpt_optimizer_values(const dpt_optimizer *optimizer);
dpt_tensor dpt_optimizer_gradients(const dpt_optimizer *optimizer);

/* A parameter's multiple of the rate, at first 1, and its weight decay, at first 0. */
dpt_status dpt_optimizer_set_terms(dpt_optimizer *optimizer, int parameter, double rate_factor,
                                   double weight_decay);

/* As dpt_rule_slot_name. */
const char *dpt_optimizer_slot_name(const dpt_optimizer *optimizer, int slot);

/* A tensor over one of those arrays itself. */
dpt_status dpt_optimizer_view_slot(const dpt_optimizer *optimizer, int slot, int parameter,
                                   dpt_tensor *view);

/* Begins one of the batches of an update. Backward's seed is multiplied by `weight`, and its
 * gradients stay on this rank until the batch that `is_last`. */
void dpt_optimizer_accumulate(dpt_optimizer *optimizer, double weight, bool is_last);

/* Whether the update has had earlier batches, and this one no backward pass yet. */
bool dpt_optimizer_is_carrying(const dpt_optimizer *optimizer);

/* A guarded step changes nothing if the gradients, or a loss behind them on any rank, are not
 * finite. Each leaves a health report of three numbers, which are finite if these are: the summed
 * gradients, this rank's losses and this rank's own gradients. */
enum { DPT_HEALTH_OF_SUMS, DPT_HEALTH_OF_OWN_LOSS, DPT_HEALTH_OF_OWN_GRADIENTS, DPT_HEALTH_SIZE };
dpt_status dpt_optimizer_guard(dpt_optimizer *optimizer, bool is_guarded);

/* The report of the last step, once; empty if there is none. */
dpt_tensor dpt_optimizer_take_health(dpt_optimizer *optimizer);

/* Applies the gradients and clears them, in one pass that leaves frozen parameters alone. `step`
 * counts from 1. It waits for the device only after terms or freezing have changed. */
dpt_status dpt_optimizer_step(dpt_optimizer *optimizer, double rate, int64_t step);

#endif
