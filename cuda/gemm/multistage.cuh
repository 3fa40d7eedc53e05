// Ampere's main loop. `cp.async` keeps STAGES - 1 tiles on their way to a ring of shared stages,
// with no registers in between: one barrier a tile.
#pragma once
#include "arch/copy.cuh"
#include "load/prefetch.cuh"

// Its loader gives each copy's `address`, and says whether that is `inside` the factor.
template <typename Loader> struct AsyncCopier {
    static_assert(sizeof(typename Loader::Copy) == 16, "cp.async moves whole vectors");
    using X = typename Loader::Operand;
    Loader loader;

    DEVICE AsyncCopier(const Params &params, const Work &work) : loader(params, work) {
#pragma unroll
        for (u32 i = 0; i < X::COPIES; i++)
            arch::copy_async(destination(0, i), loader.edge_address(i), loader.inside_edge(i));
    }

    static DEVICE u8 *destination(u32 stage, u32 i) {
        return arch::shared_memory() + stage + X::BASE + X::copy_offset(arch::thread_index(), i);
    }

    // Starts one of `parts` shares of the next tile's copies.
    DEVICE void copy(u32 stage, bool wanted, u32 part = 0, u32 parts = 1) {
#pragma unroll
        for (u32 i = 0; i < X::COPIES; i++) {
            if (i * parts / X::COPIES == part)
                arch::copy_async(destination(stage, i), loader.address(i),
                                 wanted && loader.inside(i));
        }
        if (part == parts - 1) loader.advance();
    }
};

// What a loader REARRANGES passes through registers instead, a tile before it goes to the ring.
template <typename Warp, typename Loader> struct RegisterCopier : Prefetcher<Warp, Loader> {
    i32 unfetched;

    DEVICE RegisterCopier(const Params &params, const Work &work)
        : Prefetcher<Warp, Loader>(params, work), unfetched(i32(work.k_tiles) - 1) {
        copy(0, true);
    }

    // A stage that is not wanted is never multiplied, whatever it holds.
    DEVICE void copy(u32 stage, bool, u32 part = 0, u32 = 1) {
        if (part == 0) this->shift(stage, unfetched-- > 0);
    }
};

template <typename Warp, typename Loader>
using Copier =
    typename Choose<Loader::REARRANGES, RegisterCopier<Warp, Loader>, AsyncCopier<Loader>>::Type;

template <typename LoaderA, typename LoaderB, typename Warp>
DEVICE void main_loop(const Params &params, const Work &work, Warp &warp) {
    static_assert(STAGES >= 2, "one stage is read while another fills");
    static_assert(K_STEPS % 2 == 0, "each tile starts on the same buffer of fragments");
    Copier<Warp, LoaderA> a(params, work);
    Copier<Warp, LoaderB> b(params, work);
    arch::commit_copies();
#pragma unroll
    for (u32 ahead = 1; ahead < STAGES - 1; ahead++) {
        a.copy(ahead * STAGE_SIZE, ahead < work.k_tiles);
        b.copy(ahead * STAGE_SIZE, ahead < work.k_tiles);
        arch::commit_copies();
    }
    arch::wait_for_copies<STAGES - 2>();
    arch::barrier();

    constexpr u32 LAST_STAGE = (STAGES - 1) * STAGE_SIZE;
    u32 stage = 0, free_stage = LAST_STAGE;
    typename Warp::Fragments fragments[2];
    fragments[0].read(stage, 0);
#pragma unroll 1
    for (u32 left = work.k_tiles; left > 0; left--) {
#pragma unroll
        for (u32 step = 0; step < K_STEPS; step++) {
            if (step == K_STEPS - 1) {
                arch::commit_copies();
                arch::wait_for_copies<STAGES - 2>();
                arch::barrier();
                free_stage = stage;
                stage = stage == LAST_STAGE ? 0 : stage + STAGE_SIZE;
            }
            fragments[(step + 1) % 2].read(stage, (step + 1) % K_STEPS);
            // Spread over the steps, the copies issue in the shadow of the multiplies.
            a.copy(free_stage, left >= STAGES, step, K_STEPS - 1);
            b.copy(free_stage, left >= STAGES, step, K_STEPS - 1);
            warp.multiply(fragments[step % 2], step);
        }
    }
    // Zeros may still be landing where the epilogue's slab goes.
    arch::wait_for_copies<0>();
}
