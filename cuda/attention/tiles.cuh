// Tiles of Q, K and V on their way to shared memory. X is the header's Q, or its KV.
#pragma once
#include "arch/copy.cuh"
#include "attention/rows.cuh"

constexpr u32 PER_VECTOR = 128 / Input::BITS;

// `own` is a thread's offset in a tile, and the line and column are constants that share no bit
// with it. The swizzle is linear, so all but its own bits become an instruction's immediate.
template <typename X> DEVICE u8 *beyond(u8 *tile, u32 own, u32 line, u32 column) {
    const u32 offset = X::offset(line, column);
    return tile + (own ^ (offset & 0x70)) + (offset & ~0x70u);
}

// A thread's vectors of a tile: the same one of each panel, in lines so many APART.
template <typename X> struct Copies {
    using Copy = Vector<u32, 4>;
    static constexpr u32 PER_LINE = X::PANEL / PER_VECTOR, APART = THREADS / PER_LINE;
    static constexpr u32 LINES = (X::LINES + APART - 1) / APART, COUNT = LINES * X::PANELS;

    // Without `cp.async` they wait in registers, unless they would take too many.
    static constexpr bool HOLDS = !ASYNC && COUNT + SUMS / 4 <= 36 && COUNT <= 8;

    Copy held[HOLDS ? COUNT : 1];

    static DEVICE u32 line() { return arch::thread_index() / PER_LINE; }
    static DEVICE u32 column() { return arch::thread_index() % PER_LINE * PER_VECTOR; }

    // `visit` gets each one's number, and its place in the tile.
    template <typename F> static DEVICE void each(u8 *tile, F visit) {
#pragma unroll
        for (u32 i = 0; i < COUNT; i++) {
            const u32 below = i / X::PANELS * APART, own = X::offset(line(), column());
            if (below + APART <= X::LINES || below + line() < X::LINES)
                visit(i, beyond<X>(tile, own, below, i % X::PANELS * X::PANEL));
        }
    }

    // The same vectors, an element at a time.
    template <typename Layout, typename F>
    static DEVICE void gather(u8 *tile, const Layout &tensor, F locate) {
#pragma unroll 1
        for (u32 own = line(); own < X::LINES; own += APART) {
            const Span span = locate(own);
#pragma unroll 1
            for (u32 first = column(); first < WIDTH; first += X::PANEL) {
                Copy copy = {};
#pragma unroll
                for (u32 i = 0; i < PER_VECTOR; i++) {
                    const u32 bits = first + i < span.count
                                         ? load_bits<Input>(tensor, tensor.index(span, first + i))
                                         : 0;
                    copy.at[i / Input::PER_WORD] |= bits << i % Input::PER_WORD * Input::BITS;
                }
                *reinterpret_cast<Copy *>(tile + X::offset(own, first)) = copy;
            }
        }
    }

    // `locate` gives a line's place in the tensor. What lies past its span is zero. Nothing else
    // may use the tile from now on. If the lines are a BLOCK of rows, only the first is located.
    template <bool BLOCK = false, typename Layout, typename F>
    DEVICE void start(u8 *tile, const Layout &tensor, F locate) {
        if (!Layout::ALIGNED) return gather(tile, tensor, locate);
        Span span = {};
        const u8 *from = nullptr;
        each(tile, [&](u32 i, u8 *to) {
            if (BLOCK && i > 0 && i % X::PANELS == 0) {
                from += byte_offset<Input>(APART * tensor.row_stride);
            } else if (i % X::PANELS == 0) {
                span = locate(line() + i / X::PANELS * APART);
                from = tensor.data + byte_offset<Input>(tensor.index(span, column()));
            }
            const u32 skipped = i % X::PANELS * X::PANEL;
            const bool inside = column() + skipped < span.count;
            const Copy *own = reinterpret_cast<const Copy *>(from + byte_offset<Input>(skipped));
            if constexpr (ASYNC) arch::copy_async(to, own, inside);
            else (HOLDS ? held[i] : *reinterpret_cast<Copy *>(to)) = inside ? *own : Copy{};
        });
    }

    // Puts this thread's share of the tile in place, while so many later ones may still be PENDING.
    template <u32 PENDING, typename Layout> DEVICE void finish(u8 *tile, const Layout &) const {
        if constexpr (ASYNC) arch::wait_for_copies<PENDING>();
        else if constexpr (HOLDS && Layout::ALIGNED)
            each(tile, [&](u32 i, u8 *to) { *reinterpret_cast<Copy *>(to) = held[i]; });
    }
};
