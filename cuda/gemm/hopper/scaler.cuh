// The feeder of a kernel for blocks of FP8. It gives each stage the scale of each of its rows: that
// of the row's block of A, times that of the block of B.
#pragma once
#include "gemm/hopper/pipeline.cuh"

struct Feeder {
    static constexpr u32 BLOCK = 128, ROWS = (BLOCK_M + 127) / 128;
    static_assert(BLOCK_K == BLOCK && BLOCK % BLOCK_N == 0, "a stage lies within one block of B");

    const Params &params;
    const Work &work;
    u32 block;
    // They are loaded a tile ahead.
    f32 of_a[ROWS] = {}, of_b = 0;

    DEVICE Feeder(const Params &all, const Work &own)
        : params(all), work(own), block(own.k / BLOCK) {
        load();
    }

    template <typename Layout> DEVICE f32 scale(const Layout &scales, u32 row, u32 rows) const {
        const Span span = {work.batch, min(row, rows - 1), block, 1};
        return F32::decode(load_bits<F32>(scales, scales.index(span, 0)));
    }

    DEVICE void load() {
        if (block * BLOCK >= work.k + work.depth) return;
        of_b = scale(params.b_scales, work.n, params.n);
#pragma unroll
        for (u32 i = 0; i < ROWS; i++)
            of_a[i] = scale(params.a_scales, work.m + 128 * i + arch::thread_index(), params.m);
    }

    DEVICE void feed(Cursor to) {
#pragma unroll
        for (u32 i = 0; i < ROWS; i++) {
            const u32 row = 128 * i + arch::thread_index();
            if (row < BLOCK_M) to.scales()[row] = of_a[i] * of_b;
        }
        to.fed();
        block++;
        load();
    }
};
