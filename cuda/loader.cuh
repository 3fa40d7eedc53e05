// Loaders walk an operand's tiles along K. X is the header's A or B.
//
// Edges stay out of the hot loop. Along K, the last tile, the only one that can be partial, is
// loaded first and alone tests its bounds. Along M and N, a copy past the edge repeats the last
// row or vector instead: that only feeds outputs which are never stored.
#pragma once

// A block's share of the problem.
struct Tile {
    u32 m, n, k_tiles;
};

// Reads aligned vectors. The extent along the major axis is whole vectors, or padded with zeros.
template <typename X> struct VectorLoader {
    using T = typename X::Element;
    using Copy = Packed<T, X::VECTOR * CELL>;

    const u8 *next[X::COPIES];
    u64 tile_bytes;
    // The last tile: how far it is from the first, and how deep.
    u64 edge_bytes;
    u32 edge_depth;

    DEVICE VectorLoader(const Tensor &tensor, u32 origin, u32 extent, u32 k) {
        const u32 t = arch::thread_index(), whole_tiles = (k - 1) / BLOCK_K;
        const u32 last = X::K_MAJOR ? extent - 1 : (extent - 1) / X::VECTOR * X::VECTOR;
#pragma unroll
        for (u32 i = 0; i < X::COPIES; i++) {
            const u64 index =
                tensor.index(min(origin + X::copy_mn(t, i), last), X::copy_k(t, i) * CELL);
            next[i] = tensor.data + byte_offset<T>(index);
        }
        tile_bytes = byte_offset<T>(X::K_MAJOR ? BLOCK_K : BLOCK_K * tensor.column_stride);
        edge_bytes = whole_tiles * tile_bytes;
        edge_depth = k - whole_tiles * BLOCK_K;
    }

    DEVICE bool in_edge(u32 i) const {
        return X::copy_k(arch::thread_index(), i) * CELL < edge_depth;
    }

    DEVICE const u8 *edge_address(u32 i) const { return next[i] + edge_bytes; }

    // Where copy i of the next whole tile is.
    DEVICE const u8 *advance(u32 i) {
        const u8 *address = next[i];
        next[i] += tile_bytes;
        return address;
    }

    DEVICE Copy fetch_edge(u32 i) const {
        return in_edge(i) ? *reinterpret_cast<const Copy *>(edge_address(i)) : Copy{};
    }

    DEVICE Copy fetch(u32 i) { return *reinterpret_cast<const Copy *>(advance(i)); }
};

// Gathers cells one element at a time, with any strides. Each takes a whole word of its copy.
template <typename X> struct StridedLoader {
    using T = typename X::Element;
    using Copy = Vector<typename T::Bits, X::VECTOR>;

    const Tensor &tensor;
    u32 origin, last, k, depth = 0;

    DEVICE StridedLoader(const Tensor &operand, u32 first, u32 extent, u32 total_k)
        : tensor(operand), origin(first), last(extent - 1), k(total_k) {}

    template <bool EDGE> DEVICE Copy gather(u32 i, u32 tile_k) const {
        const u32 t = arch::thread_index();
        Copy copy;
#pragma unroll
        for (u32 j = 0; j < X::VECTOR; j++) {
            const u32 row = min(origin + X::copy_mn(t, i) + (X::K_MAJOR ? 0 : j), last);
            const u32 column = tile_k + (X::copy_k(t, i) + (X::K_MAJOR ? j : 0)) * CELL;
            if constexpr (CELL > 1) copy.at[j] = gather_word<T>(tensor, row, column, k);
            else if (EDGE && column >= k) copy.at[j] = 0;
            else copy.at[j] = load_bits<T>(tensor, tensor.index(row, column));
        }
        return copy;
    }

    DEVICE Copy fetch_edge(u32 i) const { return gather<true>(i, (k - 1) / BLOCK_K * BLOCK_K); }

    DEVICE Copy fetch(u32 i) {
        const Copy copy = gather<false>(i, depth);
        if (i == X::COPIES - 1) depth += BLOCK_K;
        return copy;
    }
};

template <typename X>
using Loader = typename Choose<X::ALIGNED, VectorLoader<X>, StridedLoader<X>>::Type;
