// The kernel. A family supplies `a_stash`, `b_stash`, `multiply`, `deposit` and `slab_run`.

// While one tile is multiplied, the next waits in registers. With two shared stages it can be
// stashed at once; with one, every thread must first have finished with the old tile.
fn main_loop(t: u32, m: u32, n: u32) {
    let tiles = (params.k + BLOCK_K - 1u) / BLOCK_K;
    a_fetch_edge(t, m, params.m, tiles - 1u);
    b_fetch_edge(t, n, params.n, tiles - 1u);
    var stage = 0u;
    a_stash(t, stage);
    b_stash(t, stage);
    workgroupBarrier();
    for (var tile = 0u; tile + 1u < tiles; tile++) {
        a_fetch(t, m, params.m, tile);
        b_fetch(t, n, params.n, tile);
        multiply(t, stage);
        if STAGES == 1u {
            workgroupBarrier();
        }
        stage = (STAGES - 1u) * STAGE_SIZE - stage;
        a_stash(t, stage);
        b_stash(t, stage);
        workgroupBarrier();
    }
    multiply(t, stage);
}
// Passes the sums through a shared slab, so that each thread finishes runs of adjacent columns and
// accesses coalesce. The loops are rolled so that the expression is compiled only once.
fn store_tile(t: u32, m: u32, n: u32) {
    for (var step = 0u; step < OUTPUT_STEPS; step++) {
        workgroupBarrier();
        deposit(t, step);
        workgroupBarrier();
        for (var i = 0u; i < RUNS; i++) {
            let row = m + run_row(step, t, i);
            let column = n + run_column(step, t, i);
            if row < params.m && column < params.n {
                let span = Span(row, column, min(params.n - column, RUN));
                d_store(span, epilogue(span, slab_run(run_offset(t, i))));
            }
        }
    }
}

fn run_block(t: u32, group: vec3<u32>) {
    batch = group.y;
    let tiles_m = (params.m + BLOCK_M - 1u) / BLOCK_M;
    let tiles_n = (params.n + BLOCK_N - 1u) / BLOCK_N;
    let m = tile_row(group.x, tiles_m, tiles_n) * BLOCK_M;
    let n = tile_column(group.x, tiles_m, tiles_n) * BLOCK_N;
    if params.k > 0u {
        main_loop(t, m, n);
    }
    store_tile(t, m, n);
}
