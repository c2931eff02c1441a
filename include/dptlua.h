/* The C interface of dptlua, for C and C++ programs that host it.
 *
 * A runtime is a Lua 5.4 state in which `require "dptlua"` works. A job is the ranks that train
 * together: those that a launcher such as mpirun started, those of an adopted communicator, or else
 * this process alone. Runtimes that exist together share the job, the seed, the default device and
 * the threads. Make all calls from one thread.
 *
 * A function that returns a status survives errors in scripts, wrong arguments and failed
 * allocations. It then sets what it would have made to NULL, and dptlua_error_message says why. */
#ifndef DPTLUA_H
#define DPTLUA_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define DPTLUA_API __attribute__((visibility("default")))

struct lua_State;

typedef struct dptlua_runtime dptlua_runtime;
typedef struct dptlua_tensor dptlua_tensor;
typedef struct dptlua_model dptlua_model;

/* Later versions may add kinds of failure, so compare with DPTLUA_OK. */
typedef enum dptlua_status { DPTLUA_OK = 0, DPTLUA_FAILED } dptlua_status;

/* "MAJOR.MINOR.PATCH". */
DPTLUA_API const char *dptlua_version(void);

/* Why the last call failed, cut short if it is very long. Valid until the next call. */
DPTLUA_API const char *dptlua_error_message(void);

/* For a callback to give its reason: `return dptlua_error_set("...")`. Copies the message, and
 * returns DPTLUA_FAILED. */
DPTLUA_API dptlua_status dptlua_error_set(const char *message);

/* ---- The job ---- */

/* Makes the ranks of a communicator the job; pass MPI_Comm_c2f(communicator). Call it on all of
 * them, after starting MPI and while there is no runtime. The communicator is duplicated. The job
 * ends when its last runtime is destroyed; the host may then adopt again, or finalise MPI. */
DPTLUA_API dptlua_status dptlua_job_adopt(int communicator);

/* This process's rank, from 0, and the number of ranks: 0 and 1 while it is in no job. */
DPTLUA_API int dptlua_job_rank(void);
DPTLUA_API int dptlua_job_size(void);

/* Prints `message` to stderr once for the job. With several ranks it then ends them all with
 * `exit_status`, since the others would wait for this one for ever. With one rank it returns. */
DPTLUA_API void dptlua_job_fail(const char *message, int exit_status);

/* ---- Runtimes ---- */

/* Makes a runtime with Lua's standard libraries and a generational collector. Under a launcher the
 * first runtime joins the job, so every rank must make one. If that has to start MPI, MPI is
 * finalised when the process exits with success. */
DPTLUA_API dptlua_status dptlua_runtime_create(dptlua_runtime **runtime);

/* The same in the host's own state, which needs Lua's standard libraries. It sets no global and
 * leaves the collector's mode alone. Destroy the runtime before closing the state. */
DPTLUA_API dptlua_status dptlua_runtime_attach(struct lua_State *state, dptlua_runtime **runtime);

/* Scripts do not end the host's process. Wrong flags, --help and a signal that stops a run are
 * errors, a stall is only reported, and os.exit is an error unless the state is the host's. This
 * makes each end the process, as under the dptlua command. Call it before any script. */
DPTLUA_API dptlua_status dptlua_runtime_allow_exit(dptlua_runtime *runtime);

/* Closes the state, unless it is the host's. If MPI is the host's, destroying the last runtime
 * waits for the other ranks to do so. Does nothing for NULL, or from within a call on this runtime.
 */
DPTLUA_API void dptlua_runtime_destroy(dptlua_runtime *runtime);

/* Run a script. `arguments`, which NULL ends, become its `...` and its `arg`; there may be none. */
DPTLUA_API dptlua_status dptlua_runtime_run_file(dptlua_runtime *runtime, const char *path,
                                                 const char *const *arguments);
DPTLUA_API dptlua_status dptlua_runtime_run_code(dptlua_runtime *runtime, const char *code);

