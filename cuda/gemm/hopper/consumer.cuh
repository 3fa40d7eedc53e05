// A warpgroup's share of a tile: TILES_M instructions of 64 rows, each as wide as the share.
#pragma once
#include "gemm/hopper/pipeline.cuh"
#include "mma/warpgroup.cuh"

struct Warpgroup {
    static constexpr u32 TILE_SUMS = ACCUMULATORS / TILES_M;

    // Its first thread, within its team.
    u32 first;
    Cursor &cursor;
    Sum sums[ACCUMULATORS] = {};

    template <typename X> DEVICE u64 operand(u32 origin, u32 mn, u32 k) const {
        const u32 address = cursor.address() + X::offset(origin, 0);
        return descriptor<X::LINE_BYTES, X::PANEL_BYTES>(address, X::BASE + X::offset(mn, k));
    }

    // Starts multiplying the current stage into `tile`, which is the m-th of its instructions'
    // sums.
    DEVICE void start(Sum *tile, u32 m, u32 step, bool add) const {
        const u64 a = operand<A>(sum_row(first, 0), 64 * m, step * STEP_K);
        wgmma(tile, a, operand<B>(sum_column(first, 0), 0, step * STEP_K), add);
    }

    static DEVICE void release(Cursor stage) {
        if (CLUSTER == 1 && arch::lane() == 0) stage.emptied().arrive();
        if (CLUSTER > 1 && arch::lane() < CLUSTER) stage.emptied().arrive_in(arch::lane());
    }

    // One stage's multiplies are always queued behind another's, so the tensor cores never wait.
    // `all_started` is called as soon as the last are.
    template <typename F> DEVICE void multiply(u32 k_tiles, F all_started) {
        if (k_tiles == 0) all_started();
        Cursor last;
        pin(sums);
#pragma unroll 1
        for (u32 tile = 0; tile < k_tiles; tile++, last = cursor, cursor.advance()) {
            cursor.filled().wait(cursor.parity);
            arch::begin_multiplies();
#pragma unroll
            for (u32 i = 0; i < K_STEPS * TILES_M; i++)
                start(sums + i % TILES_M * TILE_SUMS, i % TILES_M, i / TILES_M, true);
            arch::commit_multiplies();
            if (tile + 1 == k_tiles) all_started();
            arch::wait_for_multiplies<1>();
            if (tile > 0) release(last);
        }
        arch::wait_for_multiplies<0>();
        pin(sums);
        if (k_tiles > 0) release(last);
    }

    // The tensor cores keep only about 14 bits of a sum of 8-bit floats. So each stage starts from
    // zero and is scaled and added in true f32, while the other warpgroup has the tensor cores.
    template <typename F> DEVICE void multiply_promoting(u32 k_tiles, F all_started) {
#pragma unroll 1
        for (u32 tile = 0; tile < k_tiles; tile++, cursor.advance()) {
            cursor.filled().wait(cursor.parity);
#pragma unroll
            for (u32 m = 0; m < TILES_M; m++) {
                Sum partial[TILE_SUMS], scales[2] = {1, 1};
                if constexpr (SCALES) {
                    // A lane's pairs of sums alternate between two rows.
                    const u32 row = sum_row(first + arch::thread_index() % 128, m * TILE_SUMS);
                    scales[0] = cursor.scales()[row], scales[1] = cursor.scales()[row + 8];
                }
                arch::begin_multiplies();
#pragma unroll
                for (u32 step = 0; step < K_STEPS; step++) start(partial, m, step, step > 0);
                arch::commit_multiplies();
                arch::wait_for_multiplies<0>();
                pin(partial);
                if (m == TILES_M - 1) release(cursor);
#pragma unroll
                for (u32 i = 0; i < TILE_SUMS; i++)
                    sums[m * TILE_SUMS + i] += partial[i] * scales[i / 2 % 2];
            }
        }
        all_started();
    }
};
