// The way from a warp's sums if their rows are reduced. Four lanes share two rows of a chunk, and
// D has a column for each warp's width of the product.
#pragma once
#include "gemm/hopper/store.cuh"
#include "store/folded.cuh"

struct Folder : Storer<Output, BUFFERS> {
    static constexpr u32 WIDTH = CHUNK * CHUNKS / TILES_M, ACROSS = WIDTH / CHUNK,
                         ROWS = 2 * TILES_M;
    // Whether the code for all chunks is in one piece, and `prepare` fetches all of their inputs.
    static constexpr bool IS_STRAIGHT =
        UNROLLED_CHUNKS == CHUNKS && (INBOX_BYTES == 0 || INBOXES >= CHUNKS);

    DEVICE bool is_inside(Box chunk) const {
        return chunk.across + 16 <= params.m && chunk.along + CHUNK <= params.n;
    }

    // A lane's pairs alternate between its two rows. Their indices count along with the columns.
    template <bool INSIDE>
    DEVICE void fold(Box chunk, u32 index, const Pair *sums, State *rows) const {
        Vector<Result, 2> results[PAIRS];
        evaluate<INSIDE>(chunk, index, sums, results);
        const u32 first = indices_at<1>(params, place_of<true>(chunk, index, 0)).at[0];
#pragma unroll
        for (u32 row = 0; row < 2; row++) {
            Value values[PAIRS];
#pragma unroll
            for (u32 i = 0; i < PAIRS; i++) {
                const u32 pair = i / 2 * 2 + row;
                const bool counts = i % 2 < place_of<INSIDE>(chunk, index, pair).count;
                values[i] = counts ? results[pair].at[i % 2] : nothing().value;
            }
            rows[row] = absorb_all(rows[row], values, first,
                                   [](u32 i) { return sum_column(0, i / 2 * 4 + i % 2); });
        }
    }

    // With no test or wait between the chunks, all of which lie inside D.
    DEVICE void fold_straight(const Work &work, const Sum *sums, State *rows) const {
        if constexpr (INBOX_BYTES > 0) arch::wait_for_copies<0>(), arch::sync_warp();
#pragma unroll
        for (u32 index = 0; index < CHUNKS; index++) {
            Pair own[PAIRS];
#pragma unroll
            for (u32 i = 0; i < 2 * PAIRS; i++) own[i / 2].at[i % 2] = sums[2 * PAIRS * index + i];
            State *open = rows + index / ACROSS * 2;
            if (index % ACROSS == 0) open[0] = open[1] = nothing();
            fold<true>(nth_chunk(work, index), index, own, open);
        }
    }

    DEVICE void fold_each(const Work &work, const Sum *sums, State *rows) const {
        State open[2];
        each_chunk(work, sums, [&](Box chunk, u32 index, const Pair *own) {
            if (index % ACROSS == 0) open[0] = open[1] = nothing();
            // A straight kernel comes here only at an edge.
            if (!IS_STRAIGHT && is_inside(chunk)) fold<true>(chunk, index, own, open);
            else fold<false>(chunk, index, own, open);
#pragma unroll
            for (u32 i = 0; i < ROWS; i++)
                rows[i] = i / 2 == index / ACROSS ? open[i % 2] : rows[i];
        });
    }

    // The rows are merged together at the end, so that their shuffles overlap. Then each of the
    // four lanes stores another.
    DEVICE void store(const Work &work, const Sum *sums) const {
        State rows[ROWS] = {};
        if (IS_STRAIGHT && is_inside(nth_chunk(work, CHUNKS - 1))) fold_straight(work, sums, rows);
        else fold_each(work, sums, rows);
#pragma unroll
        for (u32 i = 0; i < ROWS; i++) rows[i] = merge_lanes(rows[i], 4);
#pragma unroll
        for (u32 start = 0; start < ROWS; start += 4) {
            const u32 own = start + arch::lane() % 4;
            State all = rows[start];
#pragma unroll
            for (u32 i = start + 1; i < start + 4 && i < ROWS; i++) all = i == own ? rows[i] : all;
            const Box chunk = nth_chunk(work, own / 2 * ACROSS);
            const u32 row = chunk.across + sum_row(arch::lane(), own % 2 * 2);
            if (own < ROWS && row < params.m && chunk.along < params.n)
                store_folded(params, {chunk.batch, row, chunk.along / WIDTH, 1}, all);
        }
    }
};
