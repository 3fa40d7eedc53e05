// The LARGEST or the smallest element of a row, and its index. Of equal ones, the first wins.
#pragma once
#include "rows/lanes.cuh"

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

// It beats nothing.
DEVICE Value worst() {
    if constexpr (Value(0.5) == 0) return Value(LARGEST ? -0x7fffffff - 1 : 0x7fffffff);
    else return arch::f32_from_bits(!NAN_WINS ? 0x7fffffff : LARGEST ? 0xff800000 : 0x7f800000);
}

DEVICE State nothing() { return {worst(), NONE}; }

// For an element whose equals so far all have lower indices.
DEVICE State absorb(State state, Value value, u32 index) {
    return state.index == NONE || beats(value, state.value) ? State{value, index} : state;
}

DEVICE Value better(Value a, Value b) {
    if constexpr (sizeof(Value) == 4 && Value(0.5) != 0)
        return arch::extreme<LARGEST, NAN_WINS>(a, b);
    else return beats(b, a) ? b : a;
}

// The same for several, whose indices rise from `first`. Finding the best and then its place takes
// fewer steps, and none of them waits long for another.
template <u32 N, typename F>
DEVICE State absorb_all(State state, const Value (&values)[N], u32 first, F offset_of) {
    Value best = values[0];
#pragma unroll
    for (u32 i = 1; i < N; i++) best = better(best, values[i]);
    u32 offset = offset_of(N - 1);
#pragma unroll
    for (u32 i = N - 1; i-- > 0;) offset = values[i] == best ? offset_of(i) : offset;
    if (best != best) {
#pragma unroll
        for (u32 i = N - 1; i-- > 0;) offset = values[i] != values[i] ? offset_of(i) : offset;
    }
    return absorb(state, best, first + offset);
}

DEVICE State merge_lanes(State own, u32 team) {
    const Value best = over_lanes(own.value, team, better);
    const u32 index = beats(best, own.value) ? NONE : own.index;
    return {best, over_lanes(index, team, [](u32 a, u32 b) { return min(a, b); })};
}

// Whether an element is still to be had once `last` has been taken.
DEVICE bool is_left(State last, Value value, u32 index) {
    return index > last.index ? !beats(value, last.value) : beats(last.value, value);
}
DEVICE bool is_same(State a, State b) { return a.index == b.index; }

DEVICE void store_index(const Params &params, Span span, State state) {
    store_run<I32, 1>(params.indices, span, 0, {{i32(state.index)}});
}
