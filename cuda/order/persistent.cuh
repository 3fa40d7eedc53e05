// Blocks stay on their SMs, and their clusters deal the tiles out among themselves like cards.
#pragma once
#include "order/work.cuh"

constexpr u32 CLUSTER = CLUSTER_M * CLUSTER_N;

// A block's place in its cluster.
DEVICE u32 rank_m() { return arch::block_index() % CLUSTER_M; }
DEVICE u32 rank_n() { return arch::block_index() / CLUSTER_M % CLUSTER_N; }

// A block whose tile lies past the edge still loads its share for the others.
struct Queue {
    const Params &params;
    u32 tiles_m, tiles_n, count, next = arch::block_index() / CLUSTER;

    DEVICE explicit Queue(const Params &all)
        : params(all), tiles_m((all.m - 1) / (BLOCK_M * CLUSTER_M) + 1),
          tiles_n((all.n - 1) / (BLOCK_N * CLUSTER_N) + 1),
          count(tiles_m * tiles_n * all.slices * all.batches) {}

    DEVICE bool take(Work &work) {
        if (next >= count) return false;
        // A division takes hundreds of cycles, and most products have one matrix.
        u32 tile = next, matrix = 0;
        if (next >= tiles_m * tiles_n)
            tile %= tiles_m * tiles_n, matrix = next / (tiles_m * tiles_n);
        next += arch::block_count() / CLUSTER;
        work.batch = SPLIT_K ? matrix / params.slices : matrix;
        work.slice = SPLIT_K ? matrix % params.slices : 0;
        work.m = (tile_row(tile, tiles_m, tiles_n) * CLUSTER_M + rank_m()) * BLOCK_M;
        work.n = (tile_column(tile, tiles_m, tiles_n) * CLUSTER_N + rank_n()) * BLOCK_N;
        work.k = work.slice * params.slice_depth;
        work.depth = depth_from(params, work.k);
        work.k_tiles = tiles_in(work.depth, BLOCK_K);
        return true;
    }
};
