// A warp's two products in plain arithmetic. Its lanes hold what they would on tensor cores.
#pragma once
#include "attention/lanes.cuh"
#include "attention/tiles.cuh"

template <u32 N> DEVICE Vector<f32, N> read_run(const u8 *from) {
    const auto words = *reinterpret_cast<const Packed<Input, N> *>(from);
    Vector<f32, N> run;
#pragma unroll
    for (u32 i = 0; i < N; i++) run.at[i] = unpack<Input>(words.at, i);
    return run;
}

// Adds Q·Kᵀ, of this warp's lines.
DEVICE void score(Scores &scores, const Rows &rows, u8 *q, u8 *k) {
#pragma unroll 2
    for (u32 column = 0; column < rows.params.k; column += PER_VECTOR) {
        const u32 own_q = Q::offset(rows.row(0), column);
        const u32 own_k = KV::offset(rows.first_key + Lanes::column(0), column);
        Vector<f32, PER_VECTOR> a[ROWS];
#pragma unroll
        for (u32 r = 0; r < ROWS; r++) a[r] = read_run<PER_VECTOR>(beyond<Q>(q, own_q, 8 * r, 0));
#pragma unroll
        for (u32 i = 0; i < SCORES / 2; i++) {
            const auto b = read_run<PER_VECTOR>(beyond<KV>(k, own_k, i / 2 * 8 + i % 2, 0));
#pragma unroll
            for (u32 j = 0; j < PER_VECTOR * ROWS; j++) {
                f32 &sum = Rows::at(scores, j % ROWS, i);
                sum = fma(a[j % ROWS].at[j / ROWS], b.at[j / ROWS], sum);
            }
        }
    }
}

// Adds weights·V to the sums. A lane takes the weights of each of its row's four in turn.
DEVICE void accumulate(Rows &rows, Scores &weights, u8 *v) {
#pragma unroll 1
    for (u32 turn = 0; turn < 4; turn++) {
        const u32 own =
            KV::offset(rows.first_key + (Lanes::column(0) ^ 2 * turn), Lanes::column(0));
#pragma unroll
        for (u32 i = 0; i < SCORES / 2; i++) {
            f32 a[ROWS];
#pragma unroll
            for (u32 r = 0; r < ROWS; r++) a[r] = arch::shuffle_xor(Rows::at(weights, r, i), turn);
#pragma unroll
            for (u32 pair = 0; pair < SUMS / 4; pair++) {
                const auto b = read_run<2>(beyond<KV>(v, own, i / 2 * 8 + i % 2, 8 * pair));
#pragma unroll
                for (u32 j = 0; j < 2 * ROWS; j++) {
                    f32 &sum = Rows::at(rows.sums, j / 2, 2 * pair + j % 2);
                    sum = fma(a[j / 2], b.at[j % 2], sum);
                }
            }
        }
    }
}
