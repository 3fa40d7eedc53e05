// A warp's 16 rows of quantised weights on their way through shared memory, in a ring of SLOTS that
// no other warp touches.
//
// A copy takes a turn of shared memory for each line that it touches, so a slot has whole lines of
// codes: SLOT_K columns, which are several tiles.
#pragma once
#include "arch/copy.cuh"
#include "load/weights.cuh"
#include "order/work.cuh"

struct WeightRing {
    using Chunk = Weights<W>;
    static constexpr u32 ROWS = 16, IN_SLOT = SLOT_K / W::RUN, TILES = SLOT_K / BLOCK_K;
    static_assert(SLOT_K % BLOCK_K == 0 && 8 % IN_SLOT == 0, "a slot is whole tiles");

    const Params &params;
    // Its first row, within the tile.
    u32 first_row;
    u32 batch = 0, n = 0, end = 0;
    // The slot that is being read, and the column at which that starts.
    u32 slot = 0, k = 0;

    // A chunk's number in a slot. Those of every other row share no bank.
    DEVICE u32 index_of(u32 row, u32 chunk) const {
        return ((first_row + row) * IN_SLOT ^ row / 2) ^ chunk;
    }

    template <typename P> static DEVICE u8 *place(u32 slot, u32 index, P) {
        constexpr u32 PLANE = 4 * BLOCK_N * IN_SLOT;
        u8 *own = arch::shared_memory() + FEEDING_BASE + slot * Chunk::WORDS * PLANE;
        return own + index * 4 * P::COUNT + P::FIRST * PLANE;
    }

    // These move a piece of a chunk into a slot, and out of it.
    struct Request {
        u32 slot, index;
        bool wanted;
        template <typename P> DEVICE void operator()(P piece, const u8 *from) const {
            arch::copy_async<4 * P::COUNT>(place(slot, index, piece), from, wanted);
        }
    };
    struct Collect {
        u32 slot, index;
        Chunk &to;
        template <typename P> DEVICE void operator()(P piece, const u8 *) const {
            to(piece, place(slot, index, piece));
        }
    };

    DEVICE void request(u32 to, u32 start) const {
        const u32 chunk = arch::lane() % IN_SLOT, column = start + chunk * W::RUN;
#pragma unroll
        for (u32 below = 0; below < ROWS; below += 32 / IN_SLOT) {
            const u32 row = below + arch::lane() / IN_SLOT;
            const u8 *from = row_of(params.b, batch, min(n + row, params.n - 1));
            Chunk::each_piece(params, from, params.first_k + column,
                              Request{to, index_of(row, chunk), column < end});
        }
        arch::commit_copies();
    }

    // Zeros from past the end may still be landing.
    static DEVICE void settle() {
        arch::wait_for_copies<0>();
        arch::sync_warp();
    }

    DEVICE void begin(const Work &work) {
        settle();
        batch = work.batch, n = work.n + first_row, end = work.k + work.depth;
        slot = 0, k = work.k;
#pragma unroll 1
        for (u32 ahead = 0; ahead < SLOTS; ahead++) request(ahead, k + ahead * SLOT_K);
    }

    // The chunks of this lane's two adjacent rows, for a `tile` of the slot. That after the last is
    // the first of the next slot.
    DEVICE void take(u32 tile, Chunk (&chunks)[BLOCK_K / W::RUN][2]) {
        const u32 row = arch::lane() / 4 * 2, first = tile % TILES * (BLOCK_K / W::RUN);
        if (tile == TILES) {
            arch::sync_warp();
            request(slot, k + SLOTS * SLOT_K);
            slot = slot + 1 == SLOTS ? 0 : slot + 1, k += SLOT_K;
        }
        if (first == 0) {
            arch::wait_for_copies<SLOTS - 1>();
            arch::sync_warp();
        }
#pragma unroll
        for (u32 i = 0; i < 2 * BLOCK_K / W::RUN; i++) {
            Chunk &to = chunks[i / 2][i % 2];
            to.k = params.first_k + k + (first + i / 2) * W::RUN;
            // Written so, the odd row's place is a constant away from the even one's.
            const u32 even = index_of(row, first + i / 2), odd = i % 2 * IN_SLOT;
            Chunk::each_piece(params, params.b.data, 0,
                              Collect{slot, (even ^ odd % 8) + odd / 8 * 8, to});
        }
    }
};
