// A warp's share of the product, in plain arithmetic.
//
// Shared memory holds cells: one widened float, or one word of integers adjacent along K.
#pragma once

struct Warp {
    using Cell = Sum;
    using Quad = Vector<Cell, 4>;

    // Any other instruction takes a multiply's issue slot. With two tiles to a pass of the loop,
    // the stages' addresses are constants.
    static constexpr u32 UNROLLED_TILES =
        A::ALIGNED && B::ALIGNED && CELL * sizeof(Sum) == 4 ? 2 : 1;

    // Added on its own, the constant `offset` becomes an instruction's immediate.
    static DEVICE Cell *cells(u32 base, u32 offset) {
        return reinterpret_cast<Cell *>(arch::shared_memory()) + base + offset;
    }

    template <typename X, typename Copy> static DEVICE void stash(u32 stage, u32 i, Copy copy) {
        using T = typename X::Element;
        Quad quad;
#pragma unroll
        for (u32 j = 0; j < 4; j++) {
            if constexpr (CELL > 1) quad.at[j] = Cell(copy.at[j]);
            else if constexpr (X::ALIGNED) quad.at[j] = unpack<T>(copy.at, j);
            else quad.at[j] = T::decode(copy.at[j]);
        }
        Cell *to =
            cells(stage + X::copy_offset(arch::thread_index(), 0), X::BASE + X::copy_offset(0, i));
        if constexpr (X::K_MAJOR) {
#pragma unroll
            for (u32 j = 0; j < 4; j++) to[j * X::PITCH] = quad.at[j];
        } else {
            *reinterpret_cast<Quad *>(to) = quad;
        }
    }

    template <typename X> struct Fragment {
        static constexpr u32 WIDTH = X::READ_BYTES / sizeof(Cell);
        Vector<Cell, WIDTH> vectors[X::READS];

        DEVICE void read(u32 stage, u32 step) {
            const u32 base = stage + X::read_offset(arch::thread_index(), 0);
#pragma unroll
            for (u32 i = 0; i < X::READS; i++) {
                const u32 offset = X::BASE + X::read_offset(0, step * X::READS + i);
                vectors[i] = *reinterpret_cast<const Vector<Cell, WIDTH> *>(cells(base, offset));
            }
        }

        DEVICE Cell operator[](u32 i) const { return vectors[i / WIDTH].at[i % WIDTH]; }
    };

    struct Fragments {
        Fragment<A> a;
        Fragment<B> b;

        DEVICE void read(u32 stage, u32 step) {
            a.read(stage, step);
            b.read(stage, step);
        }
    };

    // Every second nibble of `word`, as bytes.
    template <typename T> static DEVICE u32 nibbles(u32 word) {
        const u32 bytes = word & 0x0f0f0f0f;
        return T::SIGNED ? bytes | (bytes & 0x08080808) * 30 : bytes;
    }

    template <typename S, typename T, typename V> static DEVICE V dot(V a, V b, V sum) {
        if constexpr (CELL == 1) {
            return fma(a, b, sum);
        } else if constexpr (S::BITS == 8) {
            return arch::dp4a<S::SIGNED, T::SIGNED>(a, b, sum);
        } else if constexpr (S::BITS == 4) {
            sum = arch::dp4a<S::SIGNED, T::SIGNED>(nibbles<S>(a), nibbles<T>(b), sum);
            return arch::dp4a<S::SIGNED, T::SIGNED>(nibbles<S>(a >> 4), nibbles<T>(b >> 4), sum);
        } else {
            return sum + arch::popcount(u32(a) ^ u32(b));
        }
    }

    Sum sums[ACCUMULATORS] = {};

    DEVICE void multiply(const Fragments &fragments, u32) {
        constexpr u32 ROWS = 4 * TILES_M, COLUMNS = 4 * TILES_N;
#pragma unroll
        for (u32 n = 0; n < COLUMNS; n++) {
#pragma unroll
            for (u32 row = 0; row < ROWS; row++) {
                // Snaking lets each instruction reuse an operand of the last.
                const u32 m = n % 2 ? ROWS - 1 - row : row;
                Sum &sum = sums[(n / 4 * ROWS + m) * 4 + n % 4];
                sum = dot<A::Element, B::Element>(fragments.a[m], fragments.b[n], sum);
            }
        }
    }

    DEVICE Sum sum(u32 i) const { return sums[i]; }
};
