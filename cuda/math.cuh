// The operations of an epilogue expression. Each applies to a whole run.
#pragma once
#include "arch/scalar.cuh"

namespace scalar {

template <typename T> DEVICE T add(T a, T b) { return a + b; }
DEVICE i32 add(i32 a, i32 b) { return i32(u32(a) + u32(b)); }

template <typename T> DEVICE T mul(T a, T b) { return arch::unfused_product(a, b); }
DEVICE i32 mul(i32 a, i32 b) { return i32(u32(a) * u32(b)); }

template <typename T> DEVICE T select(i32 flag, T then, T otherwise) {
    return flag != 0 ? then : otherwise;
}

template <typename T> DEVICE T relu(T x) { return x < 0 ? 0 : x; }

// exp(-|x|) cannot overflow, and keeps the relative accuracy of the lower tail.
template <typename T> DEVICE T sigmoid(T x) {
    const T e = exp(-fabs(x));
    return (x >= 0 ? 1 : e) / (1 + e);
}

// A closed gate gives zero even for an infinite x.
template <typename T> DEVICE T gated(T x, T gate) { return gate == 0 ? 0 : x * gate; }

template <typename T> DEVICE T silu(T x) { return gated(x, sigmoid(x)); }

template <typename T> DEVICE T gelu(T x) {
    return gated<T>(x, T(0.5) * erfc(x * T(-0.7071067811865476)));
}

// (1 + tanh u) / 2 is sigmoid(2u), which does not cancel.
template <typename T> DEVICE T gelu_tanh(T x) {
    return gated(x, sigmoid(T(1.5957691216057308) * x * (1 + T(0.044715) * x * x)));
}

// Sets the last bit if inexact, so that rounding on to a narrower float is like rounding once.
DEVICE f32 narrow(f64 x) {
    const f32 nearest = f32(x);
    if (nearest == x || x != x) return nearest;
    return arch::f32_from_bits((arch::f32_to_bits(nearest) - (fabs(f64(nearest)) > fabs(x))) | 1);
}

} // namespace scalar

#define ELEMENTWISE(name, Result, function)                                                        \
    template <u32 N, typename... T> DEVICE Vector<Result, N> name(Vector<T, N>... operands) {      \
        Vector<Result, N> result;                                                                  \
        _Pragma("unroll") for (u32 i = 0; i < N; i++) result.at[i] = function(operands.at[i]...);  \
        return result;                                                                             \
    }

#define ARITHMETIC(T)                                                                              \
    ELEMENTWISE(add_##T, T, scalar::add)                                                           \
    ELEMENTWISE(mul_##T, T, scalar::mul)                                                           \
    ELEMENTWISE(select_##T, T, scalar::select)                                                     \
    ELEMENTWISE(relu_##T, T, scalar::relu)

#define FLOATING(T)                                                                                \
    ELEMENTWISE(gelu_##T, T, scalar::gelu)                                                         \
    ELEMENTWISE(gelu_tanh_##T, T, scalar::gelu_tanh)                                               \
    ELEMENTWISE(silu_##T, T, scalar::silu)                                                         \
    ELEMENTWISE(sigmoid_##T, T, scalar::sigmoid)                                                   \
    ELEMENTWISE(tanh_##T, T, tanh)                                                                 \
    ELEMENTWISE(i32_to_##T, T, T)                                                                  \
    ELEMENTWISE(T##_to_i32, i32, arch::round_to_i32)

ARITHMETIC(i32)
ARITHMETIC(f32)
ARITHMETIC(f64)
FLOATING(f32)
FLOATING(f64)
ELEMENTWISE(f32_to_f64, f64, f64)
ELEMENTWISE(f64_to_f32, f32, f32)
ELEMENTWISE(narrow_f32, f32, scalar::narrow)

template <u32 N, typename T> DEVICE Vector<T, N> splat(T value) {
    Vector<T, N> run;
#pragma unroll
    for (u32 i = 0; i < N; i++) run.at[i] = value;
    return run;
}
