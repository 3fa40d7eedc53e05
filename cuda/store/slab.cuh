// The way out of a tiled kernel's registers.
#pragma once
#include "order/work.cuh"

// Passes the sums through a shared slab, so that each thread finishes runs of adjacent columns and
// a warp's accesses coalesce. The loops are rolled so that the expression is compiled only once.
template <typename Warp, typename Slice>
DEVICE void store_tile(const Params &params, const Work &work, Slice &slice, const Warp &warp) {
    static_assert(OUTPUT_STEPS * DEPOSITS * DEPOSIT_WIDTH == ACCUMULATORS, "each sum leaves once");
    static_assert(OUTPUT_STEPS * RUNS * RUN * THREADS == BLOCK_M * BLOCK_N, "runs cover the tile");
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
            const u32 row = work.m + run_row(step, t, i), column = work.n + run_column(step, t, i);
            if (row >= work.end || column >= params.n) continue;
            const auto *run = reinterpret_cast<const Vector<Sum, RUN> *>(slab + run_offset(t, i));
            auto sums = *run;
#pragma unroll
            for (u32 layer = 1; layer < LAYERS; layer++)
                sums = add_sums(sums, run[layer * LAYER_SIZE / RUN]);
            const u32 count = min(params.n - column, RUN);
            slice.store(params, {work.batch, row, column, count}, sums);
        }
        slice.end_row(params, work, work.m + run_row(step, t, 0));
    }
}
