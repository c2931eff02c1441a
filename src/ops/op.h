/* How an op is declared, and how it is applied.
 *
 * One declaration gives an op's arguments, checks, shape rule, forward and backward. The Lua
 * binding, type promotion, shape-only runs, profiling and the tape all work from it. */
#ifndef DPT_OPS_OP_H
#define DPT_OPS_OP_H

#include "backend/kernels.h"

typedef struct dpt_call dpt_call;

/* An integer setting that the caller left out. */
#define DPT_UNSET INT64_MIN

typedef struct dpt_padding {
    bool is_same;
    int64_t cells[2]; /* on each side, by height and width */
} dpt_padding;

typedef enum dpt_setting_type {
    DPT_SETTING_INTEGER, /* int64_t */
    DPT_SETTING_NUMBER,  /* double */
    DPT_SETTING_BOOLEAN, /* bool */
    DPT_SETTING_PAIR,    /* int64_t[2] */
    DPT_SETTING_LIST,    /* dpt_shape */
    DPT_SETTING_PADDING, /* dpt_padding */
} dpt_setting_type;

/* A field of an op's settings struct. */
typedef struct dpt_setting {
    const char *name;
    dpt_setting_type type;
    size_t offset;
    bool is_required;
} dpt_setting;

#define DPT_OPTIONAL(structure, field, type)                                                       \
    { #field, (type), offsetof(structure, field), false }
#define DPT_REQUIRED(structure, field, type)                                                       \
    { #field, (type), offsetof(structure, field), true }

enum { DPT_MAX_INPUTS = 7, DPT_MAX_SETTINGS = 6, DPT_SETTINGS_BYTES = 256, DPT_FACTORS = 2 };

typedef struct dpt_settings {
    _Alignas(double) char bytes[DPT_SETTINGS_BYTES];
} dpt_settings;

/* What is done about the inputs' types before the op sees them. The result has that type too. */
typedef enum dpt_typing {
    /* Floats only. The first input and the `companions` become bf16 if any of them is, and the
     * others f32. So a layer computes in the type of its activations. */
    DPT_AS_LAYER,
    DPT_AS_PRODUCT,       /* the same, but integers are cast too */
    DPT_FLOAT_AND_LABELS, /* a float, then integers, which become i32; the result is f32 */
    DPT_AS_FLOAT,         /* the highest float among them, or f32 */
    DPT_AS_NUMBERS,       /* the highest among them, and at least i32 */
    DPT_AS_COMMON,        /* the highest among them */
} dpt_typing;

#define DPT_KEEP(input) (1U << (input))
#define DPT_KEEP_OUTPUT DPT_KEEP(DPT_MAX_INPUTS)

typedef struct dpt_op {
    const char *name;
    int variant; /* tells apart ops that share their functions */

    const char *inputs[DPT_MAX_INPUTS];
    int optional_inputs; /* how many, at the end, may be left out */
    bool takes_list;     /* any number of inputs instead, given as one list */
    bool takes_numbers;  /* a number may stand for an input */
    bool is_method;      /* also a method of tensors */
    dpt_typing typing;
    unsigned companions; /* a bit for each such input */

    dpt_setting settings[DPT_MAX_SETTINGS];
    int positional_settings; /* how many come before the table of options */
    const void *defaults;    /* the settings struct */
    size_t settings_bytes;

    /* What backward reads. The rest keep their shapes and types, but not their elements. */
    unsigned keeps;

    /* Checks the arguments and sets the output's shape. It may change the output's type from that
     * of the first input, what is kept, and the settings. It reads no elements. */
    dpt_status (*check)(dpt_call *call);
    /* Fills the output. Without it, the output shares the first input's elements. */
    dpt_status (*forward)(dpt_call *call);
    /* Fills the output again, from the inputs in `repeat_reads`. Only for an op whose forward draws
     * numbers or changes something. */
    dpt_status (*repeat)(dpt_call *call);
    unsigned repeat_reads;
    /* Passes gradients to the inputs that want them. It may take `dy` or, if that is the sole
     * owner, overwrite it. Without it, the op is not differentiable. */
    dpt_status (*backward)(dpt_call *call, dpt_tensor *dy);
    /* Only for a product of the first DPT_FACTORS inputs: two for each multiply-add of forward. The
     * gradient of each factor takes as many. A sole input holds both factors. */
    double (*flops)(dpt_call *call);
    /* These two are optional, and serve estimates of memory. The first gives the bytes that a pass
     * takes on `device` besides its arguments and its result. The second creates `saved`, where
     * that is of an activation's size. */
    double (*scratch_bytes)(dpt_call *call, const dpt_device *device, bool is_backward);
    dpt_status (*create_saved)(dpt_call *call);
} dpt_op;

/* Sets both fields that describe an op's settings struct. */
#define DPT_DEFAULTS(object)                                                                       \
    .defaults = &(object),                                                                         \
    .settings_bytes = sizeof(object) + 0 * sizeof(struct {                                         \
                                           _Static_assert(sizeof(object) <= DPT_SETTINGS_BYTES,    \
                                                          "the settings are too large");           \
                                           char unused;                                            \
                                       })

typedef struct dpt_input {
    dpt_tensor value;        /* without history; empty if it was left out */
    struct dpt_node *source; /* where its gradient goes, if that is wanted */
    uint64_t version;
    dpt_dtype given_dtype; /* before any cast; its gradient has this type and device */
    dpt_device *given_device;
    bool is_recomputed; /* its elements are gone, and are to be had from `source` */
} dpt_input;

/* One application of an op. The tape keeps it from forward to backward. */
struct dpt_call {
    const dpt_op *op;
    dpt_device *device;
    const dpt_kernels *kernels;
    bool is_recorded; /* backward may follow */
    unsigned keeps;
    bool is_cheap_to_repeat; /* from what it keeps anyway, so no later call keeps its output */
    dpt_settings settings;
    dpt_tensor output;
    uint64_t output_version;
    dpt_tensor saved; /* anything else that forward leaves for backward */
    int input_count;
    dpt_input *inputs;
};

static inline const dpt_tensor *dpt_call_input(const dpt_call *call, int index) {
    return &call->inputs[index].value;
}

static inline void *dpt_call_settings(dpt_call *call) {
    return call->settings.bytes;
}

static inline bool dpt_call_wants(const dpt_call *call, int index) {
    return call->inputs[index].source != NULL;
}

/* Whether DPT_KEEP bits cover an input. A list is one argument. */
static inline bool dpt_call_is_among(const dpt_call *call, int index, unsigned inputs) {
    return inputs & DPT_KEEP(call->op->takes_list ? 0 : index);
}

static inline unsigned dpt_op_repeat_reads(const dpt_op *op) {
    return op->repeat ? op->repeat_reads : DPT_KEEP_OUTPUT - 1;
}

/* Makes the output of a recorded call again, to the bit. */
dpt_status dpt_op_repeat(dpt_call *call);

/* Where a kernel is to put an input's gradient, which spares a copy when there is one to add to. */
dpt_status dpt_call_target(dpt_call *call, int index, dpt_target *target);

/* The same for an input of dy's shape and type. A first gradient goes in dy's own elements, if
 * nobody else can see them. */
dpt_status dpt_call_target_reusing(dpt_call *call, int index, const dpt_tensor *dy,
                                   dpt_target *target);

/* Adds `gradient`, of any float type, to an input's if that is wanted, and releases it. */
dpt_status dpt_call_give(dpt_call *call, int index, dpt_tensor *gradient);

/* Room for a result of dy's shape: dy's own elements if nobody else can see them. */
dpt_status dpt_call_reuse(const dpt_tensor *dy, dpt_tensor *result);

/* The public ops, ended by NULL. */
extern const dpt_op *const dpt_ops[];

/* `inputs` has an empty tensor for each that is left out. `settings` is the op's struct, or NULL
 * for its defaults. Messages begin with the op's name. */
dpt_status dpt_op_apply(const dpt_op *op, const dpt_tensor *inputs, int count, const void *settings,
                        dpt_tensor *output);

/* Whether ops accept placeholders, for which they only check and work out shapes. Returns what it
 * was before. */
bool dpt_op_set_tracing(bool is_tracing);

/* Fails for a placeholder outside tracing, where its lack of data would be a silent mistake. */
dpt_status dpt_op_check_usable(const dpt_tensor *tensor);

/* The tensor in another type, or on another device too; its own elements if nothing changes. Only
 * the last is recorded. */
dpt_status dpt_op_cast(const dpt_tensor *x, dpt_dtype dtype, dpt_tensor *y);
dpt_status dpt_op_bring(const dpt_tensor *x, dpt_device *device, dpt_dtype dtype, dpt_tensor *y);
dpt_status dpt_op_convert(const dpt_tensor *x, dpt_device *device, dpt_dtype dtype, dpt_tensor *y);

/* A tensor with `value` throughout, which the type must be able to hold. */
dpt_status dpt_op_full(dpt_tensor *y, dpt_device *device, dpt_dtype dtype, const dpt_shape *shape,
                       double value);

#endif
