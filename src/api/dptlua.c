/* The calls that concern the whole process. */
#include "dptlua.h"

#include "api/host.h"
#include "dist/dist.h"

static struct { bool is_adopted, has_ended; } job;

const char *dptlua_version(void) {
    return DPT_VERSION;
}

const char *dptlua_error_message(void) {
    return dpt_error_message();
}

dptlua_status dptlua_error_set(const char *message) {
    DPT_HOST_REQUIRE(message, "the message is NULL");
    return DPT_FAIL(DPTLUA_FAILED, "%s", message);
}

dptlua_status dptlua_job_adopt(int communicator) {
    DPT_HOST_REQUIRE(dpt_dist_start_within(communicator) == DPT_OK, dpt_error_message());
    job.is_adopted = true;
    job.has_ended = false;
    return DPTLUA_OK;
}

dpt_status dpt_host_join_job(void) {
    /* Falling back on all ranks would wait for ever for those that the communicator left out. */
    DPT_REQUIRE(!job.has_ended, "the adopted job ended with its last runtime; call "
                                "dptlua_job_adopt again first");
    return dpt_dist_start();
}

void dpt_host_leave_job(void) {
    dpt_dist_leave();
    job.has_ended = job.is_adopted;
}

int dptlua_job_rank(void) {
    return dpt_dist_rank();
}

int dptlua_job_size(void) {
    return dpt_dist_size();
}

void dptlua_job_fail(const char *message, int exit_status) {
    dpt_dist_fail(message ? message : "the host failed", exit_status);
}
