/* Batch normalisation, fused with a residual sum and ReLU. Each of the four passes reads its
 * activations once. Their launch bounds say how many blocks must fit a multiprocessor; unasked,
 * ptxas spills registers to fit one more. */
#include "backend/cuda/kernels/families.cuh"
#include "backend/cuda/kernels/fold.cuh"
#include "backend/norm_statistics.h"

namespace dpt {
namespace {

int64_t channels_of(const dpt_tensor *x) {
    return x->shape.dims[x->shape.rank - 1];
}

dpt_axis rows_of(const dpt_tensor *x) {
    return {1, dpt_shape_product(&x->shape, 0, x->shape.rank - 1), channels_of(x)};
}

/* Means are kept as distances from the channel's first value, and squares about those means, so
 * that a large mean swamps neither. */
struct moments_fold {
    struct state {
        float count, mean, squares;
    };
    any_tensor x;
    int64_t rows, channels;
    float *moments;
    dpt_norm_arrays arrays; /* without coefficients if other ranks must be heard first */

    DPT_DEVICE state none() const {
        return {};
    }
    /* Chan's rule. */
    DPT_DEVICE state join(state a, state b) const {
        const float count = a.count + b.count;
        const float difference = b.mean - a.mean;
        const float shift = difference * (b.count / fmaxf(count, 1));
        return {count, a.mean + shift, a.squares + b.squares + shift * (difference * a.count)};
    }
    DPT_DEVICE void finish(int64_t channel, state all) const {
        const float first = rows > 0 ? load_floats<1>(x, channel)[0] : 0;
        moments[DPT_MOMENT_COUNT * channels + channel] = (float)rows;
        moments[DPT_MOMENT_MEAN * channels + channel] = first + all.mean;
        moments[DPT_MOMENT_SQUARES * channels + channel] = all.squares;
        if (arrays.coefficients) {
            dpt_norm_settle(&arrays, channel);
        }
    }
};

/* Each thread sums about its own first row. That row is among the few that it sums, so even an
 * outlier there cancels few bits. */
template <typename T, int N>
__global__ void __launch_bounds__(BLOCK_THREADS, 2)
    moments_kernel(const reduction_task<moments_fold, const T *> task) {
    const place own = place_in<N>(task.job.plan);
    auto states = repeated<N>(task.job.fold.none());
    if (own.begin < own.end) {
        const auto first = fetch<N>(task.input + own.column);
        const auto pivot = load<N>(task.input + own.begin);
        auto sums = repeated<N>(0.0F);
        auto squares = repeated<N>(0.0F);
        int count = 0;
        for_own_values<N>(own, task.input, [&](const lanes<float, N> &values, int64_t) {
            DPT_EACH_LANE(lane, N) {
                const float difference = values[lane] - pivot[lane];
                sums[lane] += difference;
                squares[lane] += difference * difference;
            }
            count++;
        });
        const auto origin = unpack(first);
        const float share = 1 / (float)count;
        DPT_EACH_LANE(lane, N) {
            const float offset = sums[lane] * share;
            states[lane] = {(float)count, pivot[lane] - origin[lane] + offset,
                            dpt_relu(squares[lane] - offset * sums[lane])};
        }
    }
    conclude(task.job, own, states);
}

dpt_status norm_moments(const dpt_norm_state *state, const dpt_tensor *x, const dpt_tensor *moments,
                        const dpt_tensor *coefficients) {
    const dpt_axis axis = rows_of(x);
    const moments_fold fold = {any_of(x), axis.length, axis.inner, data_of<float>(moments),
                               dpt_norm_arrays_of(state, moments, coefficients)};
    return with_float_lanes(x->dtype, axis.inner, are_aligned(x), [&](auto type, auto width) {
        using T = decltype(type);
        constexpr int N = decltype(width)::value;
        return run_reduction<N>("norm_moments", moments_kernel<T, N>, axis, fold,
                                data_of<const T>(x));
    });
}

/* A few doubles for each channel cost nothing beside the launch. */
__global__ void __launch_bounds__(BLOCK_THREADS) coefficients_kernel(const dpt_norm_arrays arrays) {
    for_own_items(arrays.channels, [&](int64_t channel) { dpt_norm_settle(&arrays, channel); });
}

dpt_status norm_coefficients(const dpt_norm_state *state, const dpt_tensor *moments,
                             const dpt_tensor *coefficients) {
    const dpt_norm_arrays arrays = dpt_norm_arrays_of(state, moments, coefficients);
    return launch("norm_coefficients", coefficients_kernel, spread_over(arrays.channels), arrays);
}

template <int N> struct normalisation {
    lanes<float, N> mean, scale, shift;

    DPT_DEVICE normalisation(const tiling &plan, const place &own, const float *coefficients)
        : mean(own_channels<N>(plan, own, coefficients, DPT_NORM_MEAN)),
          scale(own_channels<N>(plan, own, coefficients, DPT_NORM_SCALE)),
          shift(own_channels<N>(plan, own, coefficients, DPT_NORM_SHIFT)) {
    }

    DPT_DEVICE float of(float x, int lane) const {
        return dpt_norm_value(x, mean[lane], scale[lane], shift[lane]);
    }
};

template <typename T> struct apply_task {
    tiling plan;
    const T *x, *residual;
    const float *coefficients;
    float lowest;
    T *y;
};

template <typename T, int N>
__global__ void __launch_bounds__(BLOCK_THREADS, 2) apply_kernel(const apply_task<T> task) {
    constexpr int BATCH = 4;
    struct operands {
        packed<T, N> x, residual;
    };
    const place own = place_in<N>(task.plan);
    const normalisation<N> norm(task.plan, own, task.coefficients);
    const auto fetch_both = [&](int64_t offset) {
        operands fetched = {fetch<N>(task.x + offset), {}};
        if (task.residual) {
            fetched.residual = fetch<N>(task.residual + offset);
        }
        return fetched;
    };
    for_own_rows<BATCH>(own, fetch_both, [&](const operands &fetched, int64_t offset) {
        auto values = unpack(fetched.x);
        const auto residual = unpack(fetched.residual);
        DPT_EACH_LANE(lane, N) {
            const float value = norm.of(values[lane], lane) + residual[lane];
            values[lane] = value < task.lowest ? task.lowest : value;
        }
        store(task.y + offset, values);
    });
}

dpt_status norm_apply(const dpt_tensor *x, const dpt_tensor *coefficients,
                      const dpt_tensor *residual, bool relu, const dpt_tensor *y) {
    const bool is_aligned = are_aligned(x, coefficients, residual, y);
    return with_float_lanes(x->dtype, channels_of(x), is_aligned, [&](auto type, auto width) {
        using T = decltype(type);
        constexpr int N = decltype(width)::value;
        const tiling plan = plan_tiling(rows_of(x), N, STREAMING<N>);
        return launch("norm_apply", apply_kernel<T, N>, plan.shape(),
                      apply_task<T>{plan, data_of<T>(x), data_of<T>(residual),
                                    data_of<float>(coefficients), relu ? 0 : -INFINITY,
                                    data_of<T>(y)});
    });
}

/* What both halves of the backward pass read. */
template <typename T> struct gradient_input {
    const T *x, *dy;
    const float *coefficients;
    bool relu;
    const T *y; /* these two are for the first half, if ReLU's mask comes from y */
    T *masked;
};

template <typename T> gradient_input<T> input_of(const dpt_norm_gradient *gradient) {
    return {data_of<T>(&gradient->x),
            data_of<T>(&gradient->dy),
            data_of<float>(&gradient->coefficients),
            gradient->relu,
            nullptr,
            nullptr};
}

bool is_aligned(const dpt_norm_gradient *gradient) {
    return are_aligned(&gradient->x, &gradient->dy, &gradient->coefficients);
}

/* Calls use(dy where ReLU let it through, x less its mean, offset) for the thread's rows. */
template <int N, typename T, typename Use>
DPT_DEVICE void for_own_gradients(const place &own, const gradient_input<T> &input,
                                  const normalisation<N> &norm, Use use) {
    /* Only two blocks fit a multiprocessor, so each must keep much in flight. */
    constexpr int BATCH = 4;
    struct operands {
        packed<T, N> x, dy, y;
    };
    const auto fetch_all = [&](int64_t offset) {
        operands fetched = {fetch<N>(input.x + offset), fetch<N>(input.dy + offset), {}};
        if (input.y) {
            fetched.y = fetch<N>(input.y + offset);
        }
        return fetched;
    };
    for_own_rows<BATCH>(own, fetch_all, [&](const operands &fetched, int64_t offset) {
        auto x = unpack(fetched.x);
        auto dy = unpack(fetched.dy);
        const auto y = unpack(fetched.y);
        DPT_EACH_LANE(lane, N) {
            const float output = input.y ? y[lane] : norm.of(x[lane], lane);
            dy[lane] = (input.relu || input.y) && output <= 0 ? 0 : dy[lane];
            x[lane] -= norm.mean[lane];
        }
        use(dy, x, offset);
    });
}

struct sums_fold {
    struct alignas(2 * sizeof(float)) state {
        float plain, weighted;
    };
    int64_t channels;
    const float *coefficients;
    float *sums;
    float_sum dscale, dshift, dbias;

