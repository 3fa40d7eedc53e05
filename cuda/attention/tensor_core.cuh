// A warp's two products, on tensor cores from Turing on. Weights go straight from the first one's
// sums into the second one's fragments.
#pragma once
#include "arch/mma.cuh"
#include "attention/lanes.cuh"
#include "attention/tiles.cuh"

// 16 × 16 by two of 16 × 8. Each register holds an 8 × 8 block.
DEVICE void multiply_16(f32 *sums, const u32 *a, const u32 *b) {
    using Mma = arch::Mma<16, 8, STEP_K, Input, Input, F32>;
#pragma unroll
    for (u32 i = 0; i < 32 / STEP_K; i++)
        Mma::run(sums + i % 2 * 4, a + i / 2 * 2, b + i % 2 * 2 + i / 2);
}

// Adds Q·Kᵀ, of this warp's lines.
DEVICE void score(Scores &scores, const Rows &rows, u8 *q, u8 *k) {
    const u32 lane = arch::thread_index() % 32;
    const u32 own_q = Q::offset(rows.first_row + lane % 16, lane / 16 * 8);
    const u32 own_k = KV::offset(rows.first_key + lane / 16 * 8 + lane % 8, lane & 8);
#pragma unroll
    for (u32 column = 0; column < WIDTH; column += 16) {
        u32 a[TILES_M][4], b[4];
#pragma unroll
        for (u32 m = 0; m < TILES_M; m++)
            arch::ldmatrix<false>(a[m], beyond<Q>(q, own_q, 16 * m, column));
#pragma unroll
        for (u32 key = 0; key < WARP_N; key += 16) {
            arch::ldmatrix<false>(b, beyond<KV>(k, own_k, key, column));
#pragma unroll
            for (u32 m = 0; m < TILES_M; m++) multiply_16(scores[m] + key / 2, a[m], b);
        }
    }
}

// Adds weights·V to the sums.
DEVICE void accumulate(Rows &rows, const Scores &weights, u8 *v) {
    const u32 lane = arch::thread_index() % 32;
    const u32 own = KV::offset(rows.first_key + lane % 16, lane / 16 * 8);
#pragma unroll
    for (u32 key = 0; key < WARP_N; key += 16) {
        u32 a[TILES_M][4], b[4];
#pragma unroll
        for (u32 i = 0; i < 4 * TILES_M; i++) {
            const f32 *pair = weights[i / 4] + key / 2 + i % 4 * 2;
            a[i / 4][i % 4] = arch::narrow_pair<(MANTISSA == 7)>(pair[0], pair[1]);
        }
#pragma unroll
        for (u32 column = 0; column < WIDTH; column += 16) {
            arch::ldmatrix<true>(b, beyond<KV>(v, own, key, column));
#pragma unroll
            for (u32 m = 0; m < TILES_M; m++) multiply_16(rows.sums[m] + column / 2, a[m], b);
        }
    }
}
