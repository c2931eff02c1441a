/* What the plug-in's C files give each other, beyond card.h. All of it belongs to the thread that
 * opened the card. */
#ifndef DPT_BACKEND_CUDA_PARTS_H
#define DPT_BACKEND_CUDA_PARTS_H

#include "backend/cuda/card.h"

enum { DPT_CUDA_MEGABYTE = 1 << 20 };

/* card.c. The first four are as in dpt_plugin. */
dpt_status dpt_cuda_count_cards(int *count);
dpt_status dpt_cuda_describe_card(int index, const char **description);
dpt_status dpt_cuda_open_card(int index, dpt_device **device);
void dpt_cuda_close_card(void);
int dpt_cuda_card_index(void);
/* Waits for the compute stream, and reports a bad label that its kernels have met. */
dpt_status dpt_cuda_synchronize_compute(void);
/* Waits for every stream, before something that queued work may use is freed. It leaves the error
 * message alone: a failure of the card or the link lasts, so a later call reports it. */
void dpt_cuda_drain(void);

/* device.c */
extern const dpt_device_table dpt_cuda_device_table;

/* link.c. Every wait of the host's goes through these, so that a failed link cannot hang it. */
extern const dpt_link_table dpt_cuda_link_table;
dpt_status dpt_cuda_wait_for_stream(dpt_stream stream);
dpt_status dpt_cuda_wait_for_event(cudaEvent_t event);
dpt_status dpt_cuda_query_event(cudaEvent_t event, bool *is_passed);
/* From joining until leaving, even after a failure. */
bool dpt_cuda_is_linked(void);
void dpt_cuda_leave_link(void);

/* conv.c and matmul.c. Each starts its library at the first call, and never stops it. */
dpt_status dpt_cuda_convolve(const dpt_window *window, const dpt_tensor *x,
                             const dpt_tensor *weight, const dpt_tensor *bias, const dpt_tensor *y);
dpt_status dpt_cuda_convolve_backward(const dpt_window *window, const dpt_tensor *x,
                                      const dpt_tensor *weight, const dpt_tensor *dy,
                                      const dpt_target *dx, const dpt_target *dweight);
dpt_status dpt_cuda_matmul(const dpt_product *product, const dpt_tensor *a, const dpt_tensor *b,
                           const dpt_tensor *bias, const dpt_target *c);

/* attention.c */
dpt_status dpt_cuda_attend(const dpt_attention *attention);
dpt_status dpt_cuda_attend_backward(const dpt_attention *attention, const dpt_tensor *dy,
                                    const dpt_tensor *dqkv);
/* Appends a line for each pass that has run in bf16, with the form that it last took. */
void dpt_cuda_describe_attention(char *text, size_t bytes);

/* Gives a target a sum of no terms. */
static inline dpt_status dpt_cuda_clear_target(const dpt_target *target) {
    return target->accumulate ? DPT_OK : dpt_cuda_device()->kernels->fill(&target->tensor, 0);
}

#endif
