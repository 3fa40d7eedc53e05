// The tensor-core instructions. Each adds A·B to the accumulator registers `c`, in place.
#pragma once
#include "common/element.cuh"

namespace arch {

// Turing and later, named by shape, factor types and accumulator type. With F32 factors it is
// TF32; with B1, XOR-popcount.
template <u32 M, u32 N, u32 K, typename A, typename B, typename C> struct Mma;

// Volta's m8n8k4, named by which operands hold adjacent K in a lane (A `.row`, B `.col`).
template <bool A_K_MAJOR, bool B_K_MAJOR, typename C> struct QuadPairMma;

// Operand lists, by the number of C, A and B registers.
// clang-format off
#define REGISTERS_2_1_1(c_kind, kind)                                                              \
    " {%0, %1}, {%2}, {%3}, {%0, %1};" : c_kind(c[0]), c_kind(c[1]) : kind(a[0]), kind(b[0])
#define REGISTERS_2_2_1(c_kind, kind)                                                              \
    " {%0, %1}, {%2, %3}, {%4}, {%0, %1};"                                                         \
        : c_kind(c[0]), c_kind(c[1]) : kind(a[0]), kind(a[1]), kind(b[0])
#define REGISTERS_2_4_2(c_kind, kind)                                                              \
    " {%0, %1}, {%2, %3, %4, %5}, {%6, %7}, {%0, %1};"                                             \
        : c_kind(c[0]), c_kind(c[1])                                                               \
        : kind(a[0]), kind(a[1]), kind(a[2]), kind(a[3]), kind(b[0]), kind(b[1])
#define REGISTERS_4_2_1(c_kind, kind)                                                              \
    " {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"                                         \
        : c_kind(c[0]), c_kind(c[1]), c_kind(c[2]), c_kind(c[3])                                   \
        : kind(a[0]), kind(a[1]), kind(b[0])
#define REGISTERS_4_2_2(c_kind, kind)                                                              \
    " {%0, %1, %2, %3}, {%4, %5}, {%6, %7}, {%0, %1, %2, %3};"                                     \
        : c_kind(c[0]), c_kind(c[1]), c_kind(c[2]), c_kind(c[3])                                   \
        : kind(a[0]), kind(a[1]), kind(b[0]), kind(b[1])
#define REGISTERS_4_4_2(c_kind, kind)                                                              \
    " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"                             \
        : c_kind(c[0]), c_kind(c[1]), c_kind(c[2]), c_kind(c[3])                                   \
        : kind(a[0]), kind(a[1]), kind(a[2]), kind(a[3]), kind(b[0]), kind(b[1])
#define REGISTERS_8_2_2(c_kind, kind)                                                              \
    " {%0, %1, %2, %3, %4, %5, %6, %7}, {%8, %9}, {%10, %11}, {%0, %1, %2, %3, %4, %5, %6, %7};"   \
        : c_kind(c[0]), c_kind(c[1]), c_kind(c[2]), c_kind(c[3]), c_kind(c[4]), c_kind(c[5]),      \
          c_kind(c[6]), c_kind(c[7])                                                               \
        : kind(a[0]), kind(a[1]), kind(b[0]), kind(b[1])
#define REGISTERS_4_8_4(c_kind, kind)                                                              \
    " {%0, %1, %2, %3}, {%4, %5, %6, %7, %8, %9, %10, %11}, {%12, %13, %14, %15}, {%0, %1, %2, %3};" \
        : c_kind(c[0]), c_kind(c[1]), c_kind(c[2]), c_kind(c[3])                                   \
        : kind(a[0]), kind(a[1]), kind(a[2]), kind(a[3]), kind(a[4]), kind(a[5]), kind(a[6]),      \
          kind(a[7]), kind(b[0]), kind(b[1]), kind(b[2]), kind(b[3])
// clang-format on

#define RUN(instruction, registers)                                                                \
    template <typename Sum, typename Factor>                                                       \
    static DEVICE void run(Sum *c, const Factor *a, const Factor *b) {                             \
        asm volatile("mma.sync.aligned." instruction registers);                                   \
    }

#define MMA(M, N, K, A, B, C, types, registers, c_kind, kind)                                      \
    template <> struct Mma<M, N, K, A, B, C> {                                                     \
        RUN("m" #M "n" #N "k" #K ".row.col." types, REGISTERS_##registers(c_kind, kind))           \
    };

#define INTEGER_MMA(M, N, K, bits, registers)                                                      \
    MMA(M, N, K, I##bits, I##bits, I32, "s32.s" #bits ".s" #bits ".s32", registers, "+r", "r")     \
    MMA(M, N, K, I##bits, U##bits, I32, "s32.s" #bits ".u" #bits ".s32", registers, "+r", "r")     \
    MMA(M, N, K, U##bits, I##bits, I32, "s32.u" #bits ".s" #bits ".s32", registers, "+r", "r")     \
    MMA(M, N, K, U##bits, U##bits, I32, "s32.u" #bits ".u" #bits ".s32", registers, "+r", "r")

#define QUAD_PAIR_MMA(a_k_major, b_k_major, layouts)                                               \
    template <> struct QuadPairMma<a_k_major, b_k_major, F32> {                                    \
        RUN("m8n8k4." layouts ".f32.f16.f16.f32", REGISTERS_8_2_2("+f", "r"))                      \
    };                                                                                             \
    template <> struct QuadPairMma<a_k_major, b_k_major, F16> {                                    \
        RUN("m8n8k4." layouts ".f16.f16.f16.f16", REGISTERS_4_2_2("+r", "r"))                      \
    };

// Volta
QUAD_PAIR_MMA(true, true, "row.col")
QUAD_PAIR_MMA(true, false, "row.row")
QUAD_PAIR_MMA(false, true, "col.col")
QUAD_PAIR_MMA(false, false, "col.row")

// Turing
MMA(16, 8, 8, F16, F16, F32, "f32.f16.f16.f32", 4_2_1, "+f", "r")
MMA(16, 8, 8, F16, F16, F16, "f16.f16.f16.f16", 2_2_1, "+r", "r")
INTEGER_MMA(8, 8, 16, 8, 2_1_1)
INTEGER_MMA(8, 8, 32, 4, 2_1_1)
MMA(8, 8, 128, B1, B1, I32, "s32.b1.b1.s32.xor.popc", 2_1_1, "+r", "r")

// Ampere
MMA(16, 8, 16, F16, F16, F32, "f32.f16.f16.f32", 4_4_2, "+f", "r")
MMA(16, 8, 16, F16, F16, F16, "f16.f16.f16.f16", 2_4_2, "+r", "r")
MMA(16, 8, 16, BF16, BF16, F32, "f32.bf16.bf16.f32", 4_4_2, "+f", "r")
MMA(16, 8, 8, BF16, BF16, F32, "f32.bf16.bf16.f32", 4_2_1, "+f", "r")
MMA(16, 8, 8, F32, F32, F32, "f32.tf32.tf32.f32", 4_4_2, "+f", "r")
INTEGER_MMA(16, 8, 32, 8, 4_4_2)
MMA(8, 8, 4, F64, F64, F64, "f64.f64.f64.f64", 2_1_1, "+d", "d")

// Ada
MMA(16, 8, 32, E4M3, E4M3, F32, "f32.e4m3.e4m3.f32", 4_4_2, "+f", "r")
MMA(16, 8, 32, E4M3, E5M2, F32, "f32.e4m3.e5m2.f32", 4_4_2, "+f", "r")
MMA(16, 8, 32, E5M2, E4M3, F32, "f32.e5m2.e4m3.f32", 4_4_2, "+f", "r")
MMA(16, 8, 32, E5M2, E5M2, F32, "f32.e5m2.e5m2.f32", 4_4_2, "+f", "r")

// Hopper
MMA(16, 8, 4, F64, F64, F64, "f64.f64.f64.f64", 4_2_1, "+d", "d")
MMA(16, 8, 8, F64, F64, F64, "f64.f64.f64.f64", 4_4_2, "+d", "d")
MMA(16, 8, 16, F64, F64, F64, "f64.f64.f64.f64", 4_8_4, "+d", "d")

} // namespace arch
