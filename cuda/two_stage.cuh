// The main loop of cards without asynchronous copies. While one shared stage is multiplied, the
// next tile waits in registers, and then goes to the other stage: one barrier a tile.
#pragma once
#include "loader.cuh"

template <typename Warp, typename X> struct Prefetcher {
    Loader<X> loader;
    typename Loader<X>::Copy copies[X::COPIES];

    DEVICE Prefetcher(const Tensor &tensor, u32 origin, u32 extent, u32 k)
        : loader(tensor, origin, extent, k) {
#pragma unroll
        for (u32 i = 0; i < X::COPIES; i++) copies[i] = loader.fetch_edge(i);
    }

    DEVICE void fetch() {
#pragma unroll
        for (u32 i = 0; i < X::COPIES; i++) copies[i] = loader.fetch(i);
    }

    DEVICE void stash(u32 stage) const {
#pragma unroll
        for (u32 i = 0; i < X::COPIES; i++) Warp::template stash<X>(stage, i, copies[i]);
    }
};

template <typename Warp> DEVICE void main_loop(const Params &params, Tile tile, Warp &warp) {
    Prefetcher<Warp, A> a(params.a, tile.m, params.m, params.k);
    Prefetcher<Warp, B> b(params.b, tile.n, params.n, params.k);
    u32 stage = 0;
    a.stash(stage);
    b.stash(stage);
    arch::barrier();

    // Fragments are double-buffered too: each step reads the next one's.
    typename Warp::Fragments fragments[2];
    fragments[0].read(stage, 0);
#pragma unroll 1
    for (u32 left = tile.k_tiles; left > 0; left--) {
#pragma unroll
        for (u32 step = 0; step < K_STEPS; step++) {
            if (step == K_STEPS - 1) {
                stage = STAGE_SIZE - stage;
                a.stash(stage);
                b.stash(stage);
                arch::barrier();
            }
            fragments[(step + 1) % 2].read(stage, (step + 1) % K_STEPS);
            if (step == 0 && left > 1) {
                a.fetch();
                b.fetch();
            }
            warp.multiply(fragments[step % 2]);
        }
    }
}
