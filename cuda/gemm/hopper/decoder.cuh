// The consumers of quantised weights. They compute Dᵀ, so that the weights are the operand that
// `wgmma` takes from registers, and are decoded straight into those. Stages hold only A.
//
// A lane's two rows of the instruction are adjacent rows of weights. So its sums are pairs of
// adjacent columns of D, as any other kernel's are.
#pragma once
#include "gemm/hopper/store.cuh"
#include "load/weight_ring.cuh"

static_assert(TEAMS == 1 && BLOCK_N == 128 && BLOCK_K == 2 * W::RUN,
              "a warp has 16 rows of two chunks");

using Sums = Sum[ACCUMULATORS];
// Those of one chunk's two instructions.
using Fragments = u32[8];

DEVICE void decode(Fragments &to, const Weights<W> (&rows)[2]) {
#pragma unroll
    for (u32 i = 0; i < 8; i++) to[i] = rows[i % 2].pair(i / 2, arch::lane() % 4);
}

// Starts on one chunk, and waits for the one before. The next is decoded while it runs.
DEVICE void start(Sums &sums, Fragments &weights, Cursor stage, u32 chunk) {
    pin(weights);
    arch::begin_multiplies();
#pragma unroll
    for (u32 step = 0; step < 2; step++)
        wgmma(sums, weights + 4 * step, stage.operand<A>(0, 0, chunk * W::RUN + step * STEP_K));
    arch::commit_multiplies();
    arch::wait_for_multiplies<1>();
}

DEVICE void multiply(Sums &sums, WeightRing &ring, Cursor &cursor, u32 k_tiles) {
    Fragments first, second;
    Cursor last;
    Weights<W> chunks[2][2];
    ring.take(arch::lane() / 4 * 2, chunks);
    pin(sums);
#pragma unroll 1
    for (u32 tile = 0; tile < k_tiles; tile++, last = cursor, cursor.advance()) {
        decode(first, chunks[0]);
        cursor.filled().wait(cursor.parity);
        start(sums, first, cursor, 0);
        if (tile > 0) last.release();
        decode(second, chunks[1]);
        ring.take(arch::lane() / 4 * 2, chunks);
        start(sums, second, cursor, 1);
    }
    arch::wait_for_multiplies<0>();
    pin(sums);
    if (k_tiles > 0) last.release();
}

// `warp` counts the consumers' warps.
DEVICE void consume(const Params &params, const Maps &maps, u32 warp) {
    Storer<Output, BUFFERS> storer = {params, maps.d, warp, 32 * warp};
    WeightRing ring = {params, WeightRing::ROWS * warp};
    Queue queue(params);
    Cursor cursor;
    Work next;
    bool more = queue.take(next);
    arch::follow_last_kernel();

    if (more) ring.begin(next);
    while (more) {
        const Work work = next;
        Sums sums = {}, pairs;
        storer.prepare(work);
        multiply(sums, ring, cursor, work.k_tiles);
        // The next tile's weights come while this one is stored.
        more = queue.take(next);
        if (more) ring.begin(next);
#pragma unroll
        for (u32 i = 0; i < ACCUMULATORS; i++) pairs[i] = sums[i / 4 * 4 + i % 2 * 2 + i / 2 % 2];
        storer.store(work, pairs);
    }
    ring.settle();
}
