// Reduces each segment to `params.k` columns of D: one number, or its best elements in order. After
// each round, only the thread whose element won looks through its own again.

const BACKWARDS = false;

// Negative where there is no element: past the row's end, or where an earlier pass had too few.
var<private> indices: array<vec4<i32>, RUNS>;

// What this thread has of a segment, but only what is left after `last` unless it is the first round.
fn look_through(is_first: bool, last: State) -> State {
    var own = nothing();
    // unroll
    for (var i = 0u; i < RUNS; i++) {
        // unroll
        for (var j = 0u; j < RUN; j++) {
            let index = bitcast<u32>(indices[i][j]);
            if indices[i][j] >= 0 && (is_first || is_left(last, values[i][j], index)) {
                own = absorb(own, values[i][j], index);
            }
        }
    }
    return own;
}

fn visit(t: u32, segment: Segment) {
    // unroll
    for (var i = 0u; i < RUNS; i++) {
        indices[i] = vec4(-1);
        if spans[i].count > 0u {
            indices[i] = select(indices[i], indices_at(spans[i]), inside(i));
        }
    }
    var own = look_through(true, nothing());
    for (var turn = 0u; turn < params.k; turn++) {
        let whole = merge_team(t, own, params.team);
        if segment.exists && segment.lane == 0u {
            let span = Span(segment.row, segment.index * params.k + turn, 1u);
            finish(span, sums_of(vec4(whole.value)));
            store_index(span, whole);
        }
        if turn + 1u < params.k && is_same(own, whole) {
            own = look_through(false, whole);
        }
    }
}
