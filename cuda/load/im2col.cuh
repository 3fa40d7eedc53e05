// The loader of a tiled kernel's A, if that is the im2col matrix of an image. A dispatch has the
// part from `first_row` and `first_k` on. Padding is zeros.
#pragma once
#include "common/window.cuh"
#include "load/dense.cuh"

// What both forms share: the pixels of a thread's rows, and its place along K.
template <typename X> struct Windows {
    using T = typename X::Element;
    static constexpr u32 LENGTH = X::VECTOR * CELL;

    const Params &params;
    const u8 *image;
    Pixel corners[X::COPIES];
    // This thread's column in the next tile and in the last, and where the slice of K ends.
    u32 k, edge, end;

    DEVICE Windows(const Params &all, const Work &work)
        : params(all), image(all.a.data + byte_offset<T>(all.a.at(work.batch, 0, 0))),
          k(all.first_k + work.k + X::copy_k(arch::thread_index(), 0) * CELL),
          edge(k + (work.k_tiles - 1) * BLOCK_K), end(all.first_k + work.k + work.depth) {
#pragma unroll
        for (u32 i = 0; i < X::COPIES; i++) {
            const u32 row = loaded_row(params, work, X::copy_mn(arch::thread_index(), i));
            corners[i] = corner_of(params, nth_output(params, params.first_row + row));
        }
    }

    // How far copy i lies along K from the thread's first.
    static DEVICE u32 along(u32 i) { return X::copy_k(0, i) * CELL; }

    DEVICE Pixel pixel(u32 i, const Column &column) const {
        return corners[i] + offset_of(params, column.tap);
    }

    DEVICE void advance() { k += BLOCK_K; }
};

// For channels that are whole, aligned vectors.
template <typename X> struct VectorWindows : Windows<X>, Verbatim<X> {
    using Base = Windows<X>;
    using Base::along, Base::Base, Base::edge, Base::k, Base::params, Base::pixel;
    using Copy = Packed<typename Base::T, Base::LENGTH>;

    DEVICE const u8 *address_at(u32 i, u32 first) const {
        const Column column(params, first + along(i));
        const u64 index = pixel(i, column).row * params.a.row_stride + column.channel;
        return this->image + byte_offset<typename Base::T>(index);
    }
    DEVICE bool inside_at(u32 i, u32 first) const {
        return pixel(i, {params, first + along(i)}).is_inside(params);
    }

    DEVICE const u8 *address(u32 i) const { return address_at(i, k); }
    DEVICE bool inside(u32 i) const { return inside_at(i, k); }

    DEVICE const u8 *edge_address(u32 i) const { return address_at(i, edge); }
    DEVICE bool inside_edge(u32 i) const {
        return inside_at(i, edge) && edge + along(i) < this->end;
    }

    DEVICE Copy fetch_edge(u32 i) const {
        return inside_edge(i) ? *reinterpret_cast<const Copy *>(edge_address(i)) : Copy{};
    }

    DEVICE void fetch(u32 i, bool wanted, Copy &copy) const {
        copy = {};
        if (wanted & inside(i)) copy = *reinterpret_cast<const Copy *>(address(i));
    }
};

// For any others, such as a first layer's three. A copy runs on from one tap into the next, so no
// multiply is spent on channels that are not there. It is packed only once its loads have landed.
template <typename X> struct ElementWindows : Windows<X> {
    using Base = Windows<X>;
    using Base::Base, Base::LENGTH, Base::params;
    using T = typename Base::T;
    using Operand = X;
    using Copy = Vector<u32, LENGTH>;
    static constexpr bool REARRANGES = true;
    static constexpr u32 FETCHES = X::COPIES;

    // The first `count` elements of copy i.
    DEVICE Copy gather(u32 i, u32 first, i32 count) const {
        const auto *units = reinterpret_cast<const Unit<T> *>(this->image);
        Column column(params, first + Base::along(i));
        Copy copy = {};
#pragma unroll
        for (u32 j = 0; j < LENGTH; j++, column.advance(params, 1)) {
            const Pixel place = this->pixel(i, column);
            if (place.is_inside(params) & (i32(j) < count))
                copy.at[j] = units[place.row * params.a.row_stride +
                                   column.channel * params.a.column_stride];
        }
        return copy;
    }

    DEVICE Copy fetch_edge(u32 i) const {
        return gather(i, this->edge, i32(this->end - this->edge - Base::along(i)));
    }

    DEVICE void fetch(u32 i, bool wanted, Copy &copy) const {
        if (wanted) copy = gather(i, this->k, LENGTH);
    }

    static DEVICE Packed<T, LENGTH> stashed(const Copy *fetched, u32 i) {
        Packed<T, LENGTH> words = {};
#pragma unroll
        for (u32 j = 0; j < LENGTH; j++)
            words.at[j / T::PER_WORD] |= fetched[i].at[j] << (j % T::PER_WORD * T::BITS);
        return words;
    }
};

template <typename X>
struct Im2colLoader : Choose<WHOLE_VECTORS, VectorWindows<X>, ElementWindows<X>>::Type {
    using Form = typename Choose<WHOLE_VECTORS, VectorWindows<X>, ElementWindows<X>>::Type;
    using Form::Form;
};
