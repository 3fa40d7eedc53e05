// A warp's two products on Volta, whose instruction is four products of 8 × 8 × 4, one to each quad
// pair. Here those make a tile of 16 × 16: bit 2 of a lane picks its rows, and bit 3 its columns.
#pragma once
#include "arch/mma.cuh"

struct Lanes {
    static constexpr u32 NEAR = 2, FAR = 8;

    // Of the eight rows of A, or columns of B, that its quad pair takes.
    static DEVICE u32 line() {
        return arch::thread_index() / 4 % 8 / 4 * 4 + arch::thread_index() % 4;
    }
    static DEVICE u32 first_row() { return (arch::thread_index() & 4) * 2; }
    static DEVICE u32 first_column() { return arch::thread_index() & 8; }

    static DEVICE u32 row(u32 r) { return first_row() + (line() & 5) + 2 * r; }
    static DEVICE u32 column(u32 pair) {
        return first_column() + (line() & 2) + pair / 2 * 16 + pair % 2 * 4;
    }
};

#include "attention/tiles.cuh"

static_assert(TILES_M == 1, "a warp has 16 rows");

// Adds Q·Kᵀ, of this warp's lines.
DEVICE void score(Scores &scores, const Rows &rows, u8 *q, u8 *k) {
    using Eight = const Vector<u32, 4>;
    const u32 own_q = Q::offset(rows.first_row + Lanes::first_row() + Lanes::line(), 0);
    const u32 own_k = KV::offset(rows.first_key + Lanes::first_column() + Lanes::line(), 0);
#pragma unroll
    for (u32 column = 0; column < WIDTH; column += 8) {
        Eight a = *reinterpret_cast<Eight *>(beyond<Q>(q, own_q, 0, column));
#pragma unroll
        for (u32 key = 0; key < WARP_N; key += 16) {
            Eight b = *reinterpret_cast<Eight *>(beyond<KV>(k, own_k, key, column));
            arch::QuadPairMma<true, true, F32>::run(scores[0] + key / 2, a.at, b.at);
            arch::QuadPairMma<true, true, F32>::run(scores[0] + key / 2, a.at + 2, b.at + 2);
        }
    }
}

// Adds weights·V to the sums. A lane needs all of one row of weights, of which it holds a quarter.
DEVICE void accumulate(Rows &rows, const Scores &weights, u8 *v) {
    using Four = const Vector<u32, 2>;
    const bool upper = (arch::thread_index() & Lanes::NEAR) != 0;
#pragma unroll
    for (u32 key = 0; key < WARP_N; key += 16) {
        // Steps of four keys: those of its own quad pair, and then the other's.
        u32 a[4][2];
#pragma unroll
        for (u32 step = 0; step < 2; step++) {
            const f32 *own = weights[0] + key / 2 + 4 * step;
            const u32 low = arch::narrow_pair<false>(own[0], own[1]);
            const u32 high = arch::narrow_pair<false>(own[2], own[3]);
            const u32 other = arch::shuffle_xor(upper ? low : high, Lanes::NEAR);
            a[step][0] = upper ? other : low, a[step][1] = upper ? high : other;
#pragma unroll
            for (u32 i = 0; i < 2; i++) a[2 + step][i] = arch::shuffle_xor(a[step][i], Lanes::FAR);
        }
#pragma unroll
        for (u32 step = 0; step < 4; step++) {
            const u32 line = (Lanes::first_column() ^ 4 * step) + Lanes::line() % 4;
            const u32 own =
                KV::offset(rows.first_key + line, Lanes::first_column() + (Lanes::line() & 4));
#pragma unroll
            for (u32 column = 0; column < WIDTH; column += 16) {
                Four b = *reinterpret_cast<Four *>(beyond<KV>(v, own, key, column));
                arch::QuadPairMma<true, false, F32>::run(rows.sums[0] + column / 2, a[step], b.at);
            }
        }
    }
}
