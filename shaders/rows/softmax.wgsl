// exp(x - most) / sum.

// `sum` is that of exp(x - most). `most` is never minus infinity, so masked values give 0, not NaN.
struct State {
    most: Value,
    sum: Value,
}

// It may lose a NaN, but the row's scale is then one.
fn centered(whole: State, run: vec4<Value>) -> vec4<Value> { return decay_ty(whole.most - run); }

// Any element that is not masked makes the sum at least 1.
fn scale_of(whole: State, epsilon: Value) -> Value {
    return or_nan_ty(vec4(1 / max(whole.sum, 0.5)), vec4(whole.sum))[0];
}

fn nothing() -> State { return State(LOWEST, 0); }

fn measure() -> State {
    var most = vec4(LOWEST);
    pad(LOWEST);
    // unroll
    for (var i = 0u; i < RUNS; i++) {
        most = max(most, values[i]);
    }
    var own = State(max(max(most[0], most[1]), max(most[2], most[3])), 0);
    // unroll
    for (var i = 0u; i < RUNS; i++) {
        let weights = or_nan_ty(centered(own, values[i]), own.most - values[i]);
        own.sum += total_of(select(vec4<Value>(), weights, inside(i)));
    }
    return own;
}

fn merge(a: State, b: State) -> State {
    let most = max(a.most, b.most);
    let factors = decay_ty(most - vec4(a.most, b.most, most, most));
    return State(most, a.sum * factors[0] + b.sum * factors[1]);
}

fn stored(state: State) -> vec4<Value> { return vec4(state.most, state.sum, 0, 0); }
fn restored(run: vec4<Value>) -> State { return State(run[0], run[1]); }
