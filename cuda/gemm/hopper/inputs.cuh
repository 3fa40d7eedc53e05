// Fetching the epilogue's inputs ahead of their use. A load queues behind whole stages that are on
// their way, so one that is needed at once stalls its warp for a microsecond.
#pragma once
#include "arch/tma.cuh"
#include "arch/wgmma.cuh"

// Where a chunk of a tile starts, and where the tile's rows end.
struct Box : arch::Corner {
    u32 end;
};

// A pair of columns, and where it lies in its chunk and which inbox has that chunk's inputs.
struct Place : Span {
    u32 chunk_row, chunk_column;
    const u8 *inbox;
};

template <typename T> DEVICE u32 inbox_offset(u32 row, u32 column) {
    return row * (CHUNK * sizeof(Unit<T>) + 16) + column * sizeof(Unit<T>);
}

template <typename T, typename Layout> DEVICE void prefetch_run(const Layout &tensor, Span span) {
    if (tensor.data != nullptr && span.count > 0)
        arch::prefetch_to_l2(tensor.data + byte_offset<T>(tensor.index(span, 0)));
}

// The warp starts copying the first ROWS rows of a chunk of an aligned input.
template <typename T, u32 ROWS, typename Layout>
DEVICE void stream_chunk(const Params &params, const Layout &tensor, Box chunk, u8 *to) {
    constexpr u32 VECTOR = 128 / T::BITS, LANES = CHUNK / VECTOR;
    const u32 row = arch::lane() / LANES, column = arch::lane() % LANES * VECTOR;
    const Span first = {chunk.batch, chunk.across + row, chunk.along + column, VECTOR};
    const bool wanted = tensor.data != nullptr && first.column < params.n;
#pragma unroll
    for (u32 below = 0; below < ROWS; below += 32 / LANES) {
        if (row >= ROWS) break;
        arch::copy_async(to + inbox_offset<T>(row + below, column),
                         tensor.data + byte_offset<T>(tensor.index(first, 0, below)),
                         wanted && first.row + below < chunk.end);
    }
}

template <typename T, u32 ROWS>
DEVICE Vector<typename T::Value, 2> load_streamed(Place place, u32 base) {
    const u32 offset = base + inbox_offset<T>(place.chunk_row % ROWS, place.chunk_column);
    const auto pair = *reinterpret_cast<const Vector<Unit<T>, 2> *>(place.inbox + offset);
    return {{T::decode(pair.at[0]), T::decode(pair.at[1])}};
}
