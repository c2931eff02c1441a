/* Small notices between ranks of the whole job, outside the order of its collectives. The caller
 * holds the lock, or knows that there is no watchdog. One that cannot be delivered is dropped. */
#ifndef DPT_DIST_CONTROL_H
#define DPT_DIST_CONTROL_H

typedef enum dpt_control_tag {
    DPT_FAILURE_TAG = 1,
    DPT_QUESTION_TAG,
    DPT_ANSWER_TAG,
    DPT_PROBE_TAG,
    DPT_ECHO_TAG,
} dpt_control_tag;

/* MPI may read the bytes later, so they must be static. */
void dpt_control_post(int rank, dpt_control_tag tag, const void *bytes, int count);

/* Returns the sender, or -1 if nothing has come. */
int dpt_control_collect(dpt_control_tag tag, void *bytes, int count);

#endif
