// A warp's share of the product, on tensor cores. Shared offsets count bytes.
#pragma once
#include "arch/copy.cuh"
#include "arch/mma.cuh"

// Volta's 32×32×8 step. A lane's two vectors of an operand each serve one half of its rows if K is
// contiguous, else one half of K.
template <typename C> struct VoltaStep {
    template <typename X> static DEVICE const u32 *part(const u32 *registers, u32 mn, u32 k) {
        return registers + (X::K_MAJOR ? 4 * mn + 2 * k : 4 * k + 2 * mn);
    }

    template <typename Register> static DEVICE void run(Register *c, const u32 *a, const u32 *b) {
        using Mma = arch::QuadPairMma<A::K_MAJOR, B::K_MAJOR, C>;
#pragma unroll
        for (u32 i = 0; i < 8; i++) {
            const u32 m = i % 2, n = i / 2 % 2, k = i / 4;
            Mma::run(c + i % 4 * (8 / C::PER_WORD), part<A>(a, m, k), part<B>(b, n, k));
        }
    }
};

struct Warp {
    static constexpr u32 UNROLLED_TILES = 1;
    static constexpr bool WIDE = A::Element::BITS == 64, TF32 = A::Element::BITS == 32;
    static constexpr bool PAIRED_SUMS = Accumulator::BITS == 16;
    using Factor = typename Choose<WIDE, f64, u32>::Type;
    using Register = typename Choose<PAIRED_SUMS, u32, Sum>::Type;
    using Step = typename Choose<
        STEP_M == 32, VoltaStep<Accumulator>,
        arch::Mma<STEP_M, STEP_N, STEP_K, A::Element, B::Element, Accumulator>>::Type;

    template <typename X, typename Copy> static DEVICE void stash(u32 stage, u32 i, Copy copy) {
        const u32 offset = stage + X::BASE + X::copy_offset(arch::thread_index(), i);
        *reinterpret_cast<Copy *>(arch::shared_memory() + offset) = copy;
    }

    template <typename X> struct Fragment {
        static constexpr u32 PER_READ = X::READ_BYTES / sizeof(Factor), SIZE = X::READS * PER_READ;
        Factor registers[SIZE];

        DEVICE void read(u32 stage, u32 step) {
#pragma unroll
            for (u32 i = 0; i < X::READS; i++) {
                const u32 offset = X::read_offset(arch::thread_index(), step * X::READS + i);
                const u8 *from = arch::shared_memory() + stage + X::BASE + offset;
                if constexpr (X::LDMATRIX) {
                    arch::ldmatrix<!X::K_MAJOR>(registers + i * PER_READ, from);
                } else {
                    const auto vector = *reinterpret_cast<const Vector<Factor, PER_READ> *>(from);
#pragma unroll
                    for (u32 j = 0; j < PER_READ; j++) registers[i * PER_READ + j] = vector.at[j];
                }
            }
        }

        DEVICE void round() {
#pragma unroll
            for (u32 i = 0; i < SIZE; i++) registers[i] = arch::round_to_tf32(registers[i]);
        }
    };

    struct Fragments {
        Fragment<A> a;
        Fragment<B> b;

        DEVICE void read(u32 stage, u32 step) {
            a.read(stage, step);
            b.read(stage, step);
        }
    };

    static constexpr u32 REGISTERS = ACCUMULATORS / Accumulator::PER_WORD,
                         TILE_REGISTERS = REGISTERS / TILES_M / TILES_N;
    Register sums[REGISTERS] = {};
    // Of factors in two PARTS, the even steps bring the high ones, which wait here for the low.
    Fragments high;

    static DEVICE void run(Register *c, const Fragments &a, u32 m, const Fragments &b, u32 n) {
        Step::run(c, a.a.registers + m * (Fragment<A>::SIZE / TILES_M),
                  b.b.registers + n * (Fragment<B>::SIZE / TILES_N));
    }

    // Tensor cores truncate their sums. So this starts from zero, and is added in true f32.
    DEVICE void promote(Register *tile, const Fragments &fragments, u32 m, u32 n) const {
        Register partial[TILE_REGISTERS] = {};
        if constexpr (PARTS > 1) {
            run(partial, fragments, m, high, n);
            run(partial, high, m, fragments, n);
#pragma unroll
            for (u32 i = 0; i < TILE_REGISTERS; i++) partial[i] /= LOW_SCALE;
        }
        run(partial, PARTS > 1 ? high : fragments, m, PARTS > 1 ? high : fragments, n);
#pragma unroll
        for (u32 i = 0; i < TILE_REGISTERS; i++) tile[i] += partial[i];
    }

    DEVICE void multiply(Fragments &fragments, u32 step) {
        if (PARTS > 1 && step % 2 == 0) return void(high = fragments);
        if constexpr (TF32) {
            fragments.a.round();
            fragments.b.round();
        }
#pragma unroll
        for (u32 n = 0; n < TILES_N; n++) {
#pragma unroll
            for (u32 row = 0; row < TILES_M; row++) {
                // Snaking lets each instruction reuse an operand of the last.
                const u32 m = n % 2 ? TILES_M - 1 - row : row;
                Register *tile = sums + (n * TILES_M + m) * TILE_REGISTERS;
                if constexpr (PROMOTES) promote(tile, fragments, m, n);
                else run(tile, fragments, m, fragments, n);
            }
        }
    }

    DEVICE Sum sum(u32 i) const {
        if constexpr (PAIRED_SUMS) return F16::decode(u32(sums[i / 2]) >> (i % 2 * 16));
        else return sums[i];
    }
};
