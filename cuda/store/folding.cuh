// Where a tiled kernel's runs go if its rows are reduced. All that a thread drains in one step lies
// in one row, which a TEAM shares. D has a column for each tile, and K is never split.
#pragma once
#include "order/work.cuh"
#include "store/folded.cuh"

struct Slice {
    static constexpr u32 index = 0;
    State folded = nothing();

    DEVICE explicit Slice(const Params &) {}

    DEVICE void await_turn() const {}

    DEVICE void store(const Params &params, Span span, Vector<Sum, RUN> sums) {
        const auto results = epilogue<RUN>(params, span, {{sums}}).parts[0];
        const auto indices = indices_at<RUN>(params, span);
#pragma unroll
        for (u32 i = 0; i < RUN; i++) {
            if (i < span.count) folded = absorb(folded, results.at[i], indices.at[i]);
        }
    }

    DEVICE void end_row(const Params &params, const Work &work, u32 row) {
        const State all = merge_lanes(folded, TEAM);
        folded = nothing();
        if (arch::thread_index() % TEAM == 0 && row < params.m)
            store_folded(params, {work.batch, row, work.n / BLOCK_N, 1}, all);
    }

    DEVICE void pass_turn(const Params &) const {}
};
