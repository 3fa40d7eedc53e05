// x / √(mean(x²) + ε).
#pragma once
#include "arch/shuffle.cuh"

struct State {
    Value count, squares;
};

DEVICE Value centered(State, Value x) { return x; }
DEVICE Value scale_of(State all, Value epsilon) {
    return 1 / sqrt(all.squares / all.count + epsilon);
}

DEVICE State nothing() { return {}; }

DEVICE State measure(const Vector<Value, RUN> *values, const u32 *counts) {
    State own = nothing();
#pragma unroll
    for (u32 i = 0; i < RUNS * RUN; i++) {
        const Value x = values[i / RUN].at[i % RUN];
        if (i % RUN == 0) own.count += Value(counts[i / RUN]);
        if (i % RUN < counts[i / RUN]) own.squares = fma(x, x, own.squares);
    }
    return own;
}

DEVICE State merge(State a, State b) { return {a.count + b.count, a.squares + b.squares}; }

DEVICE State from_lane(State own, u32 mask) {
    return {arch::shuffle_xor(own.count, mask), arch::shuffle_xor(own.squares, mask)};
}

DEVICE Vector<Value, 4> stored(State state) { return {{state.count, state.squares}}; }
DEVICE State restored(Vector<Value, 4> run) { return {run.at[0], run.at[1]}; }
