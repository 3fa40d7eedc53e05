// Stream-K. The last whole wave of tiles and the part-filled one are laid end to end along K, and
// cut into equal shares. A share is at least a tile long, so no tile has more than two owners.
#pragma once
#include "order/work.cuh"

// So many steps of a tile, from the `first` on.
struct Stretch {
    u32 tile, first, count;
};

// A share is taken backwards. The tile that it begins is then ready long before the next share
// comes to finish it, and nothing waits but for a block that started earlier.
struct Share {
    // The steps in a tile, and those that are left. The last of these ends at step `end` of `tile`.
    u32 steps, left, tile, end;

    // The tiles that come before the shared ones.
    static DEVICE u32 unshared(u32 tiles, u32 owners) { return tiles - owners - tiles % owners; }

    static DEVICE Share whole(const Params &params, u32 tile) {
        const u32 steps = max(tiles_in(params.k, BLOCK_K), 1u);
        return {steps, steps, tile, steps};
    }

    static DEVICE Share nth(const Params &params, u32 tiles, u32 owner, u32 owners) {
        const u32 first = unshared(tiles, owners), steps = whole(params, 0).steps;
        const u32 all = (tiles - first) * steps, each = tiles_in(all, owners);
        const u32 start = min(owner * each, all), last = min(start + each, all) - 1;
        return {steps, last + 1 - start, first + last / steps, last % steps + 1};
    }

    DEVICE bool take(Stretch &next) {
        if (left == 0) return false;
        const u32 count = min(left, end);
        next = {tile--, end - count, count};
        left -= count, end = steps;
        return true;
    }
};

DEVICE void narrow_to(const Params &params, Stretch stretch, Work &work) {
    work.k = stretch.first * BLOCK_K;
    work.depth = min(params.k - work.k, stretch.count * BLOCK_K);
    work.k_tiles = tiles_in(work.depth, BLOCK_K);
}
