// Instructions that one thread runs on its own registers.
#pragma once
#include "arch/thread.cuh"

namespace arch {

DEVICE f32 f32_from_bits(u32 bits) { return __uint_as_float(bits); }
DEVICE u32 f32_to_bits(f32 value) { return __float_as_uint(value); }
DEVICE f64 f64_from_bits(u64 bits) { return __longlong_as_double(i64(bits)); }
DEVICE u64 f64_to_bits(f64 value) { return u64(__double_as_longlong(value)); }

DEVICE f32 f16_to_f32(u16 bits) {
    f32 value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
    return value;
}

DEVICE u16 f32_to_f16(f32 value) {
    u16 bits;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
    return bits;
}

DEVICE u16 f32_to_bf16(f32 value) {
#if __CUDA_ARCH__ >= 800
    u16 bits;
    asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(value));
    return bits;
#else
    const u32 bits = f32_to_bits(value);
    return value != value ? 0x7fff : u16((bits + 0x7fff + (bits >> 16 & 1)) >> 16);
#endif
}

// A word of two f16 or two bf16, each the nearest to its value.
template <bool BF16> DEVICE u32 narrow_pair(f32 low, f32 high) {
    u32 pair;
#if __CUDA_ARCH__ >= 800
    if constexpr (BF16) asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
    else asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
#else
    if constexpr (BF16) pair = u32(f32_to_bf16(high)) << 16 | f32_to_bf16(low);
    else pair = u32(f32_to_f16(high)) << 16 | f32_to_f16(low);
#endif
    return pair;
}

// a·b + c in each half of such words, rounded once. For bf16 it takes Ampere.
template <bool BF16> DEVICE u32 fma_pairs(u32 a, u32 b, u32 c) {
    if constexpr (BF16) asm("fma.rn.bf16x2 %0, %0, %1, %2;" : "+r"(a) : "r"(b), "r"(c));
    else asm("fma.rn.f16x2 %0, %0, %1, %2;" : "+r"(a) : "r"(b), "r"(c));
    return a;
}

// Each of the low four nibbles of `picks` names a byte: 0 to 3 of `low`, or 4 to 7 of `high`.
DEVICE u32 permute(u32 low, u32 high, u32 picks) {
    asm("prmt.b32 %0, %0, %1, %2;" : "+r"(low) : "r"(high), "r"(picks));
    return low;
}

// Rounds the bits of an f32 to TF32. The tensor cores would truncate.
DEVICE u32 round_to_tf32(u32 bits) {
    asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(bits) : "f"(f32_from_bits(bits)));
    return bits;
}

// To nearest even, saturating. NaN gives 0.
DEVICE i32 round_to_i32(f32 value) { return __float2int_rn(value); }
DEVICE i32 round_to_i32(f64 value) { return value != value ? 0 : __double2int_rn(value); }

// Rounded on its own: the compiler may not fuse it with an addition.
DEVICE f32 unfused_product(f32 a, f32 b) { return __fmul_rn(a, b); }
DEVICE f64 unfused_product(f64 a, f64 b) { return __dmul_rn(a, b); }

// These are within two last places, and flush what is not normal. Unlike a division, they have no
// branch for rare cases.
DEVICE f32 power_of_two(f32 exponent) {
    asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(exponent));
    return exponent;
}
DEVICE f32 reciprocal(f32 value) {
    asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(value));
    return value;
}
DEVICE f64 reciprocal(f64 value) { return 1 / value; }

// The greater or the lesser of two. If just one is a NaN, that or the other.
template <bool GREATER, bool KEEPS_NAN> DEVICE f32 extreme(f32 a, f32 b) {
    if constexpr (!KEEPS_NAN) return GREATER ? fmaxf(a, b) : fminf(a, b);
#if __CUDA_ARCH__ >= 800
    if constexpr (GREATER) asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
    else asm("min.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
    return a;
#else
    return (GREATER ? a >= b : a <= b) || a != a ? a : b;
#endif
}

DEVICE i32 popcount(u32 bits) { return __popc(bits); }

// sum + the dot product of four bytes with four bytes, wrapping.
template <bool A_SIGNED, bool B_SIGNED> DEVICE i32 dp4a(u32 a, u32 b, i32 sum) {
#if __CUDA_ARCH__ >= 610
#define DP4A(types) asm("dp4a." types " %0, %1, %2, %0;" : "+r"(sum) : "r"(a), "r"(b))
    if constexpr (A_SIGNED && B_SIGNED) DP4A("s32.s32");
    else if constexpr (A_SIGNED) DP4A("s32.u32");
    else if constexpr (B_SIGNED) DP4A("u32.s32");
    else DP4A("u32.u32");
#undef DP4A
#else
    for (u32 shift = 0; shift < 32; shift += 8) {
        const i32 x = A_SIGNED ? i32(a << shift) >> 24 : i32(a << shift >> 24);
        const i32 y = B_SIGNED ? i32(b << shift) >> 24 : i32(b << shift >> 24);
        sum = i32(u32(sum) + u32(x * y));
    }
#endif
    return sum;
}

} // namespace arch
