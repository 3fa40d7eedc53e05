// What every order of tiles deals out, and all that a loader or a store is told of it.
#pragma once

// One tile of D, over one slice of K.
struct Work {
    u32 batch, slice;
    // Where it starts.
    u32 m, n, k;
    // How far it goes along K, in elements and in tiles.
    u32 depth, k_tiles;
    // Where its matrix's rows end, or its group's.
    u32 end;
};

// A row of tiles.
struct Band {
    u32 batch, m, end;
};

// A slice that starts past the end of K is empty.
DEVICE u32 depth_from(const Params &params, u32 k) {
    return min(params.k - min(k, params.k), params.slice_depth);
}

DEVICE u32 tiles_in(u32 extent, u32 tile) { return (extent + tile - 1) / tile; }
