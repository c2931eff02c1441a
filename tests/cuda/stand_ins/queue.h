/* How the kernel emulator puts a launch on a stand-in stream. */
#ifndef STAND_INS_QUEUE_H
#define STAND_INS_QUEUE_H

#include <cuda_runtime_api.h>
#include <stdbool.h>

#ifdef __cplusplus
extern "C" {
#endif

/* `run` is called once, when the stream drains, and frees the closure. Device memory is readable
 * during the call, by the calling thread alone. That may be another thread than the one that queued
 * the launch, but two launches never run at once. */
void stand_in_enqueue(cudaStream_t stream, void (*run)(void *closure), void *closure);

/* Whether work is only counted. Then `run` is called at once, and must only free the closure. */
bool stand_in_skips_work(void);

/* For the trace: what the launches from now on are for, and how many bytes of tensors they read and
 * write in all. `purpose` is a static string, or NULL when they are over. */
void stand_in_announce(const char *purpose, size_t bytes);

#ifdef __cplusplus
}
#endif

#endif
