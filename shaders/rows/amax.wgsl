// The greatest magnitude in a row of f32. Magnitudes are in the order of their bits, with NaN on top.

struct State {
    value: Value,
}

fn greater(a: Value, b: Value) -> Value {
    return bitcast<Value>(max(bitcast<u32>(a), bitcast<u32>(b) & 0x7fffffffu));
}

fn nothing() -> State { return State(); }
fn merge(a: State, b: State) -> State { return State(greater(a.value, b.value)); }
fn absorb(state: State, value: Value, index: u32) -> State { return merge(state, State(value)); }

// It takes one round, and has no index.
fn is_left(last: State, value: Value, index: u32) -> bool { return false; }
fn is_same(a: State, b: State) -> bool { return false; }
fn store_index(span: Span, state: State) {}
