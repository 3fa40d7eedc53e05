// Combining a value over a `team` of adjacent lanes: a power of two of them, and at most 32.
#pragma once
#include "arch/shuffle.cuh"

// All get the same bits, if `join` commutes.
template <typename T, typename F> DEVICE T over_lanes(T own, u32 team, F join) {
#pragma unroll
    for (u32 mask = 1; mask < 32; mask *= 2) {
        if (mask >= team) break;
        own = join(own, arch::shuffle_xor(own, mask));
    }
    return own;
}

template <typename T> DEVICE T sum_of_lanes(T own, u32 team) {
    return over_lanes(own, team, [](T a, T b) { return scalar::add(a, b); });
}

// It passes over a NaN.
template <typename T> DEVICE T max_of_lanes(T own, u32 team) {
    return over_lanes(own, team, [](T a, T b) { return fmax(a, b); });
}
