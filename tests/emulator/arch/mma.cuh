// Stands in for cuda/arch/mma.cuh.
#pragma once
#include "common/element.cuh"

namespace arch {

using emulator::Type;

constexpr Type type_of(F16) { return Type::f16; }
constexpr Type type_of(BF16) { return Type::bf16; }
constexpr Type type_of(E4M3) { return Type::e4m3; }
constexpr Type type_of(E5M2) { return Type::e5m2; }
constexpr Type type_of(F32) { return Type::f32; }
constexpr Type type_of(F64) { return Type::f64; }
constexpr Type type_of(I32) { return Type::s32; }
constexpr Type type_of(I8) { return Type::s8; }
constexpr Type type_of(U8) { return Type::u8; }
constexpr Type type_of(I4) { return Type::s4; }
constexpr Type type_of(U4) { return Type::u4; }
constexpr Type type_of(B1) { return Type::b1; }

template <typename T> constexpr Type FACTOR = type_of(T()) == Type::f32 ? Type::tf32 : type_of(T());

template <u32 M, u32 N, u32 K, typename A, typename B, typename C> struct Mma {
    static constexpr emulator::Mma FORM = {M, N, K, FACTOR<A>, FACTOR<B>, type_of(C())};

    static DEVICE void run(void *c, const void *a, const void *b) { emulator::mma(FORM, c, a, b); }
};

template <bool A_K_MAJOR, bool B_K_MAJOR, typename C> struct QuadPairMma {
    static constexpr emulator::Mma FORM = {
        8, 8, 4, Type::f16, Type::f16, type_of(C()), A_K_MAJOR, B_K_MAJOR};

    static DEVICE void run(void *c, const void *a, const void *b) { emulator::mma(FORM, c, a, b); }
};

} // namespace arch
