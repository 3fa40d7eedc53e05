// x / √(mean(x²) + ε).
#pragma once
#include "rows/share.cuh"

struct State {
    Value count, squares;
};

DEVICE Value centered(State, Value x) { return x; }
DEVICE Value scale_of(State all, Value epsilon) {
    return 1 / sqrt(all.squares / all.count + epsilon);
}

DEVICE State nothing() { return {}; }

DEVICE State measure(Share &values) {
    State own = {values.count(), 0};
    values.pad(0);
#pragma unroll
    for (u32 i = 0; i < Share::SIZE; i++) own.squares = fma(values[i], values[i], own.squares);
    return own;
}

DEVICE State merge(State a, State b) { return {a.count + b.count, a.squares + b.squares}; }

DEVICE State merge_lanes(State own, u32 team) {
    return {sum_of_lanes(own.count, team), sum_of_lanes(own.squares, team)};
}

DEVICE Vector<Value, 4> stored(State state) { return {{state.count, state.squares}}; }
DEVICE State restored(Vector<Value, 4> run) { return {run.at[0], run.at[1]}; }
