// Hopper's kernel: one warpgroup produces stages, and two `consume` them, by the file before this.
#pragma once
#include "gemm/hopper/producer.cuh"

static_assert(THREADS == 128 + 32 * TEAMS * TEAM_WARPS, "a producer warpgroup, and the teams");
static_assert(K_STEPS * STEP_K == BLOCK_K, "whole instructions make a stage");
static_assert(CLUSTER_M <= 2 && CLUSTER_N <= 2, "the multicast masks are made for two by two");
static_assert(BUFFERS_BASE % 1024 == 0, "TMA's swizzle repeats every 1024 bytes");

KERNEL(THREADS)(const GRID_CONSTANT Params params, const GRID_CONSTANT Maps maps) {
    // A processor's registers give each thread 168, and large tiles need the producer's too.
    constexpr bool LENDS_REGISTERS = ACCUMULATORS * (PROMOTES ? 2 : 1) > 64;
    init_barriers();
    const u32 warp = arch::warp_index();
    if (warp < 4) {
        if constexpr (LENDS_REGISTERS) arch::shrink_registers<40>();
        const bool leads = warp == 0 && arch::is_leader();
        if (FEEDS || leads) produce(params, maps, !FEEDS || leads);
    } else {
        if constexpr (LENDS_REGISTERS) arch::grow_registers<232>();
        if (BOXED_OUTPUT && arch::thread_index() == 128) arch::prefetch(maps.d);
        consume(params, maps, warp - 4);
    }
}
