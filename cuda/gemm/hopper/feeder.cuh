// What TMA cannot bring to a stage, the producer's threads copy. If the kernel GATHERS, that is the
// tile of A. If it SCALES, it is the scale of each row's block of A, and that of the block of B.
#pragma once
#include "arch/shuffle.cuh"
#include "gemm/hopper/pipeline.cuh"

// A template, so that `Params` need only have what is used.
template <typename P> struct Feeder {
    static constexpr u32 ROWS = (BLOCK_M + 127) / 128, FP8_BLOCK = 128;
    static_assert(!SCALES || (BLOCK_K == FP8_BLOCK && FP8_BLOCK % BLOCK_N == 0),
                  "a stage lies within one block of B");
    static_assert(!GATHERS || ROWS == 1, "a thread has one gathered row");

    const P &params;
    const Work &work;
    // For each of this thread's rows of the tile, that of A. It may be past the last.
    u32 rows[ROWS];

    // Warps take turns with every four rows, so that a short tile is shared out too.
    static DEVICE u32 line_of(u32 i, u32 lane) {
        return 128 * i + lane / 4 * 16 + arch::thread_index() / 32 * 4 + lane % 4;
    }

    DEVICE Feeder(const P &all, const Work &own) : params(all), work(own) {
#pragma unroll
        for (u32 i = 0; i < ROWS; i++) {
            const u32 row = work.m + line_of(i, arch::lane());
            rows[i] = row < work.end ? row_of_a(params, work.batch, row) : ~0u;
        }
    }

    template <typename Layout>
    DEVICE void copy_scale(f32 *to, const Layout &scales, u32 row, u32 count, u32 k) const {
        const u64 index = scales.index({work.batch, row, k / FP8_BLOCK, 1}, 0);
        arch::copy_async<4>(to, scales.data + byte_offset<F32>(index), row < count);
    }

    // Lanes share each line, so that their loads coalesce. What A lacks is zeros.
    DEVICE void gather(Cursor to, u32 k) const {
        constexpr u32 LANES = A::LINE_BYTES / 16, APART = 32 / LANES;
        const u32 column = arch::lane() % LANES * (128 / FactorA::BITS);
        const u64 first = params.a.at(params.a.matrix(work.batch), 0, k + column);
#pragma unroll
        for (u32 owner = 0; owner < BLOCK_M / 4; owner += APART) {
            const u32 lane = owner + arch::lane() / LANES, row = arch::shuffle(rows[0], lane);
            const u8 *from =
                params.a.data + byte_offset<FactorA>(first + row * params.a.row_stride);
#pragma unroll
            for (u32 along = 0; along < BLOCK_K; along += A::PANEL)
                arch::copy_async(to.bytes() + A::offset(line_of(0, lane), along + column),
                                 from + byte_offset<FactorA>(along),
                                 row < rows_of_a(params) && k + along + column < params.k);
        }
    }

    DEVICE void feed(Cursor to, u32 k) const {
        if constexpr (SCALES) {
#pragma unroll
            for (u32 i = 0; i < ROWS; i++) {
                const u32 line = line_of(i, arch::lane());
                if (line < BLOCK_M)
                    copy_scale(to.scales() + line, params.a_scales, rows[i], rows_of_a(params), k);
            }
            if (arch::thread_index() == 127)
                copy_scale(to.scales() + BLOCK_M, params.b_scales, work.n, params.n, k);
        }
        if constexpr (GATHERS) gather(to, k);
        to.filled().arrive_after_copies();
    }
};
