/* What lies around and between attention's matrix products: moving heads to and from dense padded
 * matrices, and the softmax, with a team for each query. Whatever is padding is written as 0. */
#include "backend/cuda/attention_products.h"
#include "backend/cuda/kernels/divisor.cuh"
#include "backend/cuda/kernels/team.cuh"

namespace dpt {
namespace {

template <typename T> struct heads_task {
    T *packed; /* at the section's first column */
    T *dense;
    bool is_split;
    int64_t vectors, first_head, tokens, head_size, token_stride;
    divisor<uint64_t> row_vectors, padded_tokens, heads;
};

template <typename T, int N>
__global__ void __launch_bounds__(BLOCK_THREADS) heads_kernel(const heads_task<T> task) {
    for_own_items(task.vectors, [&](int64_t item) {
        int64_t rest = item;
        const int64_t column = divide(rest, task.row_vectors) * N;
        const int64_t token = divide(rest, task.padded_tokens);
        int64_t sample = task.first_head + rest;
        const int64_t head = divide(sample, task.heads);
        const bool is_padding = token >= task.tokens || column >= task.head_size;
        const int64_t offset =
            (sample * task.tokens + token) * task.token_stride + head * task.head_size + column;
        if (task.is_split) {
            store(task.dense + item * N,
                  is_padding ? repeated<N>(0.0F) : load<N>(task.packed + offset));
        } else if (!is_padding) {
            store(task.packed + offset, load<N>(task.dense + item * N));
        }
    });
}

dpt_status move_heads(const dpt_head_group *group, dpt_head_section section,
                      const dpt_tensor *dense, bool is_split) {
    const dpt_attention *attention = group->attention;
    const int64_t columns = attention->heads * attention->head_size;
    return with_float_lanes(
        dense->dtype, attention->head_size, are_aligned(section.packed),
        [&](auto type, auto width) {
            using T = decltype(type);
            constexpr int N = decltype(width)::value;
            const int64_t vectors = group->count * group->tokens * group->size / N;
            return launch(
                "attention_heads", heads_kernel<T, N>, spread_over(vectors),
                heads_task<T>{
                    data_of<T>(section.packed) + section.index * columns, data_of<T>(dense),
                    is_split, vectors, group->first, attention->tokens, attention->head_size,
                    section.sections * columns, divisor_of<uint64_t>(group->size / N),
                    divisor_of<uint64_t>(group->tokens), divisor_of<uint64_t>(attention->heads)});
        });
}

constexpr int SCORE_LANES = WIDE<float>;
static_assert(DPT_HEAD_PADDING % SCORE_LANES == 0);
using score_lanes = lanes<float, SCORE_LANES>;

struct score_rows {
    tiling plan;
    divisor<uint64_t> padded_tokens;
    int64_t tokens;
    float scale;
    const float *scores;
    float *log_sums; /* from the group's first head on */
};

score_rows rows_of(const dpt_head_group *group, const dpt_tensor *scores) {
    const dpt_attention *attention = group->attention;
    return {plan_teams({group->count * group->tokens, group->tokens, 1}, SCORE_LANES),
            divisor_of<uint64_t>(group->tokens),
            attention->tokens,
            dpt_attention_scale(attention),
            data_of<float>(scores),
            data_of<float>(&attention->log_sums) + group->first * attention->tokens};
}

struct query {
    float *log_sum; /* NULL if the row is padding */
    int64_t end;    /* the offset at which padding starts */
};

DPT_DEVICE query query_of(const score_rows &rows, const place &own) {
    int64_t head = own.outer;
    const int64_t token = divide(head, rows.padded_tokens);
    if (!own.is_inside || token >= rows.tokens) {
        return {nullptr, 0};
    }
    return {rows.log_sums + head * rows.tokens + token,
            own.outer * (int64_t)rows.padded_tokens.value + rows.tokens};
}

template <typename T> struct weigh_task {
    score_rows rows;
    T *weights;
};

template <typename T>
__global__ void __launch_bounds__(BLOCK_THREADS, 4) weigh_kernel(const weigh_task<T> task) {
    constexpr int N = SCORE_LANES;
    const score_rows &rows = task.rows;
    const place own = place_in<N>(rows.plan);
    const query row = query_of(rows, own);
    auto highs = repeated<N>(-INFINITY);
    for_own_values<N>(own, rows.scores, [&](const score_lanes &scores, int64_t offset) {
        DPT_EACH_LANE(lane, N) {
            highs[lane] = offset + lane < row.end ? fmaxf(highs[lane], scores[lane]) : highs[lane];
        }
    });
    const float highest =
        across_team(rows.plan, highs, [](float a, float b) { return fmaxf(a, b); });
    const auto raised = [&](float score) { return expf((score - highest) * rows.scale); };
    auto sums = repeated<N>(0.0F);
    for_own_values<N>(own, rows.scores, [&](const score_lanes &scores, int64_t offset) {
        DPT_EACH_LANE(lane, N) {
            sums[lane] += offset + lane < row.end ? raised(scores[lane]) : 0;
        }
    });
    const float sum = team_sum(rows.plan, sums);
    const float share = 1 / sum;
    for_own_values<N>(own, rows.scores, [&](score_lanes scores, int64_t offset) {
        DPT_EACH_LANE(lane, N) {
            scores[lane] = offset + lane < row.end ? raised(scores[lane]) * share : 0;
        }
        store(task.weights + offset, scores);
    });
    if (row.log_sum && own.member == 0) {
        *row.log_sum = highest * rows.scale + logf(sum);
    }
}

/* Calls use(weights, their gradients, offset) for the thread's share of its row. */
template <typename Use>
DPT_DEVICE void for_own_weights(const score_rows &rows, const place &own, const query &row,
                                const float *dweights, Use use) {
    constexpr int N = SCORE_LANES;
    constexpr int BATCH = 2;
    struct operands {
        packed<float, N> scores, dweights;
    };
    const float log_sum = row.log_sum ? *row.log_sum : 0;
    const auto fetch_both = [&](int64_t offset) {
        return operands{fetch<N>(rows.scores + offset), fetch<N>(dweights + offset)};
    };
    for_own_rows<BATCH>(own, fetch_both, [&](const operands &fetched, int64_t offset) {
        auto weights = unpack(fetched.scores);
        DPT_EACH_LANE(lane, N) {
            /* The rounding of a huge log sum must not give a weight above 1. */
            const float logarithm = weights[lane] * rows.scale - log_sum;
            weights[lane] = offset + lane < row.end ? expf(logarithm > 0 ? 0 : logarithm) : 0;
        }
        use(weights, unpack(fetched.dweights), offset);
    });
}

template <typename T> struct weigh_backward_task {
    score_rows rows;
    const float *dweights;
    T *weights, *dscores;
};

template <typename T>
__global__ void __launch_bounds__(BLOCK_THREADS, 4)
    weigh_backward_kernel(const weigh_backward_task<T> task) {
    constexpr int N = SCORE_LANES;
    const score_rows &rows = task.rows;
    const place own = place_in<N>(rows.plan);
    const query row = query_of(rows, own);
    auto sums = repeated<N>(0.0F);
    for_own_weights(rows, own, row, task.dweights,
                    [&](const score_lanes &weights, const score_lanes &gradients, int64_t) {
                        DPT_EACH_LANE(lane, N) {
                            sums[lane] += weights[lane] * gradients[lane];
                        }
                    });
    const float mean = team_sum(rows.plan, sums);
    const auto write = [&](const score_lanes &weights, score_lanes gradients, int64_t offset) {
        DPT_EACH_LANE(lane, N) {
            gradients[lane] = (gradients[lane] - mean) * weights[lane] * rows.scale;
        }
        store(task.weights + offset, weights);
        store(task.dscores + offset, gradients);
    };
    for_own_weights(rows, own, row, task.dweights, write);
}

dpt_status weigh(const score_rows &rows, const dpt_tensor *weights) {
    return with_float_type(weights->dtype, [&](auto type) {
        using T = decltype(type);
        return launch("attention_weights", weigh_kernel<T>, rows.plan.shape(),
                      weigh_task<T>{rows, data_of<T>(weights)});
    });
}

dpt_status weigh_backward(const score_rows &rows, const dpt_score_gradient *gradient) {
    return with_float_type(gradient->weights->dtype, [&](auto type) {
        using T = decltype(type);
        return launch("attention_weights_backward", weigh_backward_kernel<T>, rows.plan.shape(),
                      weigh_backward_task<T>{rows, data_of<float>(gradient->dweights),
                                             data_of<T>(gradient->weights),
                                             data_of<T>(gradient->dscores)});
    });
}

} // namespace
} // namespace dpt

dpt_status dpt_cuda_split_heads(const dpt_head_group *group, dpt_head_section from,
                                const dpt_tensor *dense) {
    return dpt::move_heads(group, from, dense, true);
}

dpt_status dpt_cuda_merge_heads(const dpt_head_group *group, const dpt_tensor *dense,
                                dpt_head_section to) {
    return dpt::move_heads(group, to, dense, false);
}

dpt_status dpt_cuda_weigh_scores(const dpt_head_group *group, const dpt_tensor *scores,
                                 const dpt_tensor *weights) {
    return dpt::weigh(dpt::rows_of(group, scores), weights);
}

dpt_status dpt_cuda_weigh_scores_backward(const dpt_head_group *group,
                                          const dpt_score_gradient *gradient) {
    return dpt::weigh_backward(dpt::rows_of(group, gradient->scores), gradient);
}
