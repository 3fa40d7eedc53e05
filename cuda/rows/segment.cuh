// What a team takes: a row, or a segment of a long one, which it holds in registers.
#pragma once
#include "rows/team.cuh"

static_assert(THREADS % 32 == 0, "a block is whole warps");

using Run = Vector<Value, RUN>;

// They are numbered down the rows first, then along them, then through the batch.
struct Segment {
    u32 batch, row, index, lane;
    // A team past the last one has nothing to do, but must still come to the barriers.
    bool exists;

    static DEVICE u32 count(const Params &params) {
        return params.batches * params.slices * params.m;
    }

    // Calls `visit` with each of this thread's. All threads of a block make as many calls.
    template <bool BACKWARDS, typename F> static DEVICE void each(const Params &params, F visit) {
        // A division costs as much as a run of values, so most rows do without any.
        const u32 t = arch::thread_index(), shift = arch::popcount(params.team - 1);
        const u32 teams = THREADS >> shift, all = count(params);
#pragma unroll 1
        for (u32 first = arch::block_index() * teams; first < all;
             first += arch::block_count() * teams) {
            const u32 own = first + (t >> shift), number = BACKWARDS ? all - 1 - own : own;
            Segment segment = {0, number, 0, t & (params.team - 1), own < all};
            if (all > params.m) {
                const u32 line = number / params.m;
                segment.batch = line / params.slices;
                segment.row = number % params.m;
                segment.index = line % params.slices;
            }
            visit(segment);
        }
    }

    // This thread's i-th run. Those of a team's lanes are adjacent.
    DEVICE Span run(const Params &params, u32 i) const {
        const u32 column = ((index * RUNS + i) * params.team + lane) * RUN;
        return span_within<RUN>(exists ? params.m : 0, params.n, row, column, batch);
    }

    // The first lane alone stores the `width` columns of D from `column` on.
    DEVICE Span result(u32 column, u32 width) const {
        return {batch, row, column, exists && lane == 0 ? width : 0};
    }

    DEVICE void load(const Params &params, Run *runs) const {
#pragma unroll
        for (u32 i = 0; i < RUNS; i++) runs[i] = values_at<RUN>(params, run(params, i));
    }
};
