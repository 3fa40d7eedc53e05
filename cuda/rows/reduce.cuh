// Reduces each segment to `params.k` columns of D: one number, or its best elements in order. After
// each round, only the thread whose element won looks through its own again.
#pragma once
#include "rows/segment.cuh"

// What this thread has of a segment, but only what is left after `last` unless it is the FIRST
// round.
template <bool FIRST>
DEVICE State look_through(const Params &params, const Segment &segment, const Run *values,
                          const Vector<i32, RUN> *indices, State last) {
    State own = nothing();
#pragma unroll
    for (u32 i = 0; i < RUNS; i++) {
        const u32 count = segment.run(params, i).count;
#pragma unroll
        for (u32 j = 0; j < RUN; j++) {
            const Value value = values[i].at[j];
            const i32 index = indices[i].at[j];
            // A segment that had too few elements for an earlier pass has left gaps.
            if (j < count && index >= 0 && (FIRST || is_left(last, value, index)))
                own = absorb(own, value, index);
        }
    }
    return own;
}

KERNEL(THREADS)(const GRID_CONSTANT Params params) {
    arch::follow_last_kernel();
    Segment::each<false>(params, [&](const Segment &segment) {
        Run values[RUNS];
        Vector<i32, RUN> indices[RUNS];
#pragma unroll
        for (u32 i = 0; i < RUNS; i++) indices[i] = indices_at<RUN>(params, segment.run(params, i));
        segment.load(params, values);
        State own = look_through<true>(params, segment, values, indices, nothing());
#pragma unroll 1
        for (u32 round = 0; round < params.k; round++) {
            const State all = merge_team(own, params.team);
            const Span span = segment.result(segment.index * params.k + round, 1);
            if (span.count > 0) {
                finish<1>(params, span, {{{{all.value}}}});
                store_index(params, span, all);
            }
            if (round + 1 < params.k && is_same(own, all))
                own = look_through<false>(params, segment, values, indices, all);
        }
    });
}
