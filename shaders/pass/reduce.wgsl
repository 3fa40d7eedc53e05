// Adds the slices of a split product, in a fixed order. WAYS threads share a run: each adds every
// WAYS-th slice, and the first adds their sums.

const RUNS = THREADS / WAYS;
const_assert RUNS * WAYS == THREADS;

var<workgroup> shares: array<Sums, THREADS>;

fn add_slices(span: Span, first: u32) -> Sums {
    var sums = Sums();
    let rows = select(0u, params.slices * params.m, span.row < params.m);
    // Four loads are in flight. Those past the last slice add zero.
    for (var slice = first; slice < params.slices; slice += 4u * WAYS) {
        // unroll
        for (var part = 0u; part < SUM_PARTS; part++) {
            var terms: array<vec4<Sum>, 4>;
            // unroll
            for (var i = 0u; i < 4u; i++) {
                let row = (slice + i * WAYS) * params.m + span.row;
                terms[i] = source_run(rows, params.n, row, span.column, part);
            }
            sums[part] = sums[part] + terms[0] + terms[1] + terms[2] + terms[3];
        }
    }
    return sums;
}

@compute @workgroup_size(THREADS)
fn warptile(
    @builtin(local_invocation_index) t: u32,
    @builtin(workgroup_id) group: vec3<u32>,
    @builtin(num_workgroups) groups: vec3<u32>,
) {
    batch = group.y;
    for (var first = group[0] * RUNS; first < params.m * runs_per_row(); first += groups[0] * RUNS) {
        let span = nth_run(first + t % RUNS);
        var sums = add_slices(span, t / RUNS);
        workgroupBarrier();
        shares[t] = sums;
        workgroupBarrier();
        if t < RUNS && span.row < params.m {
            for (var way = 1u; way < WAYS; way++) {
                // unroll
                for (var part = 0u; part < SUM_PARTS; part++) {
                    sums[part] += shares[way * RUNS + t][part];
                }
            }
            finish(span, sums);
        }
    }
}
