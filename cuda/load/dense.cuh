// Loaders of factors that lie in memory as matrices. X is the header's A or B.
//
// A loader is all that a main loop knows of a factor. It is made from the parameters and a `Work`,
// and gives each thread its FETCHES of a tile: `fetch_edge` those of the last tile of K, then
// `fetch` and `advance` those of the others. Only the last can be partial, so the hot loop never
// tests K. Rows past the edge of M or N may hold anything: they only feed outputs never stored.
#pragma once
#include "order/tiles.cuh"

// The matrix and the row of a factor that a tile starts at, and how many rows the factor has.
struct Rows {
    const Tensor &tensor;
    u32 matrix, origin, extent;
};

DEVICE Rows rows_of(A, const Params &params, const Work &work) {
    return {params.a, params.a.matrix(work.batch), work.m, work.end};
}
DEVICE Rows rows_of(B, const Params &params, const Work &work) {
    return {params.b, params.b.matrix(work.batch), work.n, params.n};
}

// What is fetched is stashed as it is.
template <typename X> struct Verbatim {
    using Operand = X;
    static constexpr bool REARRANGES = false;
    static constexpr u32 FETCHES = X::COPIES;

    template <typename Copy> static DEVICE Copy stashed(const Copy *fetched, u32 i) {
        return fetched[i];
    }
};

// Reads aligned vectors. The extent along the major axis is whole vectors, or padded with zeros.
// A thread keeps one pointer: its other copies lie at distances that the whole block shares, unless
// the rows are INDEXED.
template <typename X, bool INDEXED = false> struct VectorLoader : Verbatim<X> {
    using T = typename X::Element;
    using Copy = Packed<T, X::VECTOR * CELL>;

    const u8 *next;
    // From one line of the operand to the next, and from the first tile to the last.
    u64 line_bytes, edge_bytes;
    // How far the operand, and its last tile, go on from this thread's first copy.
    i32 rows_left, depth_left;
    u32 rows[INDEXED ? X::COPIES : 1];

    DEVICE VectorLoader(const Params &params, const Work &work) {
        const auto [tensor, matrix, origin, extent] = rows_of(X{}, params, work);
        const u32 t = arch::thread_index(), edge = (work.depth - 1) / BLOCK_K * BLOCK_K;
        const u32 row = origin + X::copy_mn(t, 0), column = X::copy_k(t, 0) * CELL;
        next = tensor.data + byte_offset<T>(tensor.at(matrix, INDEXED ? 0 : row, work.k + column));
        line_bytes = byte_offset<T>(X::K_MAJOR ? tensor.row_stride : tensor.column_stride);
        edge_bytes = distance(0, edge);
        rows_left = i32(extent - row);
        depth_left = i32(work.depth - edge - column);
#pragma unroll
        for (u32 i = 0; i < X::COPIES && INDEXED; i++)
            rows[i] = loaded_row(params, work, X::copy_mn(t, i));
    }

    DEVICE u64 distance(u32 mn, u32 k) const {
        return X::K_MAJOR ? mn * line_bytes + byte_offset<T>(k)
                          : k * line_bytes + byte_offset<T>(mn);
    }

    DEVICE const u8 *address(u32 i) const {
        return next + distance(INDEXED ? rows[i] : X::copy_mn(0, i), X::copy_k(0, i) * CELL);
    }
    DEVICE bool inside(u32 i) const { return i32(X::copy_mn(0, i)) < rows_left; }

    DEVICE const u8 *edge_address(u32 i) const { return address(i) + edge_bytes; }
    DEVICE bool inside_edge(u32 i) const {
        return inside(i) && i32(X::copy_k(0, i) * CELL) < depth_left;
    }

    DEVICE void advance() { next += distance(0, BLOCK_K); }

    DEVICE Copy fetch_edge(u32 i) const {
        return inside_edge(i) ? *reinterpret_cast<const Copy *>(edge_address(i)) : Copy{};
    }

    // Leaves `copy` as it is past the edge.
    DEVICE void fetch(u32 i, bool wanted, Copy &copy) const {
        if (wanted && inside(i)) copy = *reinterpret_cast<const Copy *>(address(i));
    }
};

// One word of adjacent elements of a row, with zeros from column `columns` on.
template <typename T>
DEVICE typename T::Bits gather_word(const Tensor &tensor, u32 matrix, u32 row, u32 column,
                                    u32 columns) {
    const u64 first = tensor.at(matrix, row, column);
    typename T::Bits word = 0;
#pragma unroll 4
    for (u32 i = 0; i < T::PER_WORD; i++) {
        if (column + i >= columns) break;
        word |= load_bits<T>(tensor, first + i * tensor.column_stride) << (i * T::BITS);
    }
    return word;
}

// Gathers cells one element at a time, with any strides. Each takes a whole word of its copy.
template <typename X> struct StridedLoader : Verbatim<X> {
    using T = typename X::Element;
    using Copy = Vector<typename T::Bits, X::VECTOR>;

    const Rows rows;
    // The slice of K ends at `k`, and the next tile starts at `depth`.
    u32 k, depth;

    DEVICE StridedLoader(const Params &params, const Work &work)
        : rows(rows_of(X{}, params, work)), k(work.k + work.depth), depth(work.k) {}

    template <bool EDGE> DEVICE Copy gather(u32 i, u32 tile_k) const {
        const Tensor &tensor = rows.tensor;
        const u32 t = arch::thread_index(), last = rows.extent - 1;
        Copy copy;
#pragma unroll
        for (u32 j = 0; j < X::VECTOR; j++) {
            const u32 row = min(rows.origin + X::copy_mn(t, i) + (X::K_MAJOR ? 0 : j), last);
            const u32 column = tile_k + (X::copy_k(t, i) + (X::K_MAJOR ? j : 0)) * CELL;
            if constexpr (CELL > 1)
                copy.at[j] = gather_word<T>(tensor, rows.matrix, row, column, k);
            else if (EDGE && column >= k) copy.at[j] = 0;
            else copy.at[j] = load_bits<T>(tensor, tensor.at(rows.matrix, row, column));
        }
        return copy;
    }

    DEVICE Copy fetch_edge(u32 i) const { return gather<true>(i, (k - 1) / BLOCK_K * BLOCK_K); }

    DEVICE void fetch(u32 i, bool wanted, Copy &copy) const {
        if (wanted) copy = gather<false>(i, depth);
    }

    DEVICE void advance() { depth += BLOCK_K; }
};

template <typename X>
using DenseLoader = typename Choose<X::ALIGNED, VectorLoader<X>, StridedLoader<X>>::Type;
