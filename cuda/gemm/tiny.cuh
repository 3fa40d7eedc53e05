// Many matrices of a batch to a block. Factors go straight into registers: a warp's matrices are
// neighbours in memory, so what one load leaves of a cache line, the next ones use.
//
// B is given with its contiguous axis as columns: N × K if K_MAJOR, else K × N.
#pragma once
#include "load/streaming.cuh"

static_assert(32 % LAYERS == 0 && THREADS % 32 == 0, "a warp is whole teams");

// Adds the products of the first `count` of four steps from `k` on. Past an edge of M or N, loads
// repeat the last line: that only feeds outputs which are never stored.
DEVICE void multiply(const Params &params, Span tile, u32 k, u32 count, Quad *sums) {
    Quad a[LAYERS], b[4];
#pragma unroll
    for (u32 row = 0; row < LAYERS; row++) {
        const Span span = {tile.batch, min(tile.row + row, params.m - 1), k, count};
        a[row] = stream_run<FactorA>(params.a, span);
    }
#pragma unroll
    for (u32 line = 0; line < 4; line++) {
        const Span along_k = {tile.batch, min(u32(tile.column) + line, params.n - 1), k, count};
        const Span along_n = {tile.batch, k + line, tile.column, line < count ? tile.count : 0};
        b[line] = stream_run<FactorB>(params.b, K_MAJOR ? along_k : along_n);
    }
#pragma unroll
    for (u32 i = 0; i < 16 * LAYERS; i++) {
        const u32 row = i / 16, step = i / 4 % 4, column = i % 4;
        const Sum x = a[row].at[step], y = K_MAJOR ? b[column].at[step] : b[step].at[column];
        sums[row].at[column] = multiply_add(x, y, sums[row].at[column]);
    }
}

// The whole sums of this thread's row. The layers are added in a fixed order.
DEVICE Quad gather(const Quad *sums) {
    if constexpr (LAYERS == 1) {
        return sums[0];
    } else {
        Quad *shares = reinterpret_cast<Quad *>(arch::shared_memory());
        const u32 t = arch::thread_index(), own = layer_of(t);
#pragma unroll
        for (u32 row = 0; row < LAYERS; row++) shares[share_offset(t, row)] = sums[row];
        arch::barrier();
        Quad run = shares[share_offset(t - own, own)];
#pragma unroll
        for (u32 layer = 1; layer < LAYERS; layer++)
            run = add_sums(run, shares[share_offset(t - own + layer, own)]);
        return run;
    }
}

KERNEL(THREADS)(const GRID_CONSTANT Params params) {
    arch::follow_last_kernel();
    const u32 t = arch::thread_index(), index = tile_of(arch::block_index(), t);
    const u32 tiles_m = (params.m + LAYERS - 1) / LAYERS, tiles_n = (params.n + 3) / 4;
    Span tile =
        span_within<4>(params.m, params.n, tile_row(index, tiles_m, tiles_n),
                       tile_column(index, tiles_m, tiles_n), tile_matrix(index, tiles_m, tiles_n));
    // Teams past the end of the batch multiply nothing, but must still come to the barrier.
    const bool in_batch = tile.batch < params.batches;
    const u32 first = arch::slice_index() * params.slice_depth;
    const u32 end = in_batch ? min(first + params.slice_depth, params.k) : 0;
    Quad sums[LAYERS] = {};
    u32 k = first + 4 * layer_of(t);
#pragma unroll 1
    for (; k + 4 <= end; k += 4 * LAYERS) multiply(params, tile, k, 4, sums);
    if (k < end) multiply(params, tile, k, end - k, sums);
    const Quad run = gather(sums);
    tile.row += layer_of(t);
    if (!in_batch || tile.row >= params.m) return;
    store_sums(params, arch::slice_index(), tile, run);
}
