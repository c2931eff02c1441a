/* A graph of cuDNN's operations other than convolutions, as its manual defines them. */
#ifndef STAND_INS_GRAPH_H
#define STAND_INS_GRAPH_H

#include "views.h"

typedef struct stand_in_tensor {
    stand_in_view view; /* its data is set for an execution */
    int64_t uid;
    int64_t alignment; /* 0 if there is no such tensor */
    bool is_virtual;
    bool is_by_value;
    float value; /* if so */
} stand_in_tensor;

typedef enum stand_in_action {
    STAND_IN_NO_ACTION,
    STAND_IN_MULTIPLY,
    STAND_IN_SUBTRACT,
    STAND_IN_EXPONENTIAL,
    STAND_IN_IDENTITY,
    STAND_IN_SUM,
    STAND_IN_MATMUL,
    STAND_IN_RESHAPE,
    STAND_IN_ATTEND, /* reads Q, K, V and a scale, and its second result is the statistics */
} stand_in_action;

enum {
    STAND_IN_FIRST,
    STAND_IN_SECOND,
    STAND_IN_THIRD,
    STAND_IN_FOURTH,
    STAND_IN_RESULT,
    STAND_IN_SECOND_RESULT,
    STAND_IN_PORTS,
};

typedef struct stand_in_node {
    stand_in_action action;
    stand_in_tensor ports[STAND_IN_PORTS];
} stand_in_node;

enum { STAND_IN_MAX_NODES = 24 };

typedef struct stand_in_graph {
    int64_t count;
    stand_in_node nodes[STAND_IN_MAX_NODES]; /* each after those whose results it reads */
} stand_in_graph;

/* Device memory must be revealed. */
void stand_in_graph_run(const stand_in_graph *graph);

#endif
