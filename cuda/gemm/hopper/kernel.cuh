// Hopper's kernel: one warpgroup produces stages, and two consume them.
//
// The consumers are one team that shares each tile, or two that take alternate tiles. Then one
// multiplies while the other stores, which hides the whole epilogue.
#pragma once
#include "gemm/hopper/consumer.cuh"
#include "gemm/hopper/producer.cuh"
#include "gemm/hopper/store.cuh"

static_assert(THREADS == 128 + 32 * TEAMS * TEAM_WARPS, "a producer warpgroup, and the teams");
static_assert(K_STEPS * STEP_K == BLOCK_K, "whole instructions make a stage");
static_assert(CLUSTER_M <= 2 && CLUSTER_N <= 2, "the multicast masks are made for two by two");
static_assert(BUFFERS_BASE % 1024 == 0, "TMA's swizzle repeats every 1024 bytes");

// From `fold.cuh`, if the kernel FOLDS.
struct Folder;

// `warp` counts the consumers' warps.
DEVICE void consume(const Params &params, const Maps &maps, u32 warp) {
    const u32 team = warp / TEAM_WARPS, first = warp % TEAM_WARPS * 32;
    Choose<FOLDS, Folder, Storer<Output, BUFFERS>>::Type storer = {params, maps.d, warp, first};
    if (BOXED_OUTPUT && arch::thread_index() == 128) arch::prefetch(maps.d);
    const auto pass_turn = [&] {
        if (TEAMS > 1 && arch::lane() == 0) turn_of(1 - team).arrive();
    };
    Queue queue(params);
    arch::follow_last_kernel();

    Work work;
    Cursor cursor;
    for (u32 count = 0; queue.take(work); count++) {
        if (count % TEAMS != team) {
            cursor.skip(work.k_tiles);
            continue;
        }
        storer.prepare(work);
        Warpgroup group = {first / 128 * 128, cursor};
        if constexpr (TEAMS > 1) turn_of(team).wait((count + 1) / 2 % 2 ^ 1);
        if constexpr (PROMOTES) group.multiply_promoting(work.k_tiles, pass_turn);
        else group.multiply(work.k_tiles, pass_turn);
        storer.store(work, group.sums);
    }
}

KERNEL(THREADS)(const GRID_CONSTANT Params params, const GRID_CONSTANT Maps maps) {
    // A processor's registers give each thread 168, and large tiles need the producer's too.
    constexpr bool LENDS_REGISTERS = ACCUMULATORS * (PROMOTES ? 2 : 1) > 64;
    constexpr u32 KEPT = DECODES ? 104 : 40, GROWN = (3 * 168 - KEPT) / 2;
    init_barriers();
    const u32 warp = arch::warp_index();
    if (warp < 4) {
        if constexpr (LENDS_REGISTERS) arch::shrink_registers<KEPT>();
        const bool leads = warp == 0 && arch::is_leader();
        if (FED || leads) produce(params, maps, !FED || leads);
    } else {
        if constexpr (LENDS_REGISTERS) arch::grow_registers<GROWN>();
        consume(params, maps, warp - 4);
    }
}
