// The kernel's outline. A family supplies `main_loop`, `deposit` and `slab_run`.

// Where this workgroup's slice of K starts.
var<private> first_k: u32;

// Finishes the run that lies `at` this place in each layer of the slab.
fn drain(at: u32, row: u32, column: u32, slice: u32) {
    if row < params.m && column < params.n {
        var run = slab_run(at);
        // unroll
        for (var layer = 0u; layer < LAYERS; layer++) {
            if layer > 0u {
                run += slab_run(at + layer * LAYER_SIZE);
            }
        }
        finish_sums(slice * params.m + row, column, min(params.n - column, RUN), run);
    }
}

// Passes the sums through a shared slab, so that each thread finishes runs of adjacent columns and
// accesses coalesce. Unless the work on a run is short, the loops are rolled so that it is compiled
// only once.
fn store_tile(t: u32, m: u32, n: u32, slice: u32) {
    // unroll if SHORT_OUTPUT
    for (var step = 0u; step < OUTPUT_STEPS; step++) {
        workgroupBarrier();
        deposit(t, step);
        workgroupBarrier();
        // unroll if SHORT_OUTPUT
        for (var i = 0u; i < RUNS; i++) {
            drain(run_offset(t, i), m + run_row(step, t, i), n + run_column(step, t, i), slice);
        }
    }
}

fn run_block(t: u32, group: vec3<u32>) {
    batch = group.y;
    let tiles_m = (params.m + BLOCK_M - 1u) / BLOCK_M;
    let tiles_n = (params.n + BLOCK_N - 1u) / BLOCK_N;
    let m = tile_row(group.x, tiles_m, tiles_n) * BLOCK_M;
    let n = tile_column(group.x, tiles_m, tiles_n) * BLOCK_N;
    let slice = select(0u, group.z, SPLIT_K);
    let start = slice * params.slice_depth;
    first_k = start;
    if start < params.k {
        let depth = select(params.k, min(params.k - start, params.slice_depth), SPLIT_K);
        main_loop(t, m, n, (depth + BLOCK_K - 1u) / BLOCK_K);
    }
    store_tile(t, m, n, slice);
}