    DPT_DEVICE state none() const {
        return {};
    }
    DPT_DEVICE state join(state a, state b) const {
        return {a.plain + b.plain, a.weighted + b.weighted};
    }
    DPT_DEVICE void finish(int64_t channel, state all) const {
        all.weighted *= coefficients[DPT_NORM_INVERSE_DEVIATION * channels + channel];
        sums[DPT_SUM_SCALE * channels + channel] = all.weighted;
        sums[DPT_SUM_SHIFT * channels + channel] = all.plain;
        dscale.finish(channel, all.weighted);
        dshift.finish(channel, all.plain);
        dbias.finish(channel, dpt_norm_bias_gradient(coefficients + channel, channels, all.plain));
    }
};

template <typename T, int N>
__global__ void __launch_bounds__(BLOCK_THREADS, 2)
    sums_kernel(const reduction_task<sums_fold, gradient_input<T>> task) {
    const place own = place_in<N>(task.job.plan);
    const normalisation<N> norm(task.job.plan, own, task.input.coefficients);
    auto sums = repeated<N>(task.job.fold.none());
    const auto add = [&](const lanes<float, N> &dy, const lanes<float, N> &centred,
                         int64_t offset) {
        if (task.input.masked) {
            store(task.input.masked + offset, dy);
        }
        DPT_EACH_LANE(lane, N) {
            sums[lane].plain += dy[lane];
            sums[lane].weighted += dy[lane] * centred[lane];
        }
    };
    for_own_gradients(own, task.input, norm, add);
    conclude(task.job, own, sums);
}

dpt_status norm_backward_sums(const dpt_norm_gradient *gradient, const dpt_norm_extras *extras,
                              const dpt_tensor *sums) {
    const dpt_axis axis = rows_of(&gradient->x);
    const sums_fold fold = {axis.inner,
                            data_of<float>(&gradient->coefficients),
                            data_of<float>(sums),
                            sum_into(&extras->dscale),
                            sum_into(&extras->dshift),
                            sum_into(&extras->dbias)};
    const bool has_vectors = is_aligned(gradient) && are_aligned(&extras->y, &extras->masked);
    return with_float_lanes(gradient->x.dtype, axis.inner, has_vectors, [&](auto type, auto width) {
        using T = decltype(type);
        constexpr int N = decltype(width)::value;
        gradient_input<T> input = input_of<T>(gradient);
        input.y = data_of<T>(&extras->y);
        input.masked = data_of<T>(&extras->masked);
        return run_reduction<N>("norm_backward_sums", sums_kernel<T, N>, axis, fold, input);
    });
}

template <typename T> struct backward_task {
    tiling plan;
    gradient_input<T> input;
    const float *sums;
    T *dx;
};

template <typename T, int N>
__global__ void __launch_bounds__(BLOCK_THREADS, 2) backward_kernel(const backward_task<T> task) {
    const tiling &plan = task.plan;
    const float *coefficients = task.input.coefficients;
    const place own = place_in<N>(plan);
    const normalisation<N> norm(plan, own, coefficients);
    const auto inverse_count = own_channels<N>(plan, own, coefficients, DPT_NORM_INVERSE_COUNT);
    const auto inverse_deviation =
        own_channels<N>(plan, own, coefficients, DPT_NORM_INVERSE_DEVIATION);
    auto base = own_channels<N>(plan, own, task.sums, DPT_SUM_SHIFT);
    auto slope = own_channels<N>(plan, own, task.sums, DPT_SUM_SCALE);
    DPT_EACH_LANE(lane, N) {
        base[lane] *= inverse_count[lane];
        slope[lane] = slope[lane] * inverse_count[lane] * inverse_deviation[lane];
    }
    const auto write = [&](lanes<float, N> dy, const lanes<float, N> &centred, int64_t offset) {
        DPT_EACH_LANE(lane, N) {
            dy[lane] = norm.scale[lane] * (dy[lane] - (base[lane] + centred[lane] * slope[lane]));
        }
        store(task.dx + offset, dy);
    };
    for_own_gradients(own, task.input, norm, write);
}

dpt_status norm_backward(const dpt_norm_gradient *gradient, const dpt_tensor *sums,
                         const dpt_tensor *dx) {
    const bool has_vectors = is_aligned(gradient) && are_aligned(sums, dx);
    return with_float_lanes(dx->dtype, channels_of(dx), has_vectors, [&](auto type, auto width) {
        using T = decltype(type);
        constexpr int N = decltype(width)::value;
        const tiling plan = plan_tiling(rows_of(dx), N, STREAMING<N>);
        return launch(
            "norm_backward", backward_kernel<T, N>, plan.shape(),
            backward_task<T>{plan, input_of<T>(gradient), data_of<float>(sums), data_of<T>(dx)});
    });
}

} // namespace

void add_norm_kernels(dpt_kernels *table) {
    table->norm_moments = norm_moments;
    table->norm_coefficients = norm_coefficients;
    table->norm_apply = norm_apply;
    table->norm_backward_sums = norm_backward_sums;
    table->norm_backward = norm_backward;
}

} // namespace dpt
