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

// A warp cannot go on while its `wgmma`s wait to read its registers. So the warpgroups take turns:
// one decodes a whole stage while the other multiplies.
struct Decoder {
    WeightRing &ring;
    u32 group;
    Cursor cursor = {};
    // That of its next turn. The first warpgroup's first is free.
    u32 parity = 1 - group;

    DEVICE void step(Sums &sums, Weights<W> (&chunks)[2][2]) {
        u32 weights[16];
#pragma unroll
        for (u32 i = 0; i < 16; i++)
            weights[i] = chunks[i / 8][i % 2].pair(i % 8 / 2, arch::lane() % 4);
        pin(weights);
        cursor.await();
        turn_of(group).wait(parity);
        parity ^= 1;
        arch::begin_multiplies();
#pragma unroll
        for (u32 i = 0; i < K_STEPS; i++)
            wgmma(sums, weights + 4 * i, cursor.operand<A>(0, 0, i * STEP_K));
        arch::commit_multiplies();
        if (arch::lane() == 0) turn_of(1 - group).arrive();
    }

    DEVICE void multiply(Sums &sums, u32 k_tiles) {
        Weights<W> chunks[2][2];
        ring.take(0, chunks);
        pin(sums);
#pragma unroll 1
        for (u32 tile = 0; tile < k_tiles;) {
            // Unrolled, each tile's place in its slot is a constant.
#pragma unroll
            for (u32 i = 0; i < WeightRing::TILES; i++, tile++, cursor.advance()) {
                if (i > 0 && tile == k_tiles) break;
                step(sums, chunks);
                ring.take(i + 1, chunks);
                arch::wait_for_multiplies<0>();
                pin(sums);
                cursor.release();
            }
        }
    }
};

// `warp` counts the consumers' warps.
DEVICE void consume(const Params &params, const Maps &maps, u32 warp) {
    Storer<Output, BUFFERS> storer = {params, maps.d, warp, 32 * warp};
    WeightRing ring = {params, WeightRing::ROWS * warp};
    Queue queue(params);
    Decoder decoder = {ring, warp / 4};
    Work next;
    bool more = queue.take(next);
    arch::follow_last_kernel();

    if (more) ring.begin(next);
    while (more) {
        const Work work = next;
        Sums sums = {}, pairs;
        storer.prepare(work);
        decoder.multiply(sums, work.k_tiles);
        // The next tile's weights come while this one is stored.
        more = queue.take(next);
        if (more) ring.begin(next);
#pragma unroll
        for (u32 i = 0; i < ACCUMULATORS; i++) pairs[i] = sums[i / 4 * 4 + i % 2 * 2 + i / 2 % 2];
        storer.store(work, pairs);
    }
    ring.settle();
}
