// A workgroup for each tile. The batch and the slices of K have an axis of the grid each.

// One tile of D, over one slice of K: all that a loader or a store is told of the order.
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

// It sets `batch` too. A slice that starts past the end of K is empty.
fn work_of(group: vec3<u32>) -> Work {
    let tiles_m = band_count();
    let tiles_n = tiles_in(params.n, BLOCK_N);
    let band = nth_band(group.y, tile_row(group.x, tiles_m, tiles_n));
    batch = band.batch;
    let n = tile_column(group.x, tiles_m, tiles_n) * BLOCK_N;
    let slice = select(0u, group.z, SPLIT_K);
    let k = slice * params.slice_depth;
    let depth = select(params.k, min(params.k - min(k, params.k), params.slice_depth), SPLIT_K);
    return Work(slice, band.m, n, k, depth, tiles_in(depth, BLOCK_K), band.end);
}
