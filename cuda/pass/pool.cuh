// A stencil's maximum if it MAXIMIZES, and else its mean, which counts the padding if it
// COUNTS_PADDING.
#pragma once
#include "common/window.cuh"

struct Fold {
    using Value = Wide::Value;
    struct Weights {};

    Vector<Value, RUN> values = splat<RUN>(Wide::decode(MAXIMIZES ? LEAST_BITS : 0));
    u32 count = 0;

    static DEVICE Weights weights(const Params &, u32, Span) { return {}; }

    DEVICE void take(Vector<Value, RUN> run, bool inside, Weights) {
        count += inside;
#pragma unroll
        for (u32 i = 0; i < RUN; i++) {
            const Value value = run.at[i];
            if (!MAXIMIZES) values.at[i] = scalar::add(values.at[i], value);
            else if (inside && (value > values.at[i] || value != value)) values.at[i] = value;
        }
    }

    DEVICE Vector<Sum, RUN> result(u32 taps) const {
        const Sum divisor = MAXIMIZES ? 1 : Sum(COUNTS_PADDING ? taps : max(count, 1u));
        Vector<Sum, RUN> results;
#pragma unroll
        for (u32 i = 0; i < RUN; i++) results.at[i] = Sum(values.at[i]) / divisor;
        return results;
    }
};
