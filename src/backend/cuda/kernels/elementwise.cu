/* Kernels in which element i of the result depends on element i of the inputs. */
#include "backend/cuda/kernels/families.cuh"
#include "backend/cuda/kernels/map.cuh"

namespace dpt {
namespace {

template <typename Bits> struct fill_operation {
    Bits value;
    Bits *y;

    template <int N> DPT_DEVICE void at(int64_t index) const {
        store(y + index, repeated<N>(value));
    }
};

template <typename Bits> dpt_status fill_with(const dpt_tensor *y, double value) {
    alignas(float) unsigned char element[sizeof(float)];
    dpt_element_set(element, y->dtype, 0, value);
    Bits bits;
    memcpy(&bits, element, sizeof bits);
    return map<WIDE<Bits>>("fill", dpt_tensor_count(y), are_aligned(y),
                           fill_operation<Bits>{bits, data_of<Bits>(y)});
}

dpt_status fill(const dpt_tensor *y, double value) {
    switch (dpt_dtype_size(y->dtype)) {
    case sizeof(uint8_t):
        return fill_with<uint8_t>(y, value);
    case sizeof(uint16_t):
        return fill_with<uint16_t>(y, value);
    default:
        return fill_with<uint32_t>(y, value);
    }
}

/* Goes through f32, which changes no result unless both types are i32. */
struct cast_operation {
    any_tensor x, y;

    template <typename T, int N> DPT_DEVICE lanes<float, N> load_integers(int64_t index) const {
        const auto integers = load<N>(static_cast<const T *>(x.data) + index);
        lanes<float, N> values;
        DPT_EACH_LANE(lane, N) {
            values[lane] = (float)integers[lane];
        }
        return values;
    }

    /* As dpt_to_integer, without its doubles. */
    template <typename T, int32_t LOWEST, int32_t HIGHEST, int N>
    DPT_DEVICE void store_integers(int64_t index, const lanes<float, N> &values) const {
        lanes<T, N> integers;
        DPT_EACH_LANE(lane, N) {
            const float value = isnan(values[lane]) ? 0 : fmaxf(values[lane], (float)LOWEST);
            integers[lane] = (T)(value >= (float)HIGHEST ? HIGHEST : (int32_t)value);
        }
        store(static_cast<T *>(y.data) + index, integers);
    }

