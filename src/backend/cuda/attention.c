/* Chooses attention's form. The first use of a shape in bf16 plans cuDNN's fused form and tries it.
 * Whatever goes wrong there only leaves that shape to the matrix products. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "backend/cuda/attention_fused.h"
#include "backend/cuda/cache.h"
#include "backend/cuda/execution.h"
#include "backend/cuda/parts.h"

enum {
    /* Fewer leave most of an engine's tile empty, and are not worth a compilation. */
    FEWEST_FUSED_TOKENS = 32,
    FUSED_HEAD_MULTIPLE = 8, /* so that each head is aligned */
    REASON_BYTES = 160,
};

/* A plan that may not be used is left zeroed. */
typedef struct verdict {
    dpt_fused_plan plans[DPT_FUSED_PASSES];
    char reasons[DPT_FUSED_PASSES][REASON_BYTES];
} verdict;

static void destroy_verdict(void *stored) {
    verdict *verdict = stored;
    for (dpt_fused_pass pass = 0; pass < DPT_FUSED_PASSES; pass++) {
        dpt_fused_plan_release(&verdict->plans[pass]);
    }
    free(verdict);
}

static dpt_cache verdicts = {.destroy = destroy_verdict};

/* Of the last use of each pass in bf16. */
static struct {
    bool has_run;
    char reason[REASON_BYTES]; /* empty if it was fused */
} latest[DPT_FUSED_PASSES];

static dpt_status plan_and_try(const dpt_fused_problem *problem, dpt_fused_plan *plan) {
    dpt_engine_card card;
    DPT_TRY(dpt_execution_card(&card));
    DPT_TRY(dpt_fused_plan_create(card, problem, plan));
    return dpt_fused_try(plan, problem);
}

/* Backward is judged along with forward, while the step has yet to fill the card's memory. A
 * deterministic run fails for lack of it, since its bits would otherwise depend on what is free. */
static dpt_status judge(const dpt_attention *attention, verdict *verdict) {
    for (dpt_fused_pass pass = 0; pass < DPT_FUSED_PASSES; pass++) {
        const dpt_fused_problem problem = {attention->batch,
                                           attention->tokens,
                                           attention->heads,
                                           attention->head_size,
                                           pass,
                                           dpt_cuda_device()->arithmetic.is_deterministic};
        const dpt_status status = plan_and_try(&problem, &verdict->plans[pass]);
        if (status == DPT_OK) {
            continue;
        }
        dpt_cuda_drain();
        dpt_fused_plan_release(&verdict->plans[pass]);
        if (status == DPT_NO_MEMORY && problem.is_deterministic) {
            return status;
        }
        const char *message = dpt_error_message();
        snprintf(verdict->reasons[pass], REASON_BYTES, "%.*s", (int)strcspn(message, "\n"),
                 message);
    }
    return DPT_OK;
}

static dpt_status find_verdict(const dpt_attention *attention, const verdict **found) {
    const dpt_cache_key key = {{attention->batch, attention->tokens, attention->heads,
                                attention->head_size,
                                dpt_cuda_device()->arithmetic.is_deterministic}};
    *found = dpt_cache_find(&verdicts, &key);
    if (*found) {
        return DPT_OK;
    }
    verdict *made = calloc(1, sizeof *made);
    if (!made) {
        return DPT_FAIL_NO_MEMORY();
    }
    const dpt_status status = judge(attention, made);
    if (status != DPT_OK) {
        destroy_verdict(made);
        return status;
    }
    *found = made;
    return dpt_cache_store(&verdicts, &key, made);
}

/* Why the fused form is not even planned, or else NULL. */
static dpt_status find_obstacle(const dpt_attention *attention, bool are_gradients_aligned,
                                const char **obstacle) {
    const char *setting = getenv("DPTLUA_FUSED_ATTENTION");
    const bool is_off = setting && strcmp(setting, "off") == 0;
    DPT_REQUIRE(is_off || !setting || !*setting || strcmp(setting, "on") == 0,
                "DPTLUA_FUSED_ATTENTION must be on or off, not \"%s\"", setting);
    *obstacle = NULL;
    if (is_off) {
        *obstacle = "DPTLUA_FUSED_ATTENTION is off";
    } else if (attention->tokens < FEWEST_FUSED_TOKENS ||
               attention->head_size % FUSED_HEAD_MULTIPLE != 0) {
        *obstacle = "the shape does not suit the fused form";
    } else if (!are_gradients_aligned || !dpt_execution_is_aligned(&attention->qkv) ||
               !dpt_execution_is_aligned(&attention->y) ||
               !dpt_execution_is_aligned(&attention->log_sums)) {
        *obstacle = "a tensor is not aligned";
    }
    return DPT_OK;
}

/* The plan is NULL if the products are to be used. */
static dpt_status choose(const dpt_attention *attention, dpt_fused_pass pass,
                         bool are_gradients_aligned, const dpt_fused_plan **plan) {
    *plan = NULL;
    if (attention->qkv.dtype != DPT_BF16 || attention->batch == 0) {
        return DPT_OK;
    }
    const char *reason = NULL;
    DPT_TRY(find_obstacle(attention, are_gradients_aligned, &reason));
    if (!reason) {
        const verdict *verdict = NULL;
        DPT_TRY(find_verdict(attention, &verdict));
        *plan = verdict->plans[pass].engine.execution ? &verdict->plans[pass] : NULL;
        reason = verdict->reasons[pass];
    }
    latest[pass].has_run = true;
    snprintf(latest[pass].reason, REASON_BYTES, "%s", reason);
    return DPT_OK;
}

dpt_status dpt_cuda_attend(const dpt_attention *attention) {
    const dpt_fused_plan *plan = NULL;
    DPT_TRY(choose(attention, DPT_FUSED_FORWARD, true, &plan));
    return plan ? dpt_fused_attend(plan, attention) : dpt_cuda_attend_by_products(attention);
}

dpt_status dpt_cuda_attend_backward(const dpt_attention *attention, const dpt_tensor *dy,
                                    const dpt_tensor *dqkv) {
    const bool are_aligned = dpt_execution_is_aligned(dy) && dpt_execution_is_aligned(dqkv);
    const dpt_fused_plan *plan = NULL;
    DPT_TRY(choose(attention, DPT_FUSED_BACKWARD, are_aligned, &plan));
    return plan ? dpt_fused_attend_backward(plan, attention, dy, dqkv)
                : dpt_cuda_attend_backward_by_products(attention, dy, dqkv);
}

void dpt_cuda_describe_attention(char *text, size_t bytes) {
    static const char *const names[DPT_FUSED_PASSES] = {"forward", "backward"};
    for (dpt_fused_pass pass = 0; pass < DPT_FUSED_PASSES; pass++) {
        const size_t used = strlen(text);
        const char *reason = latest[pass].reason;
        if (latest[pass].has_run) {
            snprintf(text + used, bytes - used, "\nAttention in bf16, %s: %s%s", names[pass],
                     *reason ? "matrix products, since " : "fused by cuDNN", reason);
        }
    }
}
