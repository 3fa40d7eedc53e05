// A tile that waits in registers on its way to shared memory.
#pragma once
#include "order/work.cuh"

template <typename Warp, typename Loader> struct Prefetcher {
    using X = typename Loader::Operand;
    Loader loader;
    typename Loader::Copy fetched[Loader::FETCHES];

    DEVICE Prefetcher(const Params &params, const Work &work) : loader(params, work) {
#pragma unroll
        for (u32 i = 0; i < Loader::FETCHES; i++) fetched[i] = loader.fetch_edge(i);
    }

    // Stashes the waiting tile, and fetches the next if there is `more`. Issued before the barrier,
    // the loads cannot be moved down to their use, and have a whole tile's time to arrive.
    DEVICE void shift(u32 stage, bool more) {
#pragma unroll
        for (u32 i = 0; i < X::COPIES; i++)
            Warp::template stash<X>(stage, i, Loader::stashed(fetched, i));
#pragma unroll
        for (u32 i = 0; i < Loader::FETCHES; i++) loader.fetch(i, more, fetched[i]);
        loader.advance();
    }
};
