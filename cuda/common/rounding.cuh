// Conversions that do not round to nearest.
#pragma once
#include "common/element.cuh"

namespace scalar {

// Toward zero, from f64 or i32.
template <typename T> DEVICE f32 chop(T x) {
    const f32 nearest = f32(x);
    return arch::f32_from_bits(arch::f32_to_bits(nearest) - (fabs(f64(nearest)) > fabs(f64(x))));
}

// Sets the last bit if inexact, so that rounding on to a narrower float is like rounding once.
template <typename T> DEVICE f32 narrow(T x) {
    const f32 chopped = chop(x);
    return arch::f32_from_bits(arch::f32_to_bits(chopped) | (f64(chopped) != f64(x)));
}

// Toward zero, to a value of a float whose least normal value has the exponent field LEAST as an
// f32, and whose greatest has the bits GREATEST. Infinities and NaN stay.
template <u32 MANTISSA, u32 LEAST, u32 GREATEST> DEVICE f32 chop_to(f32 x) {
    const u32 bits = arch::f32_to_bits(x), whole = bits & 0x7fffffff, size = min(whole, GREATEST);
    const u32 dropped = 23 - MANTISSA + LEAST - min(max(size >> 23, 1u), LEAST);
    const u32 kept = dropped > 23 ? 0 : size >> dropped << dropped;
    return whole >= 0x7f800000 ? x : arch::f32_from_bits((bits ^ whole) | kept);
}

DEVICE f32 masked(i32 mask, f32 x) { return arch::f32_from_bits(arch::f32_to_bits(x) & u32(mask)); }

template <typename T> DEVICE typename T::Value round_to(typename T::Value x) {
    return T::decode(T::encode(x));
}

} // namespace scalar
