// Drains one step of the slab for an epilogue that loads. In a whole tile, all the loads come before
// any store, so that they are in flight together.

fn drain_step(t: u32, work: Work, step: u32) {
    if work.m + BLOCK_M > work.end || work.n + BLOCK_N > params.n || work.depth < params.k {
        for (var i = 0u; i < RUNS; i++) {
            drain(t, work, step, i);
        }
        return;
    }
    var results: array<vec4<Result>, RUNS>;
    // unroll
    for (var i = 0u; i < RUNS; i++) {
        results[i] = epilogue(whole_run(t, work, step, i), parts_of(run_at(run_offset(t, i))))[0];
    }
    // unroll
    for (var i = 0u; i < RUNS; i++) {
        d_store(whole_run(t, work, step, i), 0u, results[i]);
    }
}

fn whole_run(t: u32, work: Work, step: u32, i: u32) -> Span {
    let column = work.n + run_column(step, t, i);
    return Span(work.m + run_row(step, t, i), column / SUM_PARTS, RUN / SUM_PARTS);
}
