// Blocks stay on their SMs, and their clusters deal the tiles out among themselves like cards.
#pragma once
#include "order/stream.cuh"
#include "order/tiles.cuh"

constexpr u32 CLUSTER = CLUSTER_M * CLUSTER_N;

DEVICE u32 cluster_count() { return arch::block_count() / CLUSTER; }

// A block's place in its cluster.
DEVICE u32 rank_m() { return arch::block_index() % CLUSTER_M; }
DEVICE u32 rank_n() { return arch::block_index() / CLUSTER_M % CLUSTER_N; }

// A cluster's tiles, side by side.
constexpr u32 CLUSTER_HEIGHT = BLOCK_M * CLUSTER_M, CLUSTER_WIDTH = BLOCK_N * CLUSTER_N;

// Those of one matrix, in their order.
struct Rectangle {
    u32 tiles_m, tiles_n, count;

    DEVICE explicit Rectangle(const Params &params) {
        if constexpr (GROUPED) arch::follow_last_kernel();
        tiles_m = band_count(params, CLUSTER_HEIGHT), tiles_n = tiles_in(params.n, CLUSTER_WIDTH);
        count = tiles_m * tiles_n;
    }

    DEVICE Vector<u32, 2> nth(const Params &, u32 index) const {
        return {{tile_row(index, tiles_m, tiles_n), tile_column(index, tiles_m, tiles_n)}};
    }
};

// From `order/triangle.cuh`.
struct Trapezoid;

// A block whose tile lies past the edge still loads its share for the others.
template <typename Tiles> struct QueueOf {
    const Params &params;
    Tiles tiles;
    u32 count, next = arch::block_index() / CLUSTER;
    // What follows those tiles, with STREAM_K.
    Share share = {};

    DEVICE explicit QueueOf(const Params &all)
        : params(all), tiles(all), count(tiles.count * all.slices * matrix_count(all)) {
        if constexpr (!STREAM_K) return;
        share = Share::nth(params, count, next, cluster_count());
        count = Share::unshared(count, cluster_count());
    }

    DEVICE bool take(Work &work) {
        Stretch stretch = {next, 0, share.steps};
        if (next >= count && !(STREAM_K && share.take(stretch))) return false;
        next += cluster_count();
        // A division takes hundreds of cycles, and most products have one matrix.
        u32 tile = stretch.tile, matrix = 0;
        if (tile >= tiles.count) matrix = tile / tiles.count, tile %= tiles.count;
        const auto place = tiles.nth(params, tile);
        const Band band = nth_band(params, SPLIT_K ? matrix / params.slices : matrix, place.at[0],
                                   CLUSTER_HEIGHT);
        work.batch = band.batch, work.end = band.end;
        work.slice = SPLIT_K ? matrix % params.slices : 0;
        work.m = band.m + rank_m() * BLOCK_M;
        work.n = (place.at[1] * CLUSTER_N + rank_n()) * BLOCK_N;
        work.k = work.slice * params.slice_depth;
        work.depth = depth_from(params, work.k);
        work.k_tiles = tiles_in(work.depth, BLOCK_K);
        if constexpr (STREAM_K) narrow_to(params, stretch, work);
        return true;
    }
};

using Queue = QueueOf<Choose<LOWER || UPPER, Trapezoid, Rectangle>::Type>;
