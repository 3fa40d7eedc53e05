// Element types. Each has a width, an arithmetic `Value`, and conversions from and to its bits.
#pragma once
#include "arch/scalar.cuh"

template <u32 WIDTH, typename V> struct Element {
    static constexpr u32 BITS = WIDTH;
    using Value = V;
    // Holds one element's bits, at its low end.
    using Bits = typename Choose<WIDTH == 64, u64, u32>::Type;
    static constexpr u32 PER_WORD = 8 * sizeof(Bits) / WIDTH;
    static constexpr Bits MASK = ~Bits(0) >> (8 * sizeof(Bits) - WIDTH);
};

struct F16 : Element<16, f32> {
    static DEVICE f32 decode(u32 bits) { return arch::f16_to_f32(u16(bits)); }
    static DEVICE u32 encode(f32 value) { return arch::f32_to_f16(value); }
};

struct BF16 : Element<16, f32> {
    static DEVICE f32 decode(u32 bits) { return arch::f32_from_bits(bits << 16); }
    static DEVICE u32 encode(f32 value) { return arch::f32_to_bf16(value); }
};

struct F32 : Element<32, f32> {
    static DEVICE f32 decode(u32 bits) { return arch::f32_from_bits(bits); }
    static DEVICE u32 encode(f32 value) { return arch::f32_to_bits(value); }
};

struct F64 : Element<64, f64> {
    static DEVICE f64 decode(u64 bits) { return arch::f64_from_bits(bits); }
    static DEVICE u64 encode(f64 value) { return arch::f64_to_bits(value); }
};

template <u32 WIDTH, bool IS_SIGNED> struct Integer : Element<WIDTH, i32> {
    using Element<WIDTH, i32>::MASK;
    static constexpr bool SIGNED = IS_SIGNED;

    static DEVICE i32 decode(u32 bits) {
        return SIGNED ? i32(bits << (32 - WIDTH)) >> (32 - WIDTH) : i32(bits & MASK);
    }

    static DEVICE u32 encode(i32 value) {
        constexpr i32 greatest = SIGNED ? MASK >> 1 : MASK, least = SIGNED ? -greatest - 1 : 0;
        return u32(value < least ? least : value > greatest ? greatest : value) & MASK;
    }
};

using I32 = Integer<32, true>;
using I8 = Integer<8, true>;
using U8 = Integer<8, false>;
using I4 = Integer<4, true>;
using U4 = Integer<4, false>;
using B1 = Integer<1, false>;

// N elements as they lie in memory. They fill whole words.
template <typename T, u32 N> using Packed = Vector<typename T::Bits, N / T::PER_WORD>;

template <typename T> DEVICE typename T::Value unpack(const typename T::Bits *words, u32 i) {
    return T::decode(words[i / T::PER_WORD] >> (i % T::PER_WORD * T::BITS));
}
