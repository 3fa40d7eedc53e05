// For blocks of FP8. It gives each stage the scale of each of its rows: that of the row's block of
// A, times that of the block of B.
#pragma once
#include "gemm/hopper/pipeline.cuh"

// A load takes longer than a small stage does, so warps take the stages in turn. With more of them
// than stages, one could mistake an earlier lap's phase for its own.
constexpr u32 SCALERS = STAGES < 3 ? STAGES : 3, SCALED_BLOCK = 128;
static_assert(BLOCK_K == SCALED_BLOCK && SCALED_BLOCK % BLOCK_N == 0,
              "a stage lies within one block of B");

template <typename Layout> DEVICE f32 scale_at(const Layout &scales, u32 batch, u32 row, u32 block) {
    return F32::decode(load_bits<F32>(scales, scales.index({batch, row, block, 1}, 0)));
}

DEVICE void scale_stage(const Params &params, const Work &work, u32 block, Cursor to) {
    const f32 of_b = scale_at(params.b_scales, work.batch, min(work.n, params.n - 1), block);
    f32 of_a[BLOCK_M / 32];
#pragma unroll
    for (u32 i = 0; i < BLOCK_M / 32; i++) {
        const u32 row = min(work.m + 32 * i + arch::lane(), params.m - 1);
        of_a[i] = scale_at(params.a_scales, work.batch, row, block);
    }
    to.emptied().wait(to.parity ^ 1);
#pragma unroll
    for (u32 i = 0; i < BLOCK_M / 32; i++) to.scales()[32 * i + arch::lane()] = of_a[i] * of_b;
    arch::sync_warp();
    if (arch::lane() == 0) to.filled().arrive();
}

template <> DEVICE void scale_stages<true>(const Params &params, u32 warp) {
    Queue queue(params);
    arch::follow_last_kernel();
    Cursor cursor;
    u32 turn = 0;
    for (Work work; queue.take(work);) {
#pragma unroll 1
        for (u32 tile = 0; tile < work.k_tiles; tile++, cursor.advance()) {
            if (turn == warp) scale_stage(params, work, work.k / BLOCK_K + tile, cursor);
            turn = turn + 1 == SCALERS ? 0 : turn + 1;
        }
    }
}
