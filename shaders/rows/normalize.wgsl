// Softmax and the norms, which scale a row by its statistics. The operator's file says how to
// `measure` a thread's values, to `merge` two measures, and to normalize a run.
//
// A row that fits one team is read once. A longer one is read twice: one dispatch stores each
// segment's statistics, and the next one MERGES those and APPLIES them.

// What was measured last is still in the cache.
const BACKWARDS = MERGES;

fn total_of(run: vec4<Value>) -> Value { return (run[0] + run[1]) + (run[2] + run[3]); }

fn count_own() -> Value {
    var count = 0u;
    // unroll
    for (var i = 0u; i < RUNS; i++) {
        count += spans[i].count;
    }
    return Value(count);
}

// Replaces what lies past the row by a value that adds nothing, so that sums need no tests.
fn pad(neutral: Value) {
    // unroll
    for (var i = 0u; i < RUNS; i++) {
        if spans[i].count < RUN {
            values[i] = select(vec4(neutral), values[i], inside(i));
        }
    }
}

fn visit(t: u32, segment: Segment) {
    var own = nothing();
    if MERGES {
        for (var i = segment.lane; segment.exists && i < params.k; i += params.team) {
            own = merge(own, restored(stored_at(Span(segment.row, 4u * i, 4u))));
        }
    } else {
        own = measure();
    }
    let whole = merge_team(t, own, params.team);
    if APPLIES {
        let scale = vec4(scale_of(whole, epsilon_at(spans[0])[0]));
        // unroll
        for (var i = 0u; i < RUNS; i++) {
            if spans[i].count > 0u {
                finish(spans[i], sums_of(mul_ty(centered(whole, values[i]), scale)));
            }
        }
    } else if segment.exists && segment.lane == 0u {
        finish(Span(segment.row, 4u * segment.index, 4u), sums_of(stored(whole)));
    }
}
