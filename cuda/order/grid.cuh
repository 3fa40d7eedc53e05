// A block for each tile. The batch has an axis of the grid to itself, unless it is of groups.
#pragma once
#include "order/tiles.cuh"

DEVICE Work work_of_block(const Params &params, u32 slice, u32 block = arch::block_index(),
                          u32 batch = arch::batch_index()) {
    const u32 tiles_m = band_count(params, BLOCK_M), tiles_n = tiles_in(params.n, BLOCK_N);
    const u32 k = slice * params.slice_depth, depth = SPLIT_K ? depth_from(params, k) : params.k;
    const Band band = nth_band(params, batch, tile_row(block, tiles_m, tiles_n), BLOCK_M);
    const u32 n = tile_column(block, tiles_m, tiles_n) * BLOCK_N;
    return {band.batch, slice, band.m, n, k, depth, tiles_in(depth, BLOCK_K), band.end};
}

// The grid of groups, or of a triangle, has blocks for all the tiles that it could have.
DEVICE bool is_spare_block(const Params &params) {
    if (!GROUPED && !LOWER && !UPPER) return false;
    arch::follow_last_kernel();
    if (arch::block_index() >= band_count(params, BLOCK_M) * tiles_in(params.n, BLOCK_N))
        return true;
    const Work work = work_of_block(params, 0);
    return !is_touched(params, work.m, work.n, BLOCK_M, BLOCK_N);
}
