// Stands in for cuda/arch/scalar.cuh.
#pragma once
#include "arch/thread.cuh"

namespace arch {

DEVICE f32 f32_from_bits(u32 bits) { return __builtin_bit_cast(f32, bits); }
DEVICE u32 f32_to_bits(f32 value) { return __builtin_bit_cast(u32, value); }
DEVICE f64 f64_from_bits(u64 bits) { return __builtin_bit_cast(f64, bits); }
DEVICE u64 f64_to_bits(f64 value) { return __builtin_bit_cast(u64, value); }

DEVICE f32 f16_to_f32(u16 bits) { return emulator::from_f16(bits); }
DEVICE u16 f32_to_f16(f32 value) { return emulator::to_f16(value); }
DEVICE u16 f32_to_bf16(f32 value) { return emulator::to_bf16(value); }

template <bool BF16> DEVICE u32 narrow_pair(f64 low, f64 high) {
    const auto narrow = BF16 ? emulator::to_bf16 : emulator::to_f16;
    return u32(narrow(high)) << 16 | narrow(low);
}

template <bool BF16> DEVICE u32 fma_pairs(u32 a, u32 b, u32 c) {
    const auto widen = [](u32 bits) -> f64 {
        return BF16 ? f32_from_bits(bits << 16) : f16_to_f32(u16(bits));
    };
    return narrow_pair<BF16>(widen(a) * widen(b) + widen(c),
                             widen(a >> 16) * widen(b >> 16) + widen(c >> 16));
}

// prmt. A nibble's top bit spreads the sign of its byte.
DEVICE u32 permute(u32 low, u32 high, u32 picks) {
    u32 result = 0;
    for (u32 i = 0; i < 4; i++, picks >>= 4) {
        const u8 byte = u8((u64(high) << 32 | low) >> picks % 8 * 8);
        result |= u32(picks & 8 ? byte / 128 * 255 : byte) << 8 * i;
    }
    return result;
}

// cvt.rna: to nearest, with ties away from zero.
DEVICE u32 round_to_tf32(u32 bits) {
    return __builtin_isnan(f32_from_bits(bits)) ? 0x7fffe000 : (bits + 0x1000) & ~0x1fffu;
}

DEVICE i32 round_to_i32(f64 value) {
    if (__builtin_isnan(value)) return 0;
    return i32(__builtin_fmin(__builtin_fmax(__builtin_rint(value), -0x1p31), 0x1p31 - 1));
}
DEVICE i32 round_to_i32(f32 value) { return round_to_i32(f64(value)); }

// Kernels are compiled with contraction off.
DEVICE f32 unfused_product(f32 a, f32 b) { return a * b; }
DEVICE f64 unfused_product(f64 a, f64 b) { return a * b; }

DEVICE f32 power_of_two(f32 exponent) { return __builtin_exp2f(exponent); }
template <typename T> DEVICE T reciprocal(T value) { return 1 / value; }

template <bool GREATER, bool KEEPS_NAN> DEVICE f32 extreme(f32 a, f32 b) {
    return (GREATER ? a >= b : a <= b) || (KEEPS_NAN ? a != a : b != b) ? a : b;
}

DEVICE i32 popcount(u32 bits) { return __builtin_popcount(bits); }

template <bool A_SIGNED, bool B_SIGNED> DEVICE i32 dp4a(u32 a, u32 b, i32 sum) {
    const auto widen = [](u8 byte, bool is_signed) {
        return byte - (is_signed && byte > 127) * 256;
    };
    u32 total = u32(sum);
    for (u32 shift = 0; shift < 32; shift += 8)
        total += u32(widen(u8(a >> shift), A_SIGNED) * widen(u8(b >> shift), B_SIGNED));
    return i32(total);
}

} // namespace arch
