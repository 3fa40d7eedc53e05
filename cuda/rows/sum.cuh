// The sum of a row.
#pragma once
#include "arch/shuffle.cuh"

struct State {
    Value value;
};

DEVICE State nothing() { return {}; }
DEVICE State merge(State a, State b) { return {scalar::add(a.value, b.value)}; }
DEVICE State from_lane(State own, u32 mask) { return {arch::shuffle_xor(own.value, mask)}; }

DEVICE State absorb(State state, Value value, u32) { return merge(state, {value}); }

// A sum takes one round, and has no index.
DEVICE bool is_left(State, Value, u32) { return false; }
DEVICE bool is_same(State, State) { return false; }
DEVICE void store_index(const Params &, Span, State) {}