/* Calls the global function `name`. The arguments stay the caller's, who also owns the results.
 * Each result must be a tensor or a number, which arrives as an f32 tensor of rank 0. A tensor on
 * the CPU is shared, and one on a GPU is copied. Results beyond `result_count` are dropped. */
DPTLUA_API dptlua_status dptlua_runtime_invoke(dptlua_runtime *runtime, const char *name,
                                               dptlua_tensor *const *arguments, int argument_count,
                                               dptlua_tensor **results, int result_count);

enum { DPTLUA_MAX_CALLBACK_VALUES = 16 };

/* Borrows the script's arguments, converted as the results of dptlua_runtime_invoke are. `results`
 * has DPTLUA_MAX_CALLBACK_VALUES places, all NULL. The runtime takes over what is put there, so
 * retain an argument to return it. The script gets those before the first NULL. A failure becomes
 * an error in the script. A callback may use this interface, but must not throw. */
typedef dptlua_status dptlua_callback(void *context, dptlua_tensor *const *arguments,
                                      int argument_count, dptlua_tensor **results);

/* Makes a callback the global function `name`. */
DPTLUA_API dptlua_status dptlua_runtime_register(dptlua_runtime *runtime, const char *name,
                                                 dptlua_callback *callback, void *context);

/* The state, for all that Lua's own interface can do. */
DPTLUA_API struct lua_State *dptlua_runtime_state(dptlua_runtime *runtime);

/* Calls the function on the state's stack as lua_pcall does. If the function fails, it leaves one
 * string in place of it and its arguments: the message, and the lines of the script that led to
 * it. */
DPTLUA_API dptlua_status dptlua_runtime_call(dptlua_runtime *runtime, int argument_count,
                                             int result_count);

/* ---- Tensors: dense, row-major arrays in host memory. They belong to no runtime. ---- */

typedef enum dptlua_dtype { DPTLUA_F32 = 0, DPTLUA_BF16, DPTLUA_I32, DPTLUA_U8 } dptlua_dtype;

typedef struct dptlua_buffer {
    void *data; /* aligned for its type */
    dptlua_dtype dtype;
    int rank; /* from 0 to 8 */
    const int64_t *shape;
} dptlua_buffer;

/* Makes a tensor over the host's memory, so that each side sees what the other writes. The shape is
 * copied. `on_release(context)` is called once when neither the host nor a script refers to the
 * elements any more, and not if this fails; it must not use this interface. If it is NULL, keep the
 * memory until the tensor is released and the states that saw it are closed. */
DPTLUA_API dptlua_status dptlua_tensor_wrap(const dptlua_buffer *buffer, void (*on_release)(void *),
                                            void *context, dptlua_tensor **tensor);

/* The tensor's own elements and shape, valid until it is released. A model's parameter is the
 * exception: binding an optimizer moves it, and `data` is NULL once it has moved to a GPU. */
DPTLUA_API dptlua_buffer dptlua_tensor_buffer(const dptlua_tensor *tensor);

/* Each owner releases a tensor once, and retaining adds an owner. Both accept NULL. */
DPTLUA_API dptlua_tensor *dptlua_tensor_retain(dptlua_tensor *tensor);
DPTLUA_API void dptlua_tensor_release(dptlua_tensor *tensor);

/* ---- Models. Each rank uses its own, without the others. ---- */

/* Loads whatever dpt.load does. */
DPTLUA_API dptlua_status dptlua_model_load(dptlua_runtime *runtime, const char *path,
                                           dptlua_model **model);

/* The f32 outputs for a batch, which the caller owns. A u8 input of batch x height x width x
 * channels is images, and goes through the model's saved preprocessing; any other goes in as it is.
 */
DPTLUA_API dptlua_status dptlua_model_predict(dptlua_model *model, dptlua_tensor *input,
                                              dptlua_tensor **output);

/* Before or after its runtime is destroyed. Accepts NULL. */
DPTLUA_API void dptlua_model_destroy(dptlua_model *model);

#ifdef __cplusplus
}
#endif

#endif
