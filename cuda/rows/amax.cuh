// The greatest magnitude in a row of f32. Magnitudes are in the order of their bits, with NaN on
// top.
#pragma once
#include "rows/lanes.cuh"

struct State {
    Value value;
};

DEVICE Value greater(Value a, Value b) {
    return arch::f32_from_bits(max(arch::f32_to_bits(a), arch::f32_to_bits(b) & 0x7fffffffu));
}

DEVICE State nothing() { return {}; }
DEVICE State absorb(State state, Value value, u32) { return {greater(state.value, value)}; }
DEVICE State merge_lanes(State own, u32 team) {
    return {over_lanes(own.value, team, [](Value a, Value b) { return greater(a, b); })};
}

// It takes one round, and has no index.
DEVICE bool is_left(State, Value, u32) { return false; }
DEVICE bool is_same(State, State) { return false; }
DEVICE void store_index(const Params &, Span, State) {}
