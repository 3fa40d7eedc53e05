// The tiled kernel of one product.
#pragma once
#include "gemm/tile.cuh"

KERNEL(THREADS)(const GRID_CONSTANT Params params) {
    if (is_spare_block(params)) return;
    arch::follow_last_kernel();
    multiply_tile(params, arch::block_index(), arch::batch_index());
}
