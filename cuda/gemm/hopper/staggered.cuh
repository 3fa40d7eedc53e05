// The consumers of a reduction, if they share each tile. Over a short K, folding takes longer than
// multiplying. So they take turns at the tensor cores, and one multiplies while the other folds.
#pragma once
#include "gemm/hopper/fold.cuh"
#include "gemm/hopper/warpgroup.cuh"

static_assert(TEAMS == 1 && TURNS == 2 && !PROMOTES && !STREAM_K, "a turn is one run of `wgmma`");

// `warp` counts the consumers' warps.
DEVICE void consume(const Params &params, const Maps &maps, u32 warp) {
    const u32 own = warp / 4;
    // With more stages than the ring has, the first would wait for those that the second holds.
    const bool takes_turns = params.k <= STAGES * BLOCK_K;
    Folder folder = {params, maps.d, warp, 32 * warp};
    Queue queue(params);
    arch::follow_last_kernel();

    Work next;
    Cursor cursor;
    bool more = queue.take(next);
    for (u32 parity = 1 - own; more; parity ^= 1) {
        const Work work = next;
        Warpgroup group = {128 * own, cursor};
        if (takes_turns) turn_of(own).wait(parity);
        group.multiply(work.k_tiles, [&] {
            if (takes_turns && arch::lane() == 0) turn_of(1 - own).arrive();
            // The last multiplies hide these.
            folder.prepare(work);
            more = queue.take(next);
        });
        folder.store(work, group.sums);
    }
}
