// Copies and converts along rows. A thread loads all its runs before it stores the first.
// The file before this one says which rows they come from and go to.

@compute @workgroup_size(THREADS)
fn warptile(
    @builtin(local_invocation_index) t: u32,
    @builtin(workgroup_id) group: vec3<u32>,
    @builtin(num_workgroups) groups: vec3<u32>,
) {
    batch = group.y;
    let count = params.m * runs_per_row();
    for (var first = group[0] * THREADS * RUNS + t; first < count; first += groups[0] * THREADS * RUNS) {
        var spans: array<Span, RUNS>;
        var sums: array<Sums, RUNS>;
        // unroll
        for (var i = 0u; i < RUNS; i++) {
            spans[i] = nth_run(first + i * THREADS);
            let row = source_row(spans[i].row);
            // unroll
            for (var part = 0u; part < SUM_PARTS; part++) {
                sums[i][part] = source_run(source_rows(), params.k, row, spans[i].column, part);
            }
        }
        // unroll
        for (var i = 0u; i < RUNS; i++) {
            if spans[i].row < params.m {
                put(spans[i], sums[i]);
            }
        }
    }
}
