/* Attention as batched matrix products around our own softmax. Scores take room by the square of
 * the tokens, so heads go through it a group at a time. Scores are f32 whatever the activations
 * are; weights and the scores' gradients are operands, and so are rounded like activations. */
#include "backend/cuda/attention_products.h"

/* Some 50 heads of 577 tokens, which fill any card. */
enum { MOST_SCRATCH = 256 << 20 };

/* The first of each kind are all that forward needs. */
enum { GRADIENT = DPT_QKV_SECTIONS, RESULT, FEATURE_MATRICES };
enum { SCORES, WEIGHTS, DWEIGHTS, DSCORES, SCORE_MATRICES };

typedef struct room {
    dpt_head_group group;
    dpt_tensor features[FEATURE_MATRICES]; /* [count, tokens, size] */
    dpt_tensor squares[SCORE_MATRICES];    /* [count, tokens, tokens] */
} room;

static void release_room(room *room) {
    for (int index = 0; index < FEATURE_MATRICES; index++) {
        dpt_tensor_release(&room->features[index]);
    }
    for (int index = 0; index < SCORE_MATRICES; index++) {
        dpt_tensor_release(&room->squares[index]);
    }
}

#define SCOPED_ROOM __attribute__((cleanup(release_room))) room

static int64_t all_heads(const dpt_attention *attention) {
    return attention->batch * attention->heads;
}

/* The size follows from the card's whole memory and not from what is free, so that bits repeat. */
static dpt_status make_room(const dpt_attention *attention, bool is_backward, room *room) {
    dpt_device *device = dpt_cuda_device();
    const dpt_dtype dtype = attention->qkv.dtype;
    const int features = is_backward ? FEATURE_MATRICES : GRADIENT;
    const int squares = is_backward ? SCORE_MATRICES : DWEIGHTS;
    const int64_t tokens = dpt_round_up(attention->tokens, DPT_HEAD_PADDING);
    const int64_t size = dpt_round_up(attention->head_size, DPT_HEAD_PADDING);
    const size_t element = dpt_dtype_size(dtype);
    const size_t head_bytes =
        tokens * (features * size * element + squares / 2 * tokens * (sizeof(float) + element));
    const int64_t budget = dpt_min((int64_t)device->segment_bytes, MOST_SCRATCH);
    const int64_t groups =
        dpt_ceil_div(all_heads(attention), dpt_max(budget / (int64_t)head_bytes, 1));
    const int64_t count = dpt_ceil_div(all_heads(attention), dpt_max(groups, 1));
    room->group = (dpt_head_group){attention, 0, count, tokens, size};
    for (int index = 0; index < squares; index++) {
        const bool is_operand = index == WEIGHTS || index == DSCORES;
        DPT_TRY(dpt_tensor_create(&room->squares[index], device, is_operand ? dtype : DPT_F32,
                                  &(dpt_shape){3, {count, tokens, tokens}}));
    }
    for (int index = 0; index < features; index++) {
        DPT_TRY(dpt_tensor_create(&room->features[index], device, dtype,
                                  &(dpt_shape){3, {count, tokens, size}}));
    }
    return DPT_OK;
}

static void advance(dpt_head_group *group) {
    group->first += group->count;
    group->count = dpt_min(group->count, all_heads(group->attention) - group->first);
}

static dpt_status multiply(dpt_product product, const dpt_tensor *a, const dpt_tensor *b,
                           const dpt_tensor *result) {
    return dpt_cuda_device()->kernels->matmul(&product, a, b, &(dpt_tensor){0},
                                              &(dpt_target){.tensor = *result});
}

/* The dot product of each row of `left` with each row of `right`. */
static dpt_status compare(const room *room, int left, int right, int square) {
    const dpt_head_group *group = &room->group;
    return multiply(
        (dpt_product){group->count, group->tokens, group->tokens, group->size, .transpose_b = true},
        &room->features[left], &room->features[right], &room->squares[square]);
}

typedef struct mixture {
    int square, features;
    bool is_transposed; /* the square's columns weigh the features, and not its rows */
    int through;        /* the features that the sums overwrite on their way */
} mixture;

static dpt_status mix(const room *room, mixture mixture, dpt_head_section to) {
    const dpt_head_group *group = &room->group;
    const dpt_tensor *sums = &room->features[mixture.through];
    DPT_TRY(multiply((dpt_product){group->count, group->tokens, group->size, group->tokens,
                                   .transpose_a = mixture.is_transposed},
                     &room->squares[mixture.square], &room->features[mixture.features], sums));
    return dpt_cuda_merge_heads(group, sums, to);
}

static dpt_status score(const room *room) {
    for (int index = 0; index < DPT_QKV_SECTIONS; index++) {
        const dpt_head_section from = {&room->group.attention->qkv, index, DPT_QKV_SECTIONS};
        DPT_TRY(dpt_cuda_split_heads(&room->group, from, &room->features[index]));
    }
    return compare(room, DPT_QUERY, DPT_KEY, SCORES);
}

dpt_status dpt_cuda_attend_by_products(const dpt_attention *attention) {
    SCOPED_ROOM room = {0};
    DPT_TRY(make_room(attention, false, &room));
    for (; room.group.count > 0; advance(&room.group)) {
        DPT_TRY(score(&room));
        DPT_TRY(dpt_cuda_weigh_scores(&room.group, &room.squares[SCORES], &room.squares[WEIGHTS]));
        DPT_TRY(mix(&room, (mixture){WEIGHTS, DPT_VALUE, false, DPT_QUERY},
                    (dpt_head_section){&attention->y, 0, 1}));
    }
    return DPT_OK;
}

dpt_status dpt_cuda_attend_backward_by_products(const dpt_attention *attention,
                                                const dpt_tensor *dy, const dpt_tensor *dqkv) {
    static const mixture gradients[DPT_QKV_SECTIONS] = {
        [DPT_QUERY] = {DSCORES, DPT_KEY, false, RESULT},
        [DPT_KEY] = {DSCORES, DPT_QUERY, true, RESULT},
        [DPT_VALUE] = {WEIGHTS, GRADIENT, true, RESULT},
    };
    SCOPED_ROOM room = {0};
    DPT_TRY(make_room(attention, true, &room));
    const dpt_score_gradient squares = {&room.squares[SCORES], &room.squares[DWEIGHTS],
                                        &room.squares[WEIGHTS], &room.squares[DSCORES]};
    for (; room.group.count > 0; advance(&room.group)) {
        DPT_TRY(score(&room));
        DPT_TRY(dpt_cuda_split_heads(&room.group, (dpt_head_section){dy, 0, 1},
                                     &room.features[GRADIENT]));
        DPT_TRY(compare(&room, GRADIENT, DPT_VALUE, DWEIGHTS));
        DPT_TRY(dpt_cuda_weigh_scores_backward(&room.group, &squares));
        for (int index = 0; index < DPT_QKV_SECTIONS; index++) {
            DPT_TRY(
                mix(&room, gradients[index], (dpt_head_section){dqkv, index, DPT_QKV_SECTIONS}));
        }
    }
    return DPT_OK;
}
