// exp(x - most) / sum.
#pragma once
#include "rows/share.cuh"

// `sum` is that of exp(x - most). `most` is never minus infinity, so masked values give 0, not NaN.
struct State {
    Value most, sum;
};

// exp(x) for x ≤ 0. Rounding the exponent already loses what a finer power would keep.
DEVICE f32 decay(f32 x) { return arch::power_of_two(x * 1.4426950408889634f); }
DEVICE f64 decay(f64 x) { return exp(x); }

DEVICE Value centered(State all, Value x) { return decay(x - all.most); }
// Any element that is not masked makes the sum at least 1.
DEVICE Value scale_of(State all, Value) { return all.sum == 0 ? 0 : 1 / all.sum; }

DEVICE State nothing() { return {LOWEST, 0}; }

DEVICE State measure(Share &values) {
    State own = nothing();
    values.pad(minus_infinity());
#pragma unroll
    for (u32 i = 0; i < Share::SIZE; i++) own.most = fmax(own.most, values[i]);
#pragma unroll
    for (u32 i = 0; i < Share::SIZE; i++) own.sum += centered(own, values[i]);
    return own;
}

DEVICE State merge(State a, State b) {
    const Value most = a.most > b.most ? a.most : b.most;
    return {most, a.sum * decay(a.most - most) + b.sum * decay(b.most - most)};
}

DEVICE State merge_lanes(State own, u32 team) {
    const Value most = max_of_lanes(own.most, team);
    return {most, sum_of_lanes(own.sum * decay(own.most - most), team)};
}

DEVICE Vector<Value, 4> stored(State state) { return {{state.most, state.sum}}; }
DEVICE State restored(Vector<Value, 4> run) { return {run.at[0], run.at[1]}; }
