// (x - mean) / √(variance + ε). Only differences are summed, so a large mean cancels nothing, and
// that of a constant row is exact. `sub_ty` keeps a compiler from multiplying them out.

// `squares` is the sum of (x - mean)².
struct State {
    count: Value,
    mean: Value,
    squares: Value,
}

fn centered(whole: State, run: vec4<Value>) -> vec4<Value> { return sub_ty(run, vec4(whole.mean)); }

fn scale_of(whole: State, epsilon: Value) -> Value {
    return 1 / sqrt(whole.squares / whole.count + epsilon);
}

fn nothing() -> State { return State(); }

fn measure() -> State {
    var own = State(count_own(), values[0][0], 0);
    var sums = vec4<Value>();
    pad(own.mean);
    // unroll
    for (var i = 0u; i < RUNS; i++) {
        sums += centered(own, values[i]);
    }
    own.mean += total_of(sums) / max(own.count, 1);
    var squares = vec4<Value>();
    pad(own.mean);
    // unroll
    for (var i = 0u; i < RUNS; i++) {
        squares += centered(own, values[i]) * centered(own, values[i]);
    }
    own.squares = total_of(squares);
    return own;
}

// By Chan's formula. What has no elements takes the other's mean.
fn merge(a: State, b: State) -> State {
    let count = a.count + b.count;
    let mean = select(a.mean, b.mean, a.count == 0);
    let gap = select(sub_ty(vec4(b.mean), vec4(mean))[0], 0, b.count == 0);
    let shift = gap * (b.count / max(count, 1));
    return State(count, mean + shift, a.squares + b.squares + gap * shift * a.count);
}

fn stored(state: State) -> vec4<Value> { return vec4(state.count, state.mean, state.squares, 0); }
fn restored(run: vec4<Value>) -> State { return State(run[0], run[1], run[2]); }
