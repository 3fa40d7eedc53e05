// The tiled kernel of one matrix with stream-K. Its last `slices` blocks have the shares.
#pragma once
#include "gemm/tile.cuh"
#include "order/stream.cuh"
#include "store/relay.cuh"

KERNEL(THREADS)(const GRID_CONSTANT Params params) {
    arch::follow_last_kernel();
    const u32 tiles = tiles_in(params.m, BLOCK_M) * tiles_in(params.n, BLOCK_N);
    const u32 block = arch::block_index(), first = Share::unshared(tiles, params.slices);
    Share share = block < first ? Share::whole(params, block)
                                : Share::nth(params, tiles, block - first, params.slices);
    const u32 own = ((block - first) * THREADS + arch::thread_index()) / 32;
    Slice slice(params);
#pragma unroll 1
    for (Stretch stretch; share.take(stretch); arch::barrier()) {
        Work work = work_of_block(params, 0, stretch.tile, 0);
        narrow_to(params, stretch, work);
        Warp warp;
        resume_sums(params, work, own - THREADS / 32, warp.sums);
        if (work.k_tiles > 0) main_loop<LoaderOfA, LoaderOfB>(params, work, warp);
        if (is_finished(params, work)) store_tile(params, work, slice, warp);
        else pass_sums(params, own, warp.sums);
    }
}
