// Drains one step of the slab, a run at a time.

fn drain_step(t: u32, work: Work, step: u32) {
    begin_row();
    // unroll if SHORT_OUTPUT
    for (var i = 0u; i < RUNS; i++) {
        drain(t, work, step, i);
    }
    end_row(t, work, work.m + run_row(step, t, 0u));
}
