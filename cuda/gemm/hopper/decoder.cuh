// The feeder of a kernel by quantised weights. It decodes each tile of B into its stage, where the
// consumers find it just as TMA would have left it.
//
// Each thread has a ring of its own, in which its chunks arrive TILES_AHEAD of their decoding.
#pragma once
#include "gemm/hopper/pipeline.cuh"
#include "load/weights.cuh"

struct Feeder {
    using Chunk = Weights<W>;
    // A thread's chunks are one below another, so many rows APART.
    static constexpr u32 PER_ROW = BLOCK_K / W::RUN, APART = 128 / PER_ROW,
                         CHUNKS = BLOCK_N / APART;
    static_assert(CHUNKS * APART == BLOCK_N && APART % 8 == 0, "the chunks share their swizzle");

    const Params &params;
    const u8 *rows[CHUNKS];
    // This thread's column in the next tile, and where the slice ends, in the rows as they are
    // stored.
    u32 k, end;
    u32 slot = 0;

    static DEVICE u32 own_row() { return arch::thread_index() / PER_ROW; }
    static DEVICE u32 own_column() { return arch::thread_index() % PER_ROW * W::RUN; }

    DEVICE Feeder(const Params &all, const Work &work)
        : params(all), k(all.first_k + work.k + own_column()),
          end(all.first_k + work.k + work.depth) {
#pragma unroll
        for (u32 i = 0; i < CHUNKS; i++)
            rows[i] =
                row_of(params.b, work.batch, min(work.n + own_row() + i * APART, params.n - 1));
#pragma unroll 1
        for (u32 ahead = 0; ahead < TILES_AHEAD; ahead++) request(ahead, k + ahead * BLOCK_K);
    }

    // The threads' pieces lie side by side, so that no two of a warp's share a bank.
    template <typename P> static DEVICE u8 *place(u32 slot, u32 i, P) {
        const u32 word = ((slot * CHUNKS + i) * Chunk::WORDS + P::FIRST) * 128;
        return arch::shared_memory() + FEEDING_BASE + 4 * (word + arch::thread_index() * P::COUNT);
    }

    // These move a piece of the i-th chunk into a slot, and out of it.
    struct Request {
        u32 slot, i;
        bool wanted;
        template <typename P> DEVICE void operator()(P piece, const u8 *from) const {
            arch::copy_async<4 * P::COUNT>(place(slot, i, piece), from, wanted);
        }
    };
    struct Collect {
        u32 slot, i;
        Chunk &chunk;
        template <typename P> DEVICE void operator()(P piece, const u8 *) const {
            chunk(piece, place(slot, i, piece));
        }
    };

    DEVICE void request(u32 to, u32 column) const {
#pragma unroll
        for (u32 i = 0; i < CHUNKS; i++)
            Chunk::each_piece(params, rows[i], column, Request{to, i, column < end});
        arch::commit_copies();
    }

    DEVICE void feed(Cursor to) {
        arch::wait_for_copies<TILES_AHEAD - 1>();
        Chunk chunks[CHUNKS];
#pragma unroll
        for (u32 i = 0; i < CHUNKS; i++) {
            chunks[i].k = k;
            Chunk::each_piece(params, rows[i], k, Collect{slot, i, chunks[i]});
        }
        u8 *tile = arch::shared_memory() + to.stage * STAGE_SIZE + B::BASE;
#pragma unroll
        for (u32 value = 0; value < 4 * CHUNKS; value++) {
            const u32 i = value / 4, vector = value % 4;
            const u32 offset = B::offset(own_row(), own_column()) ^ B::offset(0, 8 * vector);
            *reinterpret_cast<Vector<u32, 4> *>(tile + offset + B::offset(i * APART, 0)) =
                chunks[i].vector(vector);
        }
        arch::publish_to_tma();
        to.fed();
        request(slot, k + TILES_AHEAD * BLOCK_K);
        k += BLOCK_K;
        slot = slot + 1 == TILES_AHEAD ? 0 : slot + 1;
    }

    // Zeros from past the end may still be landing in the ring.
    DEVICE ~Feeder() { arch::wait_for_copies<0>(); }
};