    template <int N> DPT_DEVICE void at(int64_t index) const {
        if (x.dtype == DPT_I32 && y.dtype == DPT_I32) {
            store(static_cast<int32_t *>(y.data) + index,
                  load<N>(static_cast<const int32_t *>(x.data) + index));
            return;
        }
        const lanes<float, N> values = dpt_dtype_is_float(x.dtype) ? load_floats<N>(x, index)
                                       : x.dtype == DPT_U8 ? load_integers<uint8_t, N>(index)
                                                           : load_integers<int32_t, N>(index);
        if (dpt_dtype_is_float(y.dtype)) {
            store_floats(y, index, values);
        } else if (y.dtype == DPT_U8) {
            store_integers<uint8_t, 0, UINT8_MAX>(index, values);
        } else {
            store_integers<int32_t, INT32_MIN, INT32_MAX>(index, values);
        }
    }
};

dpt_status cast(const dpt_tensor *x, const dpt_tensor *y) {
    return map<WIDE<float>>("cast", dpt_tensor_count(y), are_aligned(x, y),
                            cast_operation{any_of(x), any_of(y)});
}

struct random_task {
    dpt_distribution distribution;
    any_tensor y;
    int64_t count;
};

/* Arithmetic sets the pace here, so vectors would gain nothing. */
__global__ void __launch_bounds__(BLOCK_THREADS) random_kernel(const random_task task) {
    for_own_items(task.count, [&](int64_t index) {
        dpt_random_block block = {};
        store_floats<1>(task.y, index,
                        {{dpt_distribution_at(&task.distribution, index, true, &block)}});
    });
}

dpt_status random(const dpt_distribution *distribution, const dpt_tensor *y) {
    const int64_t count = dpt_tensor_count(y);
    return launch("random", random_kernel, spread_over(count),
                  random_task{*distribution, any_of(y), count});
}

template <typename T> struct dropout_operation {
    dpt_mask mask;
    const T *x;
    T *y;

    template <int N> DPT_DEVICE void at(int64_t index) const {
        auto values = load<N>(x + index);
        dpt_random_block block = {};
        DPT_EACH_LANE(lane, N) {
            values[lane] *= dpt_mask_factor(&mask, index + lane, lane == 0, &block);
        }
        store(y + index, values);
    }
};

dpt_status dropout(const dpt_mask *mask, const dpt_tensor *x, const dpt_tensor *y) {
    return with_float_type(y->dtype, [&](auto type) {
        using T = decltype(type);
        return map<WIDE<T>>("dropout", dpt_tensor_count(y), are_aligned(x, y),
                            dropout_operation<T>{*mask, data_of<T>(x), data_of<T>(y)});
    });
}

template <typename T> struct pixels_operation {
    dpt_pixel_map pixels;
    uint32_t channels;
    const uint8_t *x;
    T *y;

    template <int N> DPT_DEVICE void at(int64_t index) const {
        constexpr uint64_t PERIOD = 12; /* whole pixels of 1 to 4 channels, and a constant */
        const auto bytes = load<N>(x + index);
        uint32_t channel = (uint32_t)(index % PERIOD) % channels;
        lanes<float, N> values = {};
        DPT_EACH_LANE(lane, N) {
            /* Indexing the map by channel would move it to local memory. */
            DPT_EACH_LANE(candidate, DPT_MAX_PIXEL_CHANNELS) {
                if (candidate == 0 || channel == (uint32_t)candidate) {
                    values[lane] =
                        (float)bytes[lane] * pixels.scale[candidate] + pixels.shift[candidate];
                }
            }
            channel = channel + 1 == channels ? 0 : channel + 1;
        }
        store(y + index, values);
    }
};

dpt_status normalize_pixels(const dpt_pixel_map *pixels, const dpt_tensor *x, const dpt_tensor *y) {
    const uint32_t channels = x->shape.dims[x->shape.rank - 1];
    return with_float_type(y->dtype, [&](auto type) {
        using T = decltype(type);
        return map<WIDE<T>>(
            "normalize_pixels", dpt_tensor_count(y), are_aligned(x, y),
            pixels_operation<T>{*pixels, channels, data_of<uint8_t>(x), data_of<T>(y)});
    });
}

/* A constant kind leaves one instruction of the one that networks are full of. */
DPT_DEVICE dpt_unary relu() {
    return {DPT_RELU, 0, 0, 0};
}

template <typename T> struct unary_operation {
    dpt_unary unary;
    const T *x;
    T *y;

    template <int N> static DPT_DEVICE lanes<float, N> apply(dpt_unary unary, lanes<float, N> x) {
        DPT_EACH_LANE(lane, N) {
            x[lane] = dpt_unary_value(unary, x[lane]);
        }
        return x;
    }

    template <int N> DPT_DEVICE void at(int64_t index) const {
        const auto values = load<N>(x + index);
        store(y + index, unary.kind == DPT_RELU ? apply(relu(), values) : apply(unary, values));
    }
};

dpt_status unary(const dpt_unary *unary, const dpt_tensor *x, const dpt_tensor *y) {
    return with_float_type(y->dtype, [&](auto type) {
        using T = decltype(type);
        return map<WIDE<T>>("unary", dpt_tensor_count(y), are_aligned(x, y),
                            unary_operation<T>{*unary, data_of<T>(x), data_of<T>(y)});
    });
}

template <typename T> struct unary_backward_operation {
    dpt_unary unary;
    const T *kept, *dy;
    T *dx;

    template <int N>
    static DPT_DEVICE lanes<float, N> apply(dpt_unary unary, const lanes<float, N> &kept,
                                            lanes<float, N> dy) {
        DPT_EACH_LANE(lane, N) {
            dy[lane] = dpt_unary_gradient(unary, kept[lane], dy[lane]);
        }
        return dy;
    }

    template <int N> DPT_DEVICE void at(int64_t index) const {
        const auto values = load<N>(kept + index);
        const auto gradients = load<N>(dy + index);
        store(dx + index, unary.kind == DPT_RELU ? apply(relu(), values, gradients)
                                                 : apply(unary, values, gradients));
    }
};

dpt_status unary_backward(const dpt_unary *unary, const dpt_tensor *kept, const dpt_tensor *dy,
                          const dpt_tensor *dx) {
    return with_float_type(dx->dtype, [&](auto type) {
        using T = decltype(type);
        return map<WIDE<T>>(
            "unary_backward", dpt_tensor_count(dx), are_aligned(kept, dy, dx),
            unary_backward_operation<T>{*unary, data_of<T>(kept), data_of<T>(dy), data_of<T>(dx)});
    });
}

} // namespace

void add_elementwise_kernels(dpt_kernels *table) {
    table->fill = fill;
    table->cast = cast;
    table->random = random;
    table->dropout = dropout;
    table->normalize_pixels = normalize_pixels;
    table->unary = unary;
    table->unary_backward = unary_backward;
}

} // namespace dpt
