/* The part of cuDNN that serves graphs of attention. The real library checks their descriptors, but
 * cannot finish a plan without a card, so from the heuristics on there is one made-up engine. */
#ifndef STAND_INS_CUDNN_GRAPHS_H
#define STAND_INS_CUDNN_GRAPHS_H

#include "cudnn_descriptors.h"

/* What a descriptor of this kind does, until a setting says more. */
stand_in_action stand_in_action_of(cudnnBackendDescriptorType_t kind);

/* These take the settings that they know, and say whether they did. The second is for a setting
 * whose value is a descriptor, and is given what that one holds. */
bool stand_in_node_take_value(stand_in_node *node, cudnnBackendAttributeName_t name,
                              const void *value);
bool stand_in_node_take_part(stand_in_node *node, cudnnBackendAttributeName_t name,
                             const stand_in_tensor *tensor, const stand_in_node *settings);

/* An empty one, which lives for ever. */
stand_in_graph *stand_in_graph_create(void);

/* In the place of cudnnBackendFinalize and cudnnBackendGetAttribute. `count` is not NULL. */
cudnnStatus_t stand_in_engine_finalize(cudnnBackendDescriptorType_t kind,
                                       stand_in_operation *operation);
cudnnStatus_t stand_in_engine_get(const stand_in_operation *operation,
                                  cudnnBackendAttributeName_t name, int64_t *count, void *values);

/* In the place of cudnnBackendExecute. */
cudnnStatus_t stand_in_engine_execute(const stand_in_operation *operation,
                                      const stand_in_pack *pack, cudaStream_t stream);

#endif
