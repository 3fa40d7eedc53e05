// The sum of a row.

struct State {
    value: Value,
}

fn nothing() -> State { return State(); }
fn merge(a: State, b: State) -> State { return State(add_ty(vec4(a.value), vec4(b.value))[0]); }
fn absorb(state: State, value: Value, index: u32) -> State { return merge(state, State(value)); }

// A sum takes one round, and has no index.
fn is_left(last: State, value: Value, index: u32) -> bool { return false; }
fn is_same(a: State, b: State) -> bool { return false; }
fn store_index(span: Span, state: State) {}
