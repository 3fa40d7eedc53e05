// The way out of a tiled kernel's registers. Its multiply supplies `deposit` and `slab_run`,
// `store/by_run` or `store/by_step` drains the slab, and `store/plain` or `store/folding` takes the runs.

// Each sum leaves once, and the runs cover the tile.
const_assert OUTPUT_STEPS * DEPOSITS * DEPOSIT_WIDTH == ACCUMULATORS;
const_assert OUTPUT_STEPS * RUNS * RUN * THREADS == BLOCK_M * BLOCK_N;

// The run that lies `at` this place in each layer of the slab.
fn run_at(at: u32) -> vec4<Sum> {
    var run = slab_run(at);
    // unroll
    for (var layer = 0u; layer < LAYERS; layer++) {
        if layer > 0u {
            run += slab_run(at + layer * LAYER_SIZE);
        }
    }
    return run;
}

fn drain(t: u32, work: Work, step: u32, i: u32) {
    let row = work.m + run_row(step, t, i);
    let column = work.n + run_column(step, t, i);
    if row < work.end && column < params.n {
        take_run(work.slice, Span(row, column, min(params.n - column, RUN)), run_at(run_offset(t, i)));
    }
}

// Passes the sums through a shared slab, so that each thread finishes runs of adjacent columns and
// accesses coalesce. Unless the work on a run is short, the loops are rolled so that it is compiled
// only once.
fn store_tile(t: u32, work: Work) {
    // unroll if SHORT_OUTPUT
    for (var step = 0u; step < OUTPUT_STEPS; step++) {
        workgroupBarrier();
        deposit(t, step);
        workgroupBarrier();
        drain_step(t, work, step);
    }
}
