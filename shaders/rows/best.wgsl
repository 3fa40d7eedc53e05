// The LARGEST or the smallest element of a row, and its index. Of equal ones, the first wins.

struct State {
    value: Value,
    index: u32,
}

// The index of what is no element. It loses to any that is.
const NONE = 0xffffffffu;

// A NaN beats every number if NAN_WINS, and otherwise loses to it.
fn beats(a: Value, b: Value) -> bool {
    let nans = is_nan_ty(vec4(a, b, a, b));
    let by_nan = select(nans[1] && !nans[0], nans[0] && !nans[1], NAN_WINS);
    return select(select(a < b, b < a, LARGEST), by_nan, nans[0] || nans[1]);
}

fn precedes(a: State, b: State) -> bool {
    let by_value = beats(a.value, b.value) || (!beats(b.value, a.value) && a.index < b.index);
    return select(by_value, a.index < b.index, a.index == NONE || b.index == NONE);
}

fn nothing() -> State { return State(Value(), NONE); }

fn pick(takes_b: bool, a: State, b: State) -> State {
    return State(select(a.value, b.value, takes_b), select(a.index, b.index, takes_b));
}

fn merge(a: State, b: State) -> State { return pick(precedes(b, a), a, b); }

// `merge`, for an element whose equals so far all have lower indices.
fn absorb(state: State, value: Value, index: u32) -> State {
    return pick(state.index == NONE || beats(value, state.value), state, State(value, index));
}

// Whether an element is still to be had once `last` has been taken.
fn is_left(last: State, value: Value, index: u32) -> bool { return precedes(last, State(value, index)); }
fn is_same(a: State, b: State) -> bool { return a.index == b.index; }

fn store_index(span: Span, state: State) { indices_store(span, 0u, vec4(bitcast<i32>(state.index))); }
