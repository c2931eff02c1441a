/* What the files behind dptlua.h share. */
#ifndef DPT_API_HOST_H
#define DPT_API_HOST_H

#include "dptlua.h"
#include "lua/binding.h"

struct dptlua_runtime {
    lua_State *state;
    bool owns_state;
    int calls;            /* of dptlua_runtime_call, in progress */
    dptlua_model *models; /* a list */
};

/* Returns DPTLUA_FAILED, with a message that names the function, unless `condition` holds. */
#define DPT_HOST_REQUIRE(condition, complaint)                                                     \
    do {                                                                                           \
        if (!(condition)) {                                                                        \
            return DPT_FAIL(DPTLUA_FAILED, "%s: %s", __func__, complaint);                         \
        }                                                                                          \
    } while (0)

static inline dptlua_status dpt_host_status(dpt_status status) {
    return status == DPT_OK ? DPTLUA_OK : DPTLUA_FAILED;
}

/* Before each runtime is made, and after the last is destroyed. */
dpt_status dpt_host_join_job(void);
void dpt_host_leave_job(void);

/* Calls `body` in protected mode, with `request` as a light userdata. Leaves the stack as it was.
 */
dptlua_status dpt_host_protect(dptlua_runtime *runtime, lua_CFunction body, void *request);

/* Pushes a tensor with the same elements. May raise a Lua error. */
void dpt_host_push_tensor(lua_State *L, const dptlua_tensor *tensor);

/* Makes a host's tensor of the tensor or number at `index`, or raises an error that calls the value
 * "`kind` `position` of `function`". */
dptlua_tensor *dpt_host_read_tensor(lua_State *L, int index, const char *kind, int position,
                                    const char *function);

/* Releases the tensors, and sets their places to NULL. */
void dpt_host_release_tensors(dptlua_tensor **tensors, int count);

/* Makes the runtime's models unusable. Their handles stay the host's to destroy. */
void dpt_host_unload_models(dptlua_runtime *runtime);

#endif
