/* What the core and a back end in a shared library give each other. The core links nothing of the
 * plug-in's, and the plug-in nothing of the core's. */
#ifndef DPT_BACKEND_PLUGIN_H
#define DPT_BACKEND_PLUGIN_H

#include "backend/kernels.h"

/* Raise it with any change to these tables, or to the types that they use. */
enum { DPT_PLUGIN_VERSION = 5 };

typedef struct dpt_plugin_services {
    void (*error_set)(const char *message);
    const char *(*error_message)(void);
    dpt_status (*tensor_create)(dpt_tensor *tensor, dpt_device *device, dpt_dtype dtype,
                                const dpt_shape *shape);
    void (*tensor_release)(dpt_tensor *tensor);
} dpt_plugin_services;

typedef struct dpt_plugin {
    int version; /* first in every version */
    /* A line with the versions of the libraries and the driver, which needs no card. Once attention
     * has run, further lines say which form it took. */
    const char *(*describe)(void);
    /* Fails with the reason, such as a missing or old driver, unless there is at least one. */
    dpt_status (*count_cards)(int *count);
    /* A line such as dpt_device's `description`, valid until the next call. It opens nothing. */
    dpt_status (*describe_card)(int index, const char **description);
    /* A process has one card: the same index gives the same device, and another is refused. */
    dpt_status (*open_card)(int index, dpt_device **device);
    /* Waits for queued work and leaves the link. It frees nothing else, so an exit handler may call
     * it after those of the card's libraries have run. */
    void (*close_card)(void);
} dpt_plugin;

/* The one symbol that a plug-in exports. It only stores `services`, which live for ever. */
#define DPT_PLUGIN_ENTRY "dpt_plugin_open"
typedef const dpt_plugin *dpt_plugin_entry(const dpt_plugin_services *services);

#endif
