// A tile's sums on their way from the block that began it to the one that finishes it. That goes on
// adding where the first stopped. Each warp has its own flag, which ends at zero again.
#pragma once
#include "arch/cluster.cuh"
#include "arch/turn.cuh"
#include "order/work.cuh"

DEVICE bool is_finished(const Params &params, const Work &work) {
    return !STREAM_K || work.k + work.depth == params.k;
}

// The N registers of each lane of one warp. `P` is `Params`, which has the tensors only for
// STREAM_K.
template <typename P, typename T, u32 N> struct Relay {
    static constexpr u32 WIDTH = 16 / sizeof(T);
    static_assert(N % WIDTH == 0, "the registers are whole vectors");
    Vector<T, WIDTH> *vectors;
    u32 *flag;

    // `warp` counts those of all the blocks that pass sums on.
    DEVICE Relay(const P &params, u32 warp)
        : vectors(reinterpret_cast<decltype(vectors)>(params.partial.data) +
                  params.partial.offset / 4 + warp * (32 * N / WIDTH) + arch::lane()),
          flag(reinterpret_cast<u32 *>(params.flags.data) + params.flags.offset + warp) {}

    DEVICE void pass(const T *sums) const {
#pragma unroll
        for (u32 i = 0; i < N; i += WIDTH) {
            Vector<T, WIDTH> vector;
#pragma unroll
            for (u32 j = 0; j < WIDTH; j++) vector.at[j] = sums[i + j];
            vectors[i / WIDTH * 32] = vector;
        }
        arch::sync_warp();
        if (arch::lane() == 0) arch::pass_turn(flag, 1);
    }

    // A branch around the loads would make the compiler wait for each `wgmma`.
    DEVICE void resume(T *sums, bool wanted) const {
        if (wanted && arch::lane() == 0) arch::await_turn(flag, 1), arch::pass_turn(flag, 0);
        arch::sync_warp();
#pragma unroll
        for (u32 i = 0; i < N; i += WIDTH) {
            Vector<T, WIDTH> vector = {};
            if (wanted) vector = vectors[i / WIDTH * 32];
#pragma unroll
            for (u32 j = 0; j < WIDTH; j++) sums[i + j] = vector.at[j];
        }
    }
};

template <typename P, typename T, u32 N>
DEVICE void pass_sums(const P &params, u32 warp, const T (&sums)[N]) {
    if constexpr (STREAM_K) Relay<P, T, N>(params, warp).pass(sums);
}

template <typename P, typename T, u32 N>
DEVICE void resume_sums(const P &params, const Work &work, u32 warp, T (&sums)[N]) {
    if constexpr (STREAM_K) Relay<P, T, N>(params, warp).resume(sums, work.k > 0);
}
