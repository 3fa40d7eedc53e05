// Streams B once, straight into registers. A's few rows come from the cache.
// The file before this one supplies the `Patches` of B, whose lines lie along K if K_MAJOR.
#pragma once
#include "load/streaming.cuh"
#include "order/grid.cuh"

static_assert(BLOCK_N / 4 * LAYERS == THREADS, "a thread has four columns of one layer");
static_assert(4 * PATCHES * LAYERS == BLOCK_K, "the layers' patches cover a tile of K");
static_assert(OUTPUT_STEPS * ROWS_AT_ONCE == BLOCK_M, "each row is stored once");

// One tile along K. Only the EDGE tile tests against the slice's end. Past an edge of M or N,
// loads repeat the last line: that only feeds outputs which are never stored.
template <bool EDGE>
DEVICE void multiply(const Params &params, const Work &work, u32 first, Quad *sums) {
    const Patches<EDGE> patches(params, work, first);
    Quad b[PATCHES][4];
#pragma unroll
    for (u32 value = 0; value < 4 * PATCHES; value++)
        b[value / 4][value % 4] = patches.line(value / 4, value % 4);
    const u32 own = first + patch_k(arch::thread_index(), 0);
#pragma unroll
    for (u32 value = 0; value < PATCHES * BLOCK_M; value++) {
        const u32 i = value / BLOCK_M, row = value % BLOCK_M;
        const Span span =
            run_along_k<EDGE>(work, loaded_row(params, work, row), own, patch_k(0, i));
        const Quad a = stream_run<FactorA>(params.a, span);
#pragma unroll
        for (u32 j = 0; j < 16; j++) {
            const u32 k = j / 4, column = j % 4;
            const Sum factor = K_MAJOR ? b[i][column].at[k] : b[i][k].at[column];
            sums[row].at[column] = multiply_add(a.at[k], factor, sums[row].at[column]);
        }
    }
}

// Adds the layers, in a fixed order.
DEVICE void store_tile(const Params &params, const Work &work, const Quad *sums) {
    constexpr u32 GROUPS = BLOCK_N / 4;
    Quad *shares = reinterpret_cast<Quad *>(arch::shared_memory());
    const u32 t = arch::thread_index();
#pragma unroll 1
    for (u32 step = 0; step < OUTPUT_STEPS; step++) {
        arch::barrier();
#pragma unroll
        for (u32 row = 0; row < BLOCK_M; row++) {
            // Registers can only be indexed by constants.
            if (row / ROWS_AT_ONCE == step) shares[row % ROWS_AT_ONCE * THREADS + t] = sums[row];
        }
        arch::barrier();
#pragma unroll 1
        for (u32 i = t; i < ROWS_AT_ONCE * GROUPS; i += THREADS) {
            const u32 row = work.m + step * ROWS_AT_ONCE + i / GROUPS,
                      column = work.n + i % GROUPS * 4;
            const Span span = span_within<4>(work.end, params.n, row, column, work.batch);
            if (span.count == 0) continue;
            Quad run = {};
#pragma unroll 8
            for (u32 layer = 0; layer < LAYERS; layer++)
                run = add_sums(run, shares[i / GROUPS * THREADS + thread_of(i % GROUPS, layer)]);
            store_sums(params, work.slice, span, run);
        }
    }
}

KERNEL(THREADS)(const GRID_CONSTANT Params params) {
    if (is_spare_block(params)) return;
    arch::follow_last_kernel();
    const Work work = work_of_block(params, arch::slice_index());
    const u32 end = work.k + work.depth;
    Quad sums[BLOCK_M] = {};
    u32 k = work.k;
#pragma unroll 1
    for (; k + BLOCK_K <= end; k += BLOCK_K) multiply<false>(params, work, k, sums);
    if (k < end) multiply<true>(params, work, k, sums);
    store_tile(params, work, sums);
}
