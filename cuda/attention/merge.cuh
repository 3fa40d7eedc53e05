// Joins the slices of each row, in a fixed order. A team of lanes takes a run of four columns.
#pragma once
#include "attention/finish.cuh"
#include "rows/lanes.cuh"

struct State {
    Statistics statistics;
    Vector<f32, 4> sums;
};

DEVICE State merge(State a, State b) {
    const f32 most = fmax(a.statistics.most, b.statistics.most);
    const f32 of_a = fast_exp(a.statistics.most - most), of_b = fast_exp(b.statistics.most - most);
#pragma unroll
    for (u32 i = 0; i < 4; i++) {
        b.sums.at[i] *= of_b;
        a.sums.at[i] = fma(a.sums.at[i], of_a, b.sums.at[i]);
    }
    return {{most, a.statistics.total * of_a + b.statistics.total * of_b}, a.sums};
}

DEVICE State merge_lanes(State own, u32 team) {
    const f32 most = max_of_lanes(own.statistics.most, team);
    const f32 factor = fast_exp(own.statistics.most - most);
#pragma unroll
    for (u32 i = 0; i < 4; i++) own.sums.at[i] = sum_of_lanes(own.sums.at[i] * factor, team);
    return {{most, sum_of_lanes(own.statistics.total * factor, team)}, own.sums};
}

KERNEL(THREADS)(const GRID_CONSTANT Params params) {
    arch::follow_last_kernel();
    const u32 pitch = slice_pitch(params), runs = pitch / 4 - 1, t = arch::thread_index();
    const u32 index =
        (params.first_block + arch::block_index()) * (THREADS / params.team) + t / params.team;
    const u32 last = params.batches * params.heads * params.m * runs - 1, own = min(index, last);
    const u32 batch = own / runs / params.m, row = own / runs % params.m, column = own % runs * 4;

    State state = {{LOWEST, 0}, {}};
#pragma unroll 4
    for (u32 slice = t % params.team; slice < params.slices; slice += params.team) {
        const auto found = stored_at<4>(params, Span{batch, row, (slice + 1) * pitch - 4, 4});
        const auto sums = stored_at<4>(params, Span{batch, row, slice * pitch + column, 4});
        state = merge(state, {{found.at[0], found.at[1]}, sums});
    }
    state = merge_lanes(state, params.team);
    if (index > last || t % params.team != 0) return;
    const Span span = {batch, row, column, min(params.value_width - column, 4u)};
    const f32 factor = end_row(params, span, state.statistics, column == 0);
    finish<4>(params, span, {{mul_f32(state.sums, splat<4>(factor))}});
}
