/* Optimizer steps. */
#include "backend/cuda/kernels/families.cuh"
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

} // namespace

void add_update_kernels(dpt_kernels *table) {
    table->update = update;
}

} // namespace dpt
