// A block for each tile. The batch has an axis of the grid to itself.
#pragma once
#include "order/work.cuh"

DEVICE Work work_of_block(const Params &params, u32 slice) {
    const u32 block = arch::block_index();
    const u32 tiles_m = tiles_in(params.m, BLOCK_M), tiles_n = tiles_in(params.n, BLOCK_N);
    const u32 k = slice * params.slice_depth, depth = SPLIT_K ? depth_from(params, k) : params.k;
    const u32 m = tile_row(block, tiles_m, tiles_n) * BLOCK_M;
    const u32 n = tile_column(block, tiles_m, tiles_n) * BLOCK_N;
    return {arch::batch_index(), slice, m, n, k, depth, tiles_in(depth, BLOCK_K)};
}
