// (x - mean) / √(variance + ε). Only differences are summed, so a large mean cancels nothing, and
// that of a constant row is exact.
#pragma once
#include "rows/share.cuh"

// `squares` is the sum of (x - mean)².
struct State {
    Value count, mean, squares;
};

DEVICE Value centered(State all, Value x) { return x - all.mean; }
DEVICE Value scale_of(State all, Value epsilon) {
    return 1 / sqrt(all.squares / all.count + epsilon);
}

DEVICE State nothing() { return {}; }

DEVICE State measure(Share &values) {
    if (values.counts[0] == 0) return nothing();
    const Value first = values[0], count = values.count();
    Value sum = 0;
    values.pad(first);
#pragma unroll
    for (u32 i = 1; i < Share::SIZE; i++) sum += values[i] - first;
    State own = {count, first + sum * arch::reciprocal(count), 0};
    values.pad(own.mean);
#pragma unroll
    for (u32 i = 0; i < Share::SIZE; i++)
        own.squares = fma(centered(own, values[i]), centered(own, values[i]), own.squares);
    return own;
}

// By Chan's formula.
DEVICE State merge(State a, State b) {
    if (a.count == 0 || b.count == 0) return a.count == 0 ? b : a;
    const Value count = a.count + b.count, gap = b.mean - a.mean;
    const Value step = gap * (b.count * arch::reciprocal(count));
    return {count, a.mean + step, a.squares + b.squares + gap * step * a.count};
}

DEVICE State merge_lanes(State own, u32 team) {
    const auto gap = [&](Value from) { return own.count == 0 ? 0 : own.mean - from; };
    const Value count = sum_of_lanes(own.count, team);
    const Value pivot = max_of_lanes(own.count == 0 ? LOWEST : own.mean, team);
    const Value share = own.count * arch::reciprocal(fmax(count, Value(1)));
    const Value mean = pivot + sum_of_lanes(gap(pivot) * share, team);
    return {count, mean, sum_of_lanes(own.squares + gap(mean) * gap(mean) * own.count, team)};
}

DEVICE Vector<Value, 4> stored(State state) { return {{state.count, state.mean, state.squares}}; }
DEVICE State restored(Vector<Value, 4> run) { return {run.at[0], run.at[1], run.at[2]}; }
