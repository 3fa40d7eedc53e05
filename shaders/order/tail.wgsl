// Stream-K, where no workgroup may wait for another. The tiles from `first_row` and `first_column`
// on are the tail, which would fill the last wave badly. They come last, in slices of K that fill
// it well, and a second dispatch adds those up. At least one of the two words is 0.

var<private> in_tail: bool;

fn loaded_row(row: u32) -> u32 { return row; }
fn is_spare(group: vec3<u32>) -> bool { return false; }

fn work_of(group: vec3<u32>) -> Work {
    let tiles = vec2(tiles_in(params.m, BLOCK_M), tiles_in(params.n, BLOCK_N));
    let corner = vec2(params.first_row / BLOCK_M, params.first_column / BLOCK_N);
    let tail = tiles - corner;
    let whole = tiles[0] * tiles[1] - tail[0] * tail[1];
    // What is read from a private variable counts as not uniform, and barriers depend on this.
    let sliced = group[0] >= whole;
    in_tail = sliced;

    let slice = select(0u, (group[0] - whole) / (tail[0] * tail[1]), sliced);
    let index = select(group[0], (group[0] - whole) % (tail[0] * tail[1]), sliced);
    let own = select(select(corner, tiles, corner == vec2(0u)), tail, sliced);
    let origin = select(vec2(0u), corner, sliced);
    let m = (origin[0] + tile_row(index, own[0], own[1])) * BLOCK_M;
    let n = (origin[1] + tile_column(index, own[0], own[1])) * BLOCK_N;
    let k = slice * params.slice_depth;
    let depth = select(params.k, depth_from(k), sliced);
    return Work(slice, m, n, k, depth, tiles_in(depth, BLOCK_K), params.m);
}

// The sums of the tail's slices lie below one another.
fn store_sums(slice: u32, row: u32, column: u32, count: u32, run: vec4<Sum>) {
    if in_tail {
        let own = slice * (params.m - params.first_row) + row - params.first_row;
        partial_store(Span(own, column - params.first_column, count), 0u, run);
    } else {
        finish(Span(row, column / SUM_PARTS, count / SUM_PARTS), parts_of(run));
    }
}
