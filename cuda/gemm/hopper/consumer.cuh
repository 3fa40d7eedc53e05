// The consumers of two dense factors. They are one team that shares each tile, or two that take
// alternate tiles. Then one multiplies while the other stores, which hides the whole epilogue.
#pragma once
#include "gemm/hopper/store.cuh"
#include "gemm/hopper/warpgroup.cuh"
#include "store/relay.cuh"

// From `fold.cuh`, if the kernel FOLDS.
struct Folder;

// `warp` counts the consumers' warps.
DEVICE void consume(const Params &params, const Maps &maps, u32 warp) {
    const u32 team = warp / TEAM_WARPS, first = warp % TEAM_WARPS * 32;
    Choose<FOLDS, Folder, Storer<Output, BUFFERS>>::Type storer = {params, maps.d, warp, first};
    const auto pass_turn = [&] {
        if (TEAMS > 1 && arch::lane() == 0) turn_of(1 - team).arrive();
    };
    Queue queue(params);
    arch::follow_last_kernel();

    Work work;
    Cursor cursor;
    // Only its depth is used, which saves the divisions that find its place.
    const auto skip_other_team = [&] {
        if (TEAMS > 1 && queue.take(work)) cursor.skip(work.k_tiles);
    };
    if (team == 1) skip_other_team();
    for (u32 parity = 1 - team; queue.take(work); parity ^= 1, skip_other_team()) {
        const u32 own = arch::block_index() * TEAM_WARPS + first / 32;
        if (is_finished(params, work)) storer.prepare(work);
        Warpgroup group = {first / 128 * 128, cursor};
        resume_sums(params, work, own - CLUSTER * TEAM_WARPS, group.sums);
        if constexpr (TEAMS > 1) turn_of(team).wait(parity);
        if constexpr (PROMOTES) group.multiply_promoting(work.k_tiles, pass_turn);
        else group.multiply(work.k_tiles, pass_turn);
        if (is_finished(params, work)) storer.store(work, group.sums);
        else pass_sums(params, own, group.sums);
    }
}
