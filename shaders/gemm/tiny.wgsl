// Many matrices of a batch to a workgroup. Factors go straight into registers: a subgroup's matrices
// are neighbours in memory, so what one load leaves of a cache line, the next ones use.
//
// B is given with its contiguous axis as columns: N × K if K_MAJOR, else K × N.

// A workgroup is whole teams.
const_assert THREADS % LAYERS == 0u;

var<private> totals: array<vec4<Sum>, LAYERS>;
var<workgroup> shares: array<vec4<Sum>, SHARES>;

// Past an edge of M or N, loads repeat the last line: that only feeds outputs never stored.
fn b_line(tile: Span, k: u32, count: u32, line: u32) -> vec4<Sum> {
    if K_MAJOR {
        return b_load(params.b, Span(min(tile.column + line, params.n - 1u), k, count), 0u);
    }
    if line >= count {
        return vec4<Sum>();
    }
    return b_load(params.b, Span(k + line, tile.column, tile.count), 0u);
}

// Adds the products of the first `count` of four steps from `k` on.
fn multiply(tile: Span, k: u32, count: u32) {
    var b: array<vec4<Sum>, 4>;
    // unroll
    for (var line = 0u; line < 4u; line++) {
        b[line] = b_line(tile, k, count, line);
    }
    // unroll
    for (var row = 0u; row < LAYERS; row++) {
        let a = a_load(params.a, Span(min(tile.row + row, params.m - 1u), k, count), 0u);
        // unroll
        for (var j = 0u; j < 4u; j++) {
            totals[row] += a[j] * select(b[j], vec4(b[0][j], b[1][j], b[2][j], b[3][j]), K_MAJOR);
        }
    }
}

// The whole sums of this thread's row. The layers are added in a fixed order.
fn gather(t: u32) -> vec4<Sum> {
    if LAYERS == 1u {
        return totals[0];
    }
    // unroll
    for (var row = 0u; row < LAYERS; row++) {
        shares[share_offset(t, row)] = totals[row];
    }
    workgroupBarrier();
    let own = layer_of(t);
    var run = vec4<Sum>();
    // unroll
    for (var layer = 0u; layer < LAYERS; layer++) {
        run += shares[share_offset(t - own + layer, own)];
    }
    return run;
}

@compute @workgroup_size(THREADS)
fn warptile(@builtin(local_invocation_index) t: u32, @builtin(workgroup_id) group: vec3<u32>) {
    let index = tile_of(group.x, t);
    let tiles_m = (params.m + LAYERS - 1u) / LAYERS;
    let tiles_n = (params.n + 3u) / 4u;
    let column = tile_column(index, tiles_m, tiles_n);
    let tile = Span(tile_row(index, tiles_m, tiles_n), column, min(params.n - column, 4u));
    batch = tile_matrix(index, tiles_m, tiles_n);
    // Teams past the end of the batch multiply nothing, but must still come to the barrier.
    let in_batch = batch < params.batches;
    let first = group.z * params.slice_depth;
    let end = select(0u, min(first + params.slice_depth, params.k), in_batch);
    var k = first + 4u * layer_of(t);
    for (; k + 4u <= end; k += 4u * LAYERS) {
        multiply(tile, k, 4u);
    }
    if k < end {
        multiply(tile, k, end - k);
    }
    let run = gather(t);
    let row = tile.row + layer_of(t);
    if in_batch && row < params.m {
        store_sums(group.z, row, column, tile.count, run);
    }
}
