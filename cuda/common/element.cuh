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

// An 8-bit float. It saturates at GREATEST, and its least normal value has the exponent field LEAST
// as an f32.
template <u32 MANTISSA, u32 LEAST, u32 GREATEST> struct ByteFloat : Element<8, f32> {
    static DEVICE u32 encode(f32 value) {
        constexpr u32 DROPPED = 23 - MANTISSA;
        const f32 size = fabs(value) < GREATEST ? fabs(value) : GREATEST;
        const u32 bits = arch::f32_to_bits(size), half = (1 << (DROPPED - 1)) - 1;
        const u32 normal = (bits - ((LEAST - 1) << 23) + half + (bits >> DROPPED & 1)) >> DROPPED;
        const f32 gaps = size * arch::f32_from_bits((254 - LEAST + MANTISSA) << 23);
        const u32 finite = bits < LEAST << 23 ? u32(arch::round_to_i32(gaps)) : normal;
        return value != value ? 0x7f : (arch::f32_to_bits(value) >> 24 & 0x80) | finite;
    }
};

struct E4M3 : ByteFloat<3, 121, 448> {
    // With its fields where f16 has them, only the bias differs.
    static DEVICE f32 decode(u32 bits) {
        const u32 size = bits & 0x7f;
        return 256 * F16::decode(size == 0x7f ? 0x7fff : (bits & 0x80) << 8 | size << 7);
    }
};

struct E5M2 : ByteFloat<2, 113, 57344> {
    static DEVICE f32 decode(u32 bits) { return F16::decode(bits << 8); }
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
using I16 = Integer<16, true>;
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

template <typename T, u32 N> DEVICE Packed<T, N> pack(Vector<typename T::Value, N> run) {
    Packed<T, N> words = {};
#pragma unroll
    for (u32 i = 0; i < N; i++)
        words.at[i / T::PER_WORD] |= T::encode(run.at[i]) << (i % T::PER_WORD * T::BITS);
    return words;
}
