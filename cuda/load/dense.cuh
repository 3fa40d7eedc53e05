// Loaders walk an operand's tiles along K. X is the header's A or B.
//
// The last tile, the only one that can be partial, is loaded first, so the hot loop never tests K.
// Rows past the edge of M or N may hold anything: they only feed outputs that are never stored.
#pragma once

// A block's share of the problem: where it starts, and how far it goes along K.
struct Tile {
    u32 m, n, k, depth, k_tiles;
};

// Reads aligned vectors. The extent along the major axis is whole vectors, or padded with zeros.
// A thread keeps one pointer: its other copies lie at distances that the whole block shares.
template <typename X> struct VectorLoader {
    using T = typename X::Element;
    using Copy = Packed<T, X::VECTOR * CELL>;

    const u8 *next;
    // From one line of the operand to the next, and from the first tile to the last.
    u64 line_bytes, edge_bytes;
    // How far the operand, and its last tile, go on from this thread's first copy.
    i32 rows_left, depth_left;

    DEVICE VectorLoader(const Tensor &tensor, u32 origin, u32 extent, const Tile &tile) {
        const u32 t = arch::thread_index(), edge = (tile.depth - 1) / BLOCK_K * BLOCK_K;
        const u32 row = origin + X::copy_mn(t, 0), column = X::copy_k(t, 0) * CELL;
        next = tensor.data + byte_offset<T>(tensor.at(arch::batch_index(), row, tile.k + column));
        line_bytes = byte_offset<T>(X::K_MAJOR ? tensor.row_stride : tensor.column_stride);
        edge_bytes = distance(0, edge);
        rows_left = i32(extent - row);
        depth_left = i32(tile.depth - edge - column);
    }

    DEVICE u64 distance(u32 mn, u32 k) const {
        return X::K_MAJOR ? mn * line_bytes + byte_offset<T>(k)
                          : k * line_bytes + byte_offset<T>(mn);
    }

    DEVICE const u8 *address(u32 i) const {
        return next + distance(X::copy_mn(0, i), X::copy_k(0, i) * CELL);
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

// Gathers cells one element at a time, with any strides. Each takes a whole word of its copy.
template <typename X> struct StridedLoader {
    using T = typename X::Element;
    using Copy = Vector<typename T::Bits, X::VECTOR>;

    const Tensor &tensor;
    // The slice of K ends at `k`, and the next tile starts at `depth`.
    u32 origin, last, k, depth;

    DEVICE StridedLoader(const Tensor &operand, u32 first, u32 extent, const Tile &tile)
        : tensor(operand), origin(first), last(extent - 1), k(tile.k + tile.depth), depth(tile.k) {}

    template <bool EDGE> DEVICE Copy gather(u32 i, u32 tile_k) const {
        const u32 t = arch::thread_index();
        Copy copy;
#pragma unroll
        for (u32 j = 0; j < X::VECTOR; j++) {
            const u32 row = min(origin + X::copy_mn(t, i) + (X::K_MAJOR ? 0 : j), last);
            const u32 column = tile_k + (X::copy_k(t, i) + (X::K_MAJOR ? j : 0)) * CELL;
            if constexpr (CELL > 1) copy.at[j] = gather_word<T>(tensor, row, column, k);
            else if (EDGE && column >= k) copy.at[j] = 0;
            else copy.at[j] = load_bits<T>(tensor, tensor.at(arch::batch_index(), row, column));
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
using Loader = typename Choose<X::ALIGNED, VectorLoader<X>, StridedLoader<X>>::Type;
