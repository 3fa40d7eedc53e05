// Access to tensors in global memory.
#pragma once
#include "common/element.cuh"

// The first `count` columns from (row, column) on: the part of a run that lies inside a tensor.
struct Span {
    u32 batch, row;
    // In 64 bits, a constant that is added to it can become an instruction's immediate.
    u64 column;
    u32 count;
};

template <u32 N> DEVICE Vector<i32, N> columns_of(const Span &span) {
    Vector<i32, N> columns;
#pragma unroll
    for (u32 i = 0; i < N; i++) columns.at[i] = i32(span.column + i);
    return columns;
}

// Strides and the offset count elements. `data` is aligned to 16 bytes, or null for an input that
// must not be read. Each kind of tensor below gives the `index` of element i of a span,
// or of the one so many rows `below` it.
struct Storage {
    u8 *data;
    u64 offset, batch_stride, row_stride, column_stride;
    u32 axis, shift, phase, step;

    DEVICE u64 at(u32 batch, u32 row, u64 column) const {
        return offset + batch * batch_stride + row * row_stride + column * column_stride;
    }
    // How many batch strides a matrix lies from the first.
    static DEVICE u32 matrix(u32 batch) { return batch; }
};

struct Tensor : Storage {
    static constexpr bool ALIGNED = false;
    DEVICE u64 index(const Span &span, u32 i, u32 below = 0) const {
        return at(span.batch, span.row, span.column) + below * row_stride + i * column_stride;
    }
    DEVICE bool is_contiguous(Span) const { return column_stride == 1; }
};

// Its rows are known to be whole, aligned runs.
struct Aligned : Storage {
    static constexpr bool ALIGNED = true;
    DEVICE u64 index(const Span &span, u32 i, u32 below = 0) const {
        return at(span.batch, span.row, 0) + span.column + below * row_stride + i;
    }
    static DEVICE bool is_contiguous(Span) { return true; }
};

// Along `axis` (1 for rows, 2 for columns), groups of 2^shift elements lie `step` apart. The offset
// is that of the first group, in which the tensor starts at `phase`.
struct Interleaved : Storage {
    static constexpr bool ALIGNED = false;
    DEVICE u64 index(const Span &span, u32 i, u32 below = 0) const {
        const u32 row = span.row + below, column = u32(span.column) + i;
        const u32 along = (axis == 1 ? row : column) + phase, group = along >> shift;
        return at(span.batch, axis == 1 ? group : row, axis == 1 ? column : group) +
               (along - (group << shift)) * step;
    }
    DEVICE bool is_contiguous(const Span &span) const {
        const u32 first = u32(span.column) + phase, last = first + span.count - 1;
        return axis == 1 ? column_stride == 1 : step == 1 && first >> shift == last >> shift;
    }
};

// Any of those, with a batch of several axes. A step along the outer or the middle one is so many
// matrices, and there the sum wraps by its `carry`.
template <typename Layout> struct Nested : Layout {
    u32 outer_unit, middle_unit, outer_carry, middle_carry, inner_step, pad;

    // For spans whose `batch` is a `matrix` already.
    DEVICE const Layout &flat() const { return *this; }
    DEVICE u32 matrix(u32 batch) const {
        return batch / outer_unit * outer_carry + batch / middle_unit * middle_carry +
               batch * inner_step;
    }
    DEVICE u64 index(const Span &span, u32 i, u32 below = 0) const {
        return Layout::index({matrix(span.batch), span.row, span.column, span.count}, i, below);
    }
};

template <typename T> DEVICE u64 byte_offset(u64 index) {
    return T::BITS >= 8 ? index * (T::BITS / 8) : index / (T::PER_WORD / 4);
}

// The smallest access that covers an element.
template <typename T>
using Unit = typename Choose<(T::BITS > 16), typename T::Bits,
                             typename Choose<T::BITS == 16, u16, u8>::Type>::Type;

template <typename T> DEVICE typename T::Bits load_bits(const Storage &tensor, u64 index) {
    const Unit<T> unit = *reinterpret_cast<const Unit<T> *>(tensor.data + byte_offset<T>(index));
    return unit >> (u32(index) * T::BITS % 8) & T::MASK;
}

template <typename T>
DEVICE void store_bits(const Storage &tensor, u64 index, typename T::Bits bits) {
    if constexpr (T::BITS >= 8) {
        reinterpret_cast<Unit<T> *>(tensor.data)[index] = Unit<T>(bits);
    } else {
        const u32 shift = u32(index) % T::PER_WORD * T::BITS;
        u32 *word = reinterpret_cast<u32 *>(tensor.data) + index / T::PER_WORD;
        arch::store_masked(word, T::MASK << shift, bits << shift);
    }
}

// Whether a run of N elements is whole, contiguous and aligned for `Packed`.
template <typename T, u32 N, typename Layout>
DEVICE bool is_vector(const Layout &tensor, Span span, u64 first) {
    constexpr u32 alignment = N * T::BITS < 128 ? N : 128 / T::BITS;
    if constexpr (Layout::ALIGNED) return span.count > 0;
    else return span.count == N && tensor.is_contiguous(span) && first % alignment == 0;
}

// One part of a run: 0 is real, and 1 imaginary. What lies past the span is zero.
template <typename T, u32 N, typename Layout>
DEVICE Vector<typename T::Value, N> load_run(const Layout &tensor, Span span, u32 part) {
    Vector<typename T::Value, N> run = {};
    if (tensor.data == nullptr) span.count = 0;
    if constexpr (N >= T::PER_WORD) {
        const u64 first = tensor.index(span, 0) + part;
        const bool whole = is_vector<T, N>(tensor, span, first);
        // With no branch around it, an aligned load is in flight together with its neighbours.
        if (whole || Layout::ALIGNED) {
            Packed<T, N> words = {};
            if (whole)
                words =
                    *reinterpret_cast<const Packed<T, N> *>(tensor.data + byte_offset<T>(first));
#pragma unroll
            for (u32 i = 0; i < N; i++) run.at[i] = unpack<T>(words.at, i);
            return run;
        }
    }
#pragma unroll
    for (u32 i = 0; i < N; i++) {
        if (i < span.count)
            run.at[i] = T::decode(load_bits<T>(tensor, tensor.index(span, i) + part));
    }
    return run;
}

template <typename T, u32 N, typename Layout>
DEVICE void store_run(const Layout &tensor, Span span, u32 part, Vector<typename T::Value, N> run) {
    if constexpr (N >= T::PER_WORD) {
        const u64 first = tensor.index(span, 0) + part;
        if (is_vector<T, N>(tensor, span, first)) {
            *reinterpret_cast<Packed<T, N> *>(tensor.data + byte_offset<T>(first)) = pack<T>(run);
            return;
        }
    }
#pragma unroll
    for (u32 i = 0; i < N; i++) {
        if (i < span.count)
            store_bits<T>(tensor, tensor.index(span, i) + part, T::encode(run.at[i]));
    }
}
