// Stores zeros in the rows of D that none of the `batches` groups has. Mostly there are none.

@compute @workgroup_size(THREADS)
fn warptile(
    @builtin(local_invocation_index) t: u32,
    @builtin(workgroup_id) group: vec3<u32>,
    @builtin(num_workgroups) groups: vec3<u32>,
) {
    var zeros: Sums;
    for (var row = reach(t, share_of(t, params.batches)).all + group.x; row < params.m; row += groups.x) {
        for (var column = 4u * t; column < params.n; column += 4u * THREADS) {
            finish(Span(row, column, min(params.n - column, 4u)), zeros);
        }
    }
}
