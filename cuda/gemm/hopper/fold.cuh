// The way from a warp's sums if their rows are reduced. Four lanes share two rows of a chunk, and
// D has a column for each warp's width of the product.
#pragma once
#include "gemm/hopper/store.cuh"
#include "store/folded.cuh"

struct Folder : Storer<Output, BUFFERS> {
    static constexpr u32 WIDTH = CHUNK * CHUNKS / TILES_M;

    // A lane's pairs alternate between its two rows.
    template <bool INSIDE>
    DEVICE void fold(arch::Corner chunk, u32 index, const Pair *sums, State *rows) const {
        Vector<Result, 2> results[PAIRS];
        evaluate<INSIDE>(chunk, index, sums, results);
#pragma unroll
        for (u32 pair = 0; pair < PAIRS; pair++) {
            const Span span = place_of<INSIDE>(chunk, index, pair);
            const auto indices = indices_at<2>(params, span);
#pragma unroll
            for (u32 i = 0; i < 2; i++) {
                if (i < span.count)
                    rows[pair % 2] = absorb(rows[pair % 2], results[pair].at[i], indices.at[i]);
            }
        }
    }

    DEVICE void store(const Work &work, const Sum *sums) const {
        State rows[2] = {nothing(), nothing()};
        each_chunk(work, sums, [&](arch::Corner chunk, u32 index, const Pair *own) {
            const u32 end = chunk.along + CHUNK;
            if (chunk.across + 16 <= params.m && end <= params.n)
                fold<true>(chunk, index, own, rows);
            else fold<false>(chunk, index, own, rows);
            if (end % WIDTH > 0 && end < params.n) return;
#pragma unroll
            for (u32 i = 0; i < 2; i++) {
                const u32 row = chunk.across + sum_row(arch::lane(), 2 * i);
                const Span span = {chunk.batch, row, chunk.along / WIDTH, row < params.m};
                store_folded<4>(params, span, rows[i]);
            }
        });
    }
};
