// Each row of D is a weighted sum of the `slices` rows of a table that its indices name, in their
// order. The indices are not trusted. A dispatch has `own_rows` of the table, from `first_row` on.

@compute @workgroup_size(THREADS)
fn warptile(
    @builtin(local_invocation_index) t: u32,
    @builtin(workgroup_id) group: vec3<u32>,
    @builtin(num_workgroups) groups: vec3<u32>,
) {
    batch = group.y;
    for (var index = group[0] * THREADS + t; index < params.m * runs_per_row(); index += groups[0] * THREADS) {
        let span = nth_run(index);
        var sums: Sums;
        for (var term = 0u; term < params.slices; term++) {
            let entry = Span(span.row, term, 1u);
            let named = bitcast<u32>(indices_at(entry)[0]) - params.first_row;
            let weight = select(Sum(), values_at(entry)[0], named < params.own_rows);
            sums[0] += weight * source_run(params.own_rows, params.n, named, span.column, 0u);
        }
        finish(span, sums);
    }
}
