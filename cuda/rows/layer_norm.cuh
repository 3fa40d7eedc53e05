// (x - mean) / √(variance + ε). Only differences are summed, so a large mean cancels nothing, and
// that of a constant row is exact.
#pragma once
#include "arch/shuffle.cuh"

// `squares` is the sum of (x - mean)².
struct State {
    Value count, mean, squares;
};

DEVICE Value centered(State all, Value x) { return x - all.mean; }
DEVICE Value scale_of(State all, Value epsilon) {
    return 1 / sqrt(all.squares / all.count + epsilon);
}

DEVICE State nothing() { return {}; }

DEVICE State measure(const Vector<Value, RUN> *values, const u32 *counts) {
    if (counts[0] == 0) return nothing();
    const Value first = values[0].at[0];
    Value count = 0, sum = 0;
#pragma unroll
    for (u32 i = 0; i < RUNS * RUN; i++) {
        if (i % RUN == 0) count += Value(counts[i / RUN]);
        if (i % RUN < counts[i / RUN]) sum += values[i / RUN].at[i % RUN] - first;
    }
    State own = {count, first + sum * arch::reciprocal(count), 0};
#pragma unroll
    for (u32 i = 0; i < RUNS * RUN; i++) {
        const Value x = centered(own, values[i / RUN].at[i % RUN]);
        if (i % RUN < counts[i / RUN]) own.squares = fma(x, x, own.squares);
    }
    return own;
}

// By Chan's formula.
DEVICE State merge(State a, State b) {
    if (a.count == 0 || b.count == 0) return a.count == 0 ? b : a;
    const Value count = a.count + b.count, gap = b.mean - a.mean;
    const Value step = gap * (b.count * arch::reciprocal(count));
    return {count, a.mean + step, a.squares + b.squares + gap * step * a.count};
}

DEVICE State from_lane(State own, u32 mask) {
    return {arch::shuffle_xor(own.count, mask), arch::shuffle_xor(own.mean, mask),
            arch::shuffle_xor(own.squares, mask)};
}

DEVICE Vector<Value, 4> stored(State state) { return {{state.count, state.mean, state.squares}}; }
DEVICE State restored(Vector<Value, 4> run) { return {run.at[0], run.at[1], run.at[2]}; }
