// What a team takes: a row, or a segment of a long one, which it holds in registers. The kernel's
// file says how to `visit` one, and whether to go BACKWARDS.

// A run is one `vec4`.
const_assert RUN == 4u;

struct Segment {
    row: u32,
    index: u32,
    lane: u32,
    // A team past the last one has nothing to do, but must still come to the barriers.
    exists: bool,
}

// This thread's runs.
var<private> values: array<vec4<Value>, RUNS>;
var<private> spans: array<Span, RUNS>;

// Which of the i-th run's values are the row's.
fn inside(i: u32) -> vec4<bool> { return vec4(0u, 1u, 2u, 3u) < vec4(spans[i].count); }

// Segments are numbered down the rows first, then along them, then through the batch.
@compute @workgroup_size(THREADS)
fn warptile(
    @builtin(local_invocation_index) t: u32,
    @builtin(workgroup_id) group: vec3<u32>,
    @builtin(num_workgroups) groups: vec3<u32>,
) {
    // A division costs as much as a run of values, so most rows do without any.
    let shift = countTrailingZeros(params.team);
    let teams = THREADS >> shift;
    let total = params.batches * params.slices * params.m;
    for (var first = group[0] * teams; first < total; first += groups[0] * teams) {
        let own = first + (t >> shift);
        let number = select(own, total - 1u - own, BACKWARDS);
        var segment = Segment(number, 0u, t & (params.team - 1u), own < total);
        if total > params.m {
            let line = number / params.m;
            batch = line / params.slices;
            segment.row = number % params.m;
            segment.index = line % params.slices;
        }
        // The runs of a team's lanes are adjacent.
        // unroll
        for (var i = 0u; i < RUNS; i++) {
            let column = ((segment.index * RUNS + i) * params.team + segment.lane) * RUN;
            let count = select(0u, min(params.n - column, RUN), segment.exists && column < params.n);
            spans[i] = Span(segment.row, column, count);
            values[i] = vec4<Value>();
            if count > 0u {
                values[i] = values_at(spans[i]);
            }
        }
        visit(t, segment);
    }
}
