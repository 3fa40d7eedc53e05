// Sorts M tokens' K choices of N experts, stably. Block e places those of expert e, and block N
// those that name none. Each counts what goes before its own, so none waits for another.
#pragma once
#include "routing/scan.cuh"

DEVICE Span choice_at(const Params &params, u32 index) {
    return {0, index / params.k, index % params.k, 1};
}

DEVICE u32 expert_of(const Params &params, Span choice) {
    return min(u32(indices_at<1>(params, choice).at[0]), params.n);
}

KERNEL(THREADS)(const GRID_CONSTANT Params params) {
    arch::follow_last_kernel();
    const u32 expert = arch::block_index();
    const auto own = share_of(params.m * params.k);
    u32 earlier = 0, equal = 0;
#pragma unroll 4
    for (u32 index = own.at[0]; index < own.at[1]; index++) {
        const u32 chosen = expert_of(params, choice_at(params, index));
        earlier += chosen < expert, equal += chosen == expert;
    }
    const u32 start = scan<false>(earlier).all;
    const Scan ranks = scan<false>(equal);
    const bool exists = expert < params.n;
    if (arch::thread_index() == 0 && exists)
        store_run<I32, 1>(params.ends, {0, 0, expert, 1}, 0, {{i32(start + ranks.all)}});
    for (u32 index = own.at[0], row = start + ranks.before; equal > 0; index++) {
        const Span choice = choice_at(params, index);
        if (expert_of(params, choice) != expert) continue;
        finish<1>(params, {0, 0, row, 1}, {{{{exists ? i32(choice.row) : -1}}}});
        store_run<I32, 1>(params.indices, choice, 0, {{exists ? i32(row) : -1}});
        row++, equal--;
    }
}
