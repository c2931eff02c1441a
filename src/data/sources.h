/* The kinds of source. Each function may leave a source behind when it fails, for the caller to
 * release. Those that take a catalog take its contents. */
#ifndef DPT_DATA_SOURCES_H
#define DPT_DATA_SOURCES_H

#include "data/catalog.h"
#include "data/source.h"

/* Random square RGB images, as many as ImageNet has for training. */
dpt_status dpt_source_create_synthetic(int64_t side, int32_t classes, dpt_source **source);

/* The pair of MNIST-style files whose names start with `split`, such as "t10k". */
dpt_status dpt_source_open_idx(const char *folder, const char *split, dpt_source **source);

/* Image files. `list` is the file that the catalog's lines are of, or NULL. */
dpt_status dpt_source_create_files(dpt_catalog *catalog, const char *list, dpt_source **source);

/* TFRecord shards. A key that is NULL is looked for among the usual ones. */
dpt_status dpt_source_create_records(dpt_catalog *catalog, const char *input_key,
                                     const char *target_key, dpt_source **source);

/* The key of such a source's targets, or NULL if it has none. */
const char *dpt_source_records_target_key(const dpt_source *source);

enum { DPT_MAX_CIFAR_FILES = 16 };

/* CIFAR-10 has one byte of labels in a record, and CIFAR-100 two. */
dpt_status dpt_source_open_cifar(const char *const *paths, int64_t count, int label_bytes,
                                 dpt_source **source);

typedef struct dpt_array_request {
    int64_t parts; /* at least 1 */
    int inputs, fields;
    const char *const *names; /* of each field's array */
    const char *const *paths; /* of each field's file, part by part */
    bool has_labels;          /* a target of one number is a label, even if stored as a float */
    int64_t preloaded_parts;  /* as many as memory should hold at a time */
} dpt_array_request;

dpt_status dpt_source_open_arrays(const dpt_array_request *request, dpt_source **source);

/* Samples in memory. The caller writes all of each field's rows to `rows`. */
dpt_status dpt_source_create_memory(const dpt_layout *layout, int64_t count, void **rows,
                                    dpt_source **source);

/* How a view differs from its parent. A zeroed one changes nothing. */
typedef struct dpt_view {
    int64_t count;
    const int64_t *samples; /* `count` of the parent's, ascending */
    /* With classes, each label less the offset must be below their number. It then becomes its
     * entry among `labels`, if there are any. */
    int32_t classes, label_offset;
    const int32_t *labels;
} dpt_view;

/* Copies the view's lists, and keeps the parent alive. */
dpt_status dpt_source_create_view(dpt_source *parent, const dpt_view *view, dpt_source **source);

#endif
