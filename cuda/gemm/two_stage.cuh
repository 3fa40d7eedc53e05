// The main loop of cards without asynchronous copies. While one shared stage is multiplied, the
// next tile waits in registers, and then goes to the other stage: one barrier a tile.
#pragma once
#include "load/prefetch.cuh"

template <typename LoaderA, typename LoaderB, typename Warp>
DEVICE void main_loop(const Params &params, const Work &work, Warp &warp) {
    static_assert(STAGES == 2, "it swaps two stages");
    static_assert(K_STEPS % 2 == 0, "each tile starts on the same buffer of fragments");
    Prefetcher<Warp, LoaderA> a(params, work);
    Prefetcher<Warp, LoaderB> b(params, work);
    u32 stage = 0;
    a.shift(stage, work.k_tiles > 1);
    b.shift(stage, work.k_tiles > 1);
    arch::barrier();

    // Given enough steps, each operand is stashed on its own one, well before the barrier.
    constexpr u32 LEAD = K_STEPS >= 4 ? 1 : 0;
    // Fragments are double-buffered too: each step reads the next one's.
    typename Warp::Fragments fragments[2];
    fragments[0].read(stage, 0);
#pragma unroll Warp::UNROLLED_TILES
    for (u32 left = work.k_tiles; left > 0; left--) {
#pragma unroll
        for (u32 step = 0; step < K_STEPS; step++) {
            if (step == K_STEPS - 1 - 2 * LEAD) a.shift(STAGE_SIZE - stage, left > 2);
            if (step == K_STEPS - 1 - LEAD) b.shift(STAGE_SIZE - stage, left > 2);
            if (step == K_STEPS - 1) {
                stage = STAGE_SIZE - stage;
                arch::barrier();
            }
            fragments[(step + 1) % 2].read(stage, (step + 1) % K_STEPS);
            warp.multiply(fragments[step % 2], step);
        }
    }
}
