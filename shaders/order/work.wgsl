// What every order of tiles deals out, and all that a loader or a store is told of it.

// One tile of D, over one slice of K.
struct Work {
    slice: u32,
    // Where it starts.
    m: u32,
    n: u32,
    k: u32,
    // How far it goes along K, in elements and in tiles.
    depth: u32,
    k_tiles: u32,
    // Where its matrix's rows end, or its group's.
    end: u32,
}

// A row of tiles.
struct Band {
    batch: u32,
    m: u32,
    end: u32,
}

fn tiles_in(extent: u32, tile: u32) -> u32 { return (extent + tile - 1u) / tile; }

// A slice that starts past the end of K is empty.
fn depth_from(k: u32) -> u32 { return min(params.k - min(k, params.k), params.slice_depth); }
