// The operations of an epilogue expression. Each applies to a whole run.
#pragma once
#include "common/rounding.cuh"

namespace scalar {

template <typename T> DEVICE T add(T a, T b) { return a + b; }
DEVICE i32 add(i32 a, i32 b) { return i32(u32(a) + u32(b)); }

template <typename T> DEVICE T sub(T a, T b) { return a - b; }
DEVICE i32 sub(i32 a, i32 b) { return i32(u32(a) - u32(b)); }

template <typename T> DEVICE T neg(T x) { return -x; }
DEVICE i32 neg(i32 x) { return sub(0, x); }

template <typename T> DEVICE T abs(T x) { return fabs(x); }
DEVICE i32 abs(i32 x) { return x < 0 ? neg(x) : x; }

template <typename T> DEVICE T div(T a, T b) { return a / b; }

template <typename T> DEVICE i32 less(T a, T b) { return a < b; }
template <typename T> DEVICE i32 less_equal(T a, T b) { return a <= b; }
template <typename T> DEVICE i32 equal(T a, T b) { return a == b; }

template <typename T> DEVICE T mul(T a, T b) { return arch::unfused_product(a, b); }
DEVICE i32 mul(i32 a, i32 b) { return i32(u32(a) * u32(b)); }

template <typename T> DEVICE T select(i32 flag, T then, T otherwise) {
    return flag != 0 ? then : otherwise;
}

template <typename T> DEVICE T relu(T x) { return x < 0 ? 0 : x; }

// exp(-|x|) cannot overflow, and keeps the relative accuracy of the lower tail.
template <typename T> DEVICE T sigmoid(T x) {
    const T e = exp(-fabs(x));
    return (x >= 0 ? 1 : e) * arch::reciprocal(1 + e);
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

// A third of the instructions. Rounding the exponent already loses what a finer power would keep.
DEVICE f32 gelu_tanh(f32 x) {
    const f32 exponent = x * fma(-0.10294323958002350f * x, x, -2.3022081981443252f);
    return gated(x, arch::reciprocal(1 + arch::power_of_two(exponent)));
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
    ELEMENTWISE(sub_##T, T, scalar::sub)                                                           \
    ELEMENTWISE(neg_##T, T, scalar::neg)                                                           \
    ELEMENTWISE(abs_##T, T, scalar::abs)                                                           \
    ELEMENTWISE(less_##T, i32, scalar::less)                                                       \
    ELEMENTWISE(less_equal_##T, i32, scalar::less_equal)                                           \
    ELEMENTWISE(equal_##T, i32, scalar::equal)                                                     \
    ELEMENTWISE(mul_##T, T, scalar::mul)                                                           \
    ELEMENTWISE(select_##T, T, scalar::select)                                                     \
    ELEMENTWISE(relu_##T, T, scalar::relu)

#define FLOATING(T)                                                                                \
    ELEMENTWISE(div_##T, T, scalar::div)                                                           \
    ELEMENTWISE(exp_##T, T, exp)                                                                   \
    ELEMENTWISE(sqrt_##T, T, sqrt)                                                                 \
    ELEMENTWISE(ln_##T, T, log)                                                                    \
    ELEMENTWISE(sin_##T, T, sin)                                                                   \
    ELEMENTWISE(cos_##T, T, cos)                                                                   \
    ELEMENTWISE(pow_##T, T, pow)                                                                   \
    ELEMENTWISE(trunc_##T, T, trunc)                                                               \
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
ELEMENTWISE(masked_f32, f32, scalar::masked)
ELEMENTWISE(narrow_f64, f32, scalar::narrow)
ELEMENTWISE(narrow_i32, f32, scalar::narrow)
ELEMENTWISE(chop_f64_to_f32, f32, scalar::chop)
ELEMENTWISE(chop_i32_to_f32, f32, scalar::chop)
ELEMENTWISE(chop_f32_to_f16, f32, (scalar::chop_to<10, 113, 0x477fe000>))
ELEMENTWISE(chop_f32_to_bf16, f32, (scalar::chop_to<7, 1, 0x7f7f0000>))
ELEMENTWISE(chop_f32_to_e4m3, f32, (scalar::chop_to<3, 121, 0x43e00000>))
ELEMENTWISE(chop_f32_to_e5m2, f32, (scalar::chop_to<2, 113, 0x47600000>))
ELEMENTWISE(round_to_f16, f32, scalar::round_to<F16>)
ELEMENTWISE(round_to_bf16, f32, scalar::round_to<BF16>)
ELEMENTWISE(round_to_e4m3, f32, scalar::round_to<E4M3>)
ELEMENTWISE(round_to_e5m2, f32, scalar::round_to<E5M2>)
ELEMENTWISE(round_to_i16, i32, scalar::round_to<I16>)
ELEMENTWISE(round_to_i8, i32, scalar::round_to<I8>)
ELEMENTWISE(round_to_u8, i32, scalar::round_to<U8>)
ELEMENTWISE(round_to_i4, i32, scalar::round_to<I4>)
ELEMENTWISE(round_to_u4, i32, scalar::round_to<U4>)
ELEMENTWISE(round_to_b1, i32, scalar::round_to<B1>)

template <u32 N, typename T> DEVICE Vector<T, N> splat(T value) {
    Vector<T, N> run;
#pragma unroll
    for (u32 i = 0; i < N; i++) run.at[i] = value;
    return run;
}

DEVICE f32 minus_infinity() { return arch::f32_from_bits(0xff800000); }
