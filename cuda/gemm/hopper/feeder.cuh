// What TMA cannot bring to a stage, the producer's other warps do. If the kernel GATHERS, that is
// the tile of A. If it SCALES, it is the scale of each row: that of its block of A, times that of
// the block of B.
#pragma once
#include "arch/shuffle.cuh"
#include "gemm/hopper/pipeline.cuh"

// A load takes longer than a small stage does, so warps take the stages in turn. With more of them
// than stages, one could mistake an earlier lap's phase for its own.
constexpr u32 FEEDERS = STAGES < 3 ? STAGES : 3;

// A template, so that `Params` need only have what is used.
template <typename P> struct Feeder {
    static constexpr u32 ROWS = BLOCK_M / 32, FP8_BLOCK = 128;
    static_assert(!SCALES || (BLOCK_K == FP8_BLOCK && FP8_BLOCK % BLOCK_N == 0),
                  "a stage lies within one block of B");

    const P &params;
    const Work &work;
    // For each of this lane's rows of the tile, that of A. It may be past the last.
    u32 rows[ROWS];

    DEVICE Feeder(const P &all, const Work &own) : params(all), work(own) {
#pragma unroll
        for (u32 i = 0; i < ROWS; i++) {
            const u32 row = work.m + 32 * i + arch::lane();
            rows[i] = row < work.end ? row_of_a(params, work.batch, row) : ~0u;
        }
    }

    template <typename Layout> DEVICE f32 scale(const Layout &scales, u32 row, u32 k) const {
        return F32::decode(load_bits<F32>(scales, scales.index({work.batch, row, k / FP8_BLOCK}, 0)));
    }

    // Lanes share each line, so that their loads coalesce. What A lacks is zeros.
    DEVICE void gather(Cursor to, u32 k) const {
        constexpr u32 LANES = A::LINE_BYTES / 16;
        const u32 column = arch::lane() % LANES * (128 / FactorA::BITS);
        const u8 *first = params.a.data + byte_offset<FactorA>(
                                              params.a.at(params.a.matrix(work.batch), 0, k + column));
        const u64 pitch = byte_offset<FactorA>(params.a.row_stride);
#pragma unroll
        for (u32 i = 0; i < ROWS; i++) {
            if (work.m + 32 * i >= work.end) break;
#pragma unroll 4
            for (u32 line = arch::lane() / LANES; line < 32; line += 32 / LANES) {
                const u32 row = arch::shuffle(rows[i], line);
#pragma unroll
                for (u32 along = 0; along < BLOCK_K; along += A::PANEL)
                    arch::copy_async(to.bytes() + A::offset(32 * i + line, along + column),
                                     first + row * pitch + byte_offset<FactorA>(along),
                                     row < rows_of_a(params) && k + along + column < params.k);
            }
        }
        arch::commit_copies();
    }

    DEVICE void feed(Cursor to, u32 k) const {
        f32 of_a[ROWS], of_b;
        if constexpr (SCALES) {
            of_b = scale(params.b_scales, min(work.n, params.n - 1), k);
#pragma unroll
            for (u32 i = 0; i < ROWS; i++)
                of_a[i] = rows[i] < rows_of_a(params) ? scale(params.a_scales, rows[i], k) : 0;
        }
        to.emptied().wait(to.parity ^ 1);
        if constexpr (SCALES) {
#pragma unroll
            for (u32 i = 0; i < ROWS; i++) to.scales()[32 * i + arch::lane()] = of_a[i] * of_b;
        }
        if constexpr (GATHERS) {
            gather(to, k);
            arch::wait_for_copies<0>();
            arch::publish_to_tma();
        }
        arch::sync_warp();
        if (arch::lane() == 0) to.filled().arrive();
    }
};

template <> DEVICE void feed_stages<true>(const Params &params, u32 warp) {
    Queue queue(params);
    arch::follow_last_kernel();
    Cursor cursor;
    u32 turn = 0;
    for (Work work; queue.take(work);) {
        const Feeder<Params> feeder(params, work);
#pragma unroll 1
        for (u32 tile = 0; tile < work.k_tiles; tile++, cursor.advance()) {
            if (turn == warp) feeder.feed(cursor, work.k + tile * BLOCK_K);
            turn = turn + 1 == FEEDERS ? 0 : turn + 1;
        }
    }
}
