// The loader of a tiled kernel's B, if that is quantised. It fetches runs of weights as they are
// stored, and each becomes several of the thread's copies as it is stashed.
#pragma once
#include "load/weights.cuh"
#include "order/work.cuh"

template <typename X> struct WeightLoader {
    using Operand = X;
    using Copy = Weights<W>;
    static constexpr bool REARRANGES = true;
    static constexpr u32 PER_FETCH = W::RUN / X::VECTOR, FETCHES = X::COPIES / PER_FETCH;

    const Params &params;
    const u8 *rows[FETCHES];
    // This thread's column in the next tile and in the last, and where the slice of K ends.
    u32 k, edge, end;

    DEVICE WeightLoader(const Params &all, const Work &work)
        : params(all), k(work.k + X::copy_k(arch::thread_index(), 0)),
          edge(k + (work.k_tiles - 1) * BLOCK_K), end(work.k + work.depth) {
#pragma unroll
        for (u32 i = 0; i < FETCHES; i++) {
            const u32 row = work.n + X::copy_mn(arch::thread_index(), i * PER_FETCH);
            rows[i] = row_of(params.b, work.batch, min(row, params.n - 1));
        }
    }

    DEVICE Copy fetch_edge(u32 i) const {
        const u32 column = edge + X::copy_k(0, i * PER_FETCH);
        return Copy::fetch(params, rows[i], column, column < end);
    }

    DEVICE void fetch(u32 i, bool wanted, Copy &copy) const {
        copy = Copy::fetch(params, rows[i], k + X::copy_k(0, i * PER_FETCH), wanted);
    }

    DEVICE void advance() { k += BLOCK_K; }

    static DEVICE Vector<u32, 4> stashed(const Copy *fetched, u32 i) {
        return fetched[i / PER_FETCH].vector(i % PER_FETCH);
    }
};
