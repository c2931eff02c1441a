/* Optimizer steps, and the sums over weights that penalties and clipping need. */
#include "backend/cuda/kernels/families.cuh"
#include "backend/cuda/kernels/fold.cuh"
#include "backend/cuda/kernels/map.cuh"

namespace dpt {
namespace {

/* One pass that updates state and values and clears the gradient. Memory sets its pace, so forms
 * with equally many slots share a kernel. */
template <int SLOTS> struct update_operation {
    dpt_update update;
    float *values, *gradients, *state;
    const int32_t *owners;
    const float *terms, *squares, *guard;
    int64_t count, square_step;

    template <int N> DPT_DEVICE void at(int64_t index) const {
        const int64_t owner = owners[index / DPT_UPDATE_ROW];
        auto value = load<N>(values + index);
        const auto gradient = load<N>(gradients + index);
        lanes<float, N> slots[DPT_MAX_SLOTS] = {};
        DPT_EACH_LANE(slot, SLOTS) {
            slots[slot] = load<N>(state + slot * count + index);
        }
        const dpt_update_terms own = dpt_update_terms_of(
            &update, terms + owner * DPT_TERM_COLUMNS, squares ? squares[owner * square_step] : 0);
        store(gradients + index, repeated<N>(0.0F));
        if (own.is_frozen || (guard && !isfinite(*guard))) {
            return;
        }
        DPT_EACH_LANE(lane, N) {
            float kept[DPT_MAX_SLOTS] = {slots[0][lane], slots[1][lane], slots[2][lane]};
            value[lane] =
                dpt_update_value(update.form, &update, &own, value[lane], gradient[lane], kept);
            DPT_EACH_LANE(slot, SLOTS) {
                slots[slot][lane] = kept[slot];
            }
        }
        store(values + index, value);
        DPT_EACH_LANE(slot, SLOTS) {
            store(state + slot * count + index, slots[slot]);
        }
    }
};

dpt_status update(const dpt_update *update, const dpt_update_buffers *buffers) {
    const int64_t count = dpt_tensor_count(&buffers->values);
    const auto run = [&](auto slots) {
        return map<WIDE<float>>(
            "update", count, are_aligned(&buffers->values, &buffers->gradients, &buffers->state),
            update_operation<decltype(slots)::value>{
                *update, data_of<float>(&buffers->values), data_of<float>(&buffers->gradients),
                data_of<float>(&buffers->state), data_of<int32_t>(&buffers->owners),
                data_of<float>(&buffers->terms), data_of<float>(&buffers->squares),
                data_of<float>(&buffers->guard), count,
                dpt_tensor_count(&buffers->squares) > 1 ? 1 : 0});
    };
    switch (dpt_update_slots(update->form)) {
    case 0:
        return run(width<0>{});
    case 1:
        return run(width<1>{});
    case 2:
        return run(width<2>{});
    default:
        return run(width<DPT_MAX_SLOTS>{});
    }
}

struct penalty_input {
    dpt_penalty penalty;
    const float *x;
};

template <int N>
__global__ void __launch_bounds__(BLOCK_THREADS)
    penalty_kernel(const reduction_task<float_sum, penalty_input> task) {
    const place own = place_in<N>(task.job.plan);
    auto sums = repeated<N>(0.0F);
    for_own_values<N>(own, task.input.x, [&](const lanes<float, N> &values, int64_t) {
        DPT_EACH_LANE(lane, N) {
            sums[lane] += dpt_penalty_value(task.input.penalty, values[lane]);
        }
    });
    conclude(task.job, own, sums);
}

dpt_status penalty(const dpt_penalty *penalty, const dpt_tensor *x, const dpt_target *y) {
    const int64_t count = dpt_tensor_count(x);
    return with_width<float>(count, are_aligned(x), [&](auto, auto width) {
        constexpr int N = decltype(width)::value;
        return run_reduction<N>("penalty", penalty_kernel<N>, {1, count, 1},
                                float_sum{any_of(&y->tensor), 1, y->accumulate},
                                penalty_input{*penalty, data_of<float>(x)});
    });
}

struct penalty_backward_operation {
    dpt_penalty penalty;
    const float *x, *dy;
    float *dx;
    bool accumulate;

    template <int N> DPT_DEVICE void at(int64_t index) const {
        const auto values = load<N>(x + index);
        auto gradients = accumulate ? load<N>(dx + index) : repeated<N>(0.0F);
        const float upstream = *dy;
        DPT_EACH_LANE(lane, N) {
            gradients[lane] += upstream * dpt_penalty_slope(penalty, values[lane]);
        }
        store(dx + index, gradients);
    }
};

dpt_status penalty_backward(const dpt_penalty *penalty, const dpt_tensor *x, const dpt_tensor *dy,
                            const dpt_target *dx) {
    return map<WIDE<float>>(
        "penalty_backward", dpt_tensor_count(x), are_aligned(x, &dx->tensor),
        penalty_backward_operation{*penalty, data_of<float>(x), data_of<float>(dy),
                                   data_of<float>(&dx->tensor), dx->accumulate});
}

} // namespace

void add_update_kernels(dpt_kernels *table) {
    table->update = update;
    table->penalty = penalty;
    table->penalty_backward = penalty_backward;
}

} // namespace dpt
