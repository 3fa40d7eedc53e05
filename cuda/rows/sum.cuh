// The sum of a row.
#pragma once
#include "rows/lanes.cuh"

struct State {
    Value value;
};

DEVICE State nothing() { return {}; }
DEVICE State absorb(State state, Value value, u32) { return {scalar::add(state.value, value)}; }
template <u32 N, typename F>
DEVICE State absorb_all(State state, const Value (&values)[N], u32, F) {
#pragma unroll
    for (u32 i = 0; i < N; i++) state = absorb(state, values[i], 0);
    return state;
}
DEVICE State merge_lanes(State own, u32 team) { return {sum_of_lanes(own.value, team)}; }

// A sum takes one round, and has no index.
DEVICE bool is_left(State, Value, u32) { return false; }
DEVICE bool is_same(State, State) { return false; }
DEVICE void store_index(const Params &, Span, State) {}
