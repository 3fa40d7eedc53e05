// The way from a row's reduction over one tile into D.
#pragma once
#include "rows/team.cuh"

// Stores what so many adjacent lanes have of a row in one element of D, and starts afresh.
template <u32 LANES> DEVICE void store_folded(const Params &params, Span span, State &own) {
    const State all = merge_lanes(own, LANES);
    own = nothing();
    if (arch::thread_index() % LANES > 0) return;
    store_run<Output, 1>(params.d, span, 0, {{all.value}});
    store_index(params, span, all);
}
