// A workgroup for each tile. The batch and the slices of K have an axis of the grid each.

// It sets `batch` too.
fn work_of(group: vec3<u32>) -> Work {
    let tiles_m = band_count();
    let tiles_n = tiles_in(params.n, BLOCK_N);
    let band = nth_band(group.y, tile_row(group.x, tiles_m, tiles_n));
    batch = band.batch;
    let n = tile_column(group.x, tiles_m, tiles_n) * BLOCK_N;
    let slice = select(0u, group.z, SPLIT_K);
    let k = slice * params.slice_depth;
    let depth = select(params.k, depth_from(k), SPLIT_K);
    return Work(slice, band.m, n, k, depth, tiles_in(depth, BLOCK_K), band.end);
}
