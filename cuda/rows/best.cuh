// The LARGEST or the smallest element of a row, and its index. Of equal ones, the first wins.
#pragma once
#include "arch/shuffle.cuh"

struct State {
    Value value;
    u32 index;
};

// The index of what is no element. It loses to any that is.
constexpr u32 NONE = ~0u;

// A NaN beats every number if NAN_WINS, and otherwise loses to it.
DEVICE bool beats(Value a, Value b) {
    return (LARGEST ? !(a <= b) : !(a >= b)) && (NAN_WINS ? b == b : a == a);
}

DEVICE bool precedes(State a, State b) {
    if (a.index == NONE || b.index == NONE) return a.index < b.index;
    return beats(a.value, b.value) || (!beats(b.value, a.value) && a.index < b.index);
}

DEVICE State nothing() { return {0, NONE}; }
DEVICE State merge(State a, State b) { return precedes(b, a) ? b : a; }
DEVICE State from_lane(State own, u32 mask) {
    return {arch::shuffle_xor(own.value, mask), arch::shuffle_xor(own.index, mask)};
}

// `merge`, for an element whose equals so far all have lower indices.
DEVICE State absorb(State state, Value value, u32 index) {
    return state.index == NONE || beats(value, state.value) ? State{value, index} : state;
}

// Whether an element is still to be had once `last` has been taken.
DEVICE bool is_left(State last, Value value, u32 index) { return precedes(last, {value, index}); }
DEVICE bool is_same(State a, State b) { return a.index == b.index; }

DEVICE void store_index(const Params &params, Span span, State state) {
    store_run<I32, 1>(params.indices, span, 0, {{i32(state.index)}});
}
