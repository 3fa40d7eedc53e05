// The tiled kernel of a list of products, whose blocks are numbered on from one to the next.
#pragma once
#include "gemm/tile.cuh"

// The host has written the first block of each product, and behind those its parameters.
struct List {
    const u32 *firsts;
    u32 count;
};

KERNEL(THREADS)(const GRID_CONSTANT List list) {
    arch::follow_last_kernel();
    u32 own = 0;
    for (u32 beyond = list.count; own + 1 < beyond;) {
        const u32 middle = (own + beyond) / 2;
        if (list.firsts[middle] <= arch::block_index()) own = middle;
        else beyond = middle;
    }
    struct alignas(16) Entry : Params {};
    const Params &params =
        reinterpret_cast<const Entry *>(list.firsts + (list.count + 3) / 4 * 4)[own];
    const u32 block = arch::block_index() - list.firsts[own];
    const u32 tiles = tiles_in(params.m, BLOCK_M) * tiles_in(params.n, BLOCK_N);
    multiply_tile(params, block % tiles, block / tiles);
}
