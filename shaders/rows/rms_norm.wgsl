// x / √(mean(x²) + ε).

struct State {
    count: Value,
    squares: Value,
}

fn centered(whole: State, run: vec4<Value>) -> vec4<Value> { return run; }

fn scale_of(whole: State, epsilon: Value) -> Value {
    return 1 / sqrt(whole.squares / whole.count + epsilon);
}

fn nothing() -> State { return State(); }

fn measure() -> State {
    var squares = vec4<Value>();
    pad(0);
    // unroll
    for (var i = 0u; i < RUNS; i++) {
        squares += values[i] * values[i];
    }
    return State(count_own(), total_of(squares));
}

fn merge(a: State, b: State) -> State { return State(a.count + b.count, a.squares + b.squares); }

fn stored(state: State) -> vec4<Value> { return vec4(state.count, state.squares, 0, 0); }
fn restored(run: vec4<Value>) -> State { return State(run[0], run[1]); }
