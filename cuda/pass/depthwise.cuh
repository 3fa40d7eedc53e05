// A stencil's weighted sum. B has a row of weights for each tap, and padding is zeros.
#pragma once
#include "common/window.cuh"

struct Fold {
    using Weights = Vector<Sum, RUN>;
    Vector<Sum, RUN> sums = {};

    static DEVICE Weights weights(const Params &params, u32 tap, Span channels) {
        return load_run<Weight, RUN>(params.b, {0, tap, channels.column, channels.count}, 0);
    }

    static DEVICE f32 add(f32 a, f32 b, f32 sum) { return fma(a, b, sum); }
    static DEVICE i32 add(i32 a, i32 b, i32 sum) { return scalar::add(a * b, sum); }

    DEVICE void take(Vector<Sum, RUN> run, bool, Weights weights) {
#pragma unroll
        for (u32 i = 0; i < RUN; i++) sums.at[i] = add(run.at[i], weights.at[i], sums.at[i]);
    }

    DEVICE Vector<Sum, RUN> result(u32) const { return sums; }
};
