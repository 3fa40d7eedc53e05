// The kernel: a `Warp`, a `main_loop` and a `Slice` that were included before this, then the
// epilogue.
#pragma once

// Passes the sums through a shared slab, so that each thread finishes runs of adjacent columns and
// a warp's accesses coalesce. The loops are rolled so that the expression is compiled only once.
DEVICE void store_tile(const Params &params, const Tile &tile, const Slice &slice,
                       const Warp &warp) {
    const u32 t = arch::thread_index();
    Sum *slab = reinterpret_cast<Sum *>(arch::shared_memory());
#pragma unroll 1
    for (u32 step = 0; step < OUTPUT_STEPS; step++) {
        arch::barrier();
#pragma unroll
        for (u32 known = 0; known < OUTPUT_STEPS; known++) {
            // Registers can only be indexed by constants.
            if (known != step) continue;
#pragma unroll
            for (u32 i = 0; i < DEPOSITS; i++) {
                Vector<Sum, DEPOSIT_WIDTH> deposit;
#pragma unroll
                for (u32 j = 0; j < DEPOSIT_WIDTH; j++)
                    deposit.at[j] = warp.sum(deposit_accumulator(known, i) + j);
                *reinterpret_cast<decltype(deposit) *>(slab + deposit_offset(t, i)) = deposit;
            }
        }
        arch::barrier();
#pragma unroll 2
        for (u32 i = 0; i < RUNS; i++) {
            const u32 row = tile.m + run_row(step, t, i), column = tile.n + run_column(step, t, i);
            if (row >= params.m || column >= params.n) continue;
            const auto *run = reinterpret_cast<const Vector<Sum, RUN> *>(slab + run_offset(t, i));
            auto sums = *run;
#pragma unroll
            for (u32 layer = 1; layer < LAYERS; layer++)
                sums = add_sums(sums, run[layer * LAYER_SIZE / RUN]);
            const u32 count = min(params.n - column, RUN);
            slice.store(params, {arch::batch_index(), row, column, count}, sums);
        }
    }
}

KERNEL(THREADS)(const GRID_CONSTANT Params params) {
    arch::follow_last_kernel();
    const u32 block = arch::block_index();
    const u32 tiles_m = (params.m + BLOCK_M - 1) / BLOCK_M;
    const u32 tiles_n = (params.n + BLOCK_N - 1) / BLOCK_N;
    const Slice slice(params);
    const u32 first = slice.index * params.slice_depth;
    const u32 depth = SPLIT_K ? min(params.k - min(first, params.k), params.slice_depth) : params.k;
    const Tile tile = {tile_row(block, tiles_m, tiles_n) * BLOCK_M,
                       tile_column(block, tiles_m, tiles_n) * BLOCK_N, first, depth,
                       (depth + BLOCK_K - 1) / BLOCK_K};
    Warp warp;
    if (tile.k_tiles > 0) main_loop(params, tile, warp);
    slice.await_turn();
    store_tile(params, tile, slice, warp);
    slice.pass_turn(params);
}
