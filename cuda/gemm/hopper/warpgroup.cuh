// How a consumer multiplies two dense factors.
#pragma once
#include "gemm/hopper/pipeline.cuh"

// Its share of a tile is TILES_M instructions of 64 rows, each as wide as the share.
struct Warpgroup {
    static constexpr u32 TILE_SUMS = ACCUMULATORS / TILES_M;

    // Its first thread, within its team.
    u32 first;
    Cursor &cursor;
    Sum sums[ACCUMULATORS] = {};

    // Starts multiplying the current stage into `tile`, which is the m-th of its instructions'
    // sums.
    DEVICE void start(Sum *tile, u32 m, u32 step_of_a, u32 step_of_b, bool add) const {
        const u64 a = cursor.operand<A>(sum_row(first, 0), 64 * m, step_of_a * STEP_K);
        wgmma(tile, a, cursor.operand<B>(sum_column(first, 0), 0, step_of_b * STEP_K), add);
    }

    // All of the stage's steps, from zero. Of factors in two PARTS, the odd steps hold the low
    // ones. Their products come first, while the sum is too small to cut them short.
    DEVICE void start_afresh(Sum *tile, u32 m) const {
#pragma unroll
        for (u32 step = 0; step < K_STEPS; step++)
            start(tile, m, step, step ^ (PARTS - 1), step > 0);
#pragma unroll
        for (u32 step = 0; PARTS > 1 && step < K_STEPS; step += 2) start(tile, m, step, step, true);
    }

    // One stage's multiplies are always queued behind another's, so the tensor cores never wait.
    // `all_started` is called as soon as the last are.
    template <typename F> DEVICE void multiply(u32 k_tiles, F all_started) {
        if (k_tiles == 0) all_started();
        Cursor last;
        pin(sums);
#pragma unroll 1
        for (u32 tile = 0; tile < k_tiles; tile++, last = cursor, cursor.advance()) {
            cursor.await();
            arch::begin_multiplies();
#pragma unroll
            for (u32 i = 0; i < K_STEPS * TILES_M; i++) {
                const u32 m = i % TILES_M, step = i / TILES_M;
                start(sums + m * TILE_SUMS, m, step, step, true);
            }
            arch::commit_multiplies();
            if (tile + 1 == k_tiles) all_started();
            arch::wait_for_multiplies<1>();
            if (tile > 0) last.release();
        }
        arch::wait_for_multiplies<0>();
        pin(sums);
        if (k_tiles > 0) last.release();
    }

    // The tensor cores truncate their sums: those of 8-bit floats to about 14 bits. So each stage
    // starts from zero and is scaled and added in true f32, while the other warpgroup multiplies.
    template <typename F> DEVICE void multiply_promoting(u32 k_tiles, F all_started) {
#pragma unroll 1
        for (u32 tile = 0; tile < k_tiles; tile++, cursor.advance()) {
            cursor.await();
#pragma unroll
            for (u32 m = 0; m < TILES_M; m++) {
                Sum partial[TILE_SUMS], scales[2] = {1, 1};
                if constexpr (SCALES) {
                    // A lane's pairs of sums alternate between two rows.
                    const u32 row = sum_row(first + arch::thread_index() % 128, m * TILE_SUMS);
                    const f32 *own = cursor.scales();
                    scales[0] = own[row] * own[BLOCK_M], scales[1] = own[row + 8] * own[BLOCK_M];
                }
                arch::begin_multiplies();
                start_afresh(partial, m);
                arch::commit_multiplies();
                arch::wait_for_multiplies<0>();
                pin(partial);
                if (m == TILES_M - 1 && SCALES) arch::sync_warp();
                if (m == TILES_M - 1) cursor.release();
#pragma unroll
                for (u32 i = 0; i < TILE_SUMS; i++)
                    sums[m * TILE_SUMS + i] += partial[i] * scales[i / 2 % 2];
            }
        }
        all_started();
    }
};
