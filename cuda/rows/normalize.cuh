// Softmax and the norms, which scale a row by its statistics. The operator's file says how to
// `measure` a thread's values, to `merge` two measures, and to normalize a value.
//
// A row that fits one team is read once. A longer one is read twice: one dispatch stores each
// segment's statistics, and the next one MERGES those and APPLIES them.
#pragma once
#include "rows/segment.cuh"

static_assert(sizeof(State) <= 4 * sizeof(Value), "statistics are stored as four columns");

// The `params.k` statistics of a row. Each warp merges them all, so that none waits for another.
DEVICE State merge_stored(const Params &params, const Segment &segment) {
    const u32 lanes = min(params.team, 32u);
    State own = nothing();
#pragma unroll 1
    for (u32 i = segment.lane % 32; segment.exists && i < params.k; i += lanes)
        own =
            merge(own, restored(stored_at<4>(params, Span{segment.batch, segment.row, 4 * i, 4})));
    return merge_lanes(own, lanes);
}

KERNEL(THREADS)(const GRID_CONSTANT Params params) {
    arch::follow_last_kernel();
    // What was measured last is still in the cache.
    Segment::each<MERGES>(params, [&](const Segment &segment) {
        Share values;
        segment.load(params, values.runs);
#pragma unroll
        for (u32 i = 0; i < RUNS; i++) values.counts[i] = segment.run(params, i).count;
        const State all =
            MERGES ? merge_stored(params, segment) : merge_team(measure(values), params.team);
        if constexpr (APPLIES) {
            const Value scale = scale_of(all, epsilon_at<1>(params, Span{}).at[0]);
#pragma unroll
            for (u32 i = 0; i < RUNS; i++) {
                Run &run = values.runs[i];
#pragma unroll
                for (u32 j = 0; j < RUN; j++)
                    run.at[j] = scalar::mul(centered(all, run.at[j]), scale);
                finish<RUN>(params, segment.run(params, i), {{run}});
            }
        } else {
            finish<4>(params, segment.result(4 * segment.index, 4), {{stored(all)}});
        }
    });
}
