// Each row of D is a weighted sum of the `slices` rows of a table that its indices name, in their
// order. The indices are not trusted. A dispatch has `own_rows` of the table, from `first_row` on.
#pragma once

KERNEL(THREADS)(const GRID_CONSTANT Params params) {
    arch::follow_last_kernel();
    const u32 per_row = (params.n + RUN - 1) / RUN, stride = arch::block_count() * THREADS;
    u32 index = arch::block_index() * THREADS + arch::thread_index();
    for (; index < params.m * per_row; index += stride) {
        const u32 row = index / per_row, column = index % per_row * RUN;
        Vector<Sum, RUN> sums = {};
#pragma unroll 4
        for (u32 term = 0; term < params.slices; term++) {
            const Span entry = {arch::batch_index(), row, term, 1};
            const u32 named = u32(indices_at<1>(params, entry).at[0]) - params.first_row;
            const Span span = span_within<RUN>(params.own_rows, params.n, named, column);
            const Sum given = values_at<1>(params, entry).at[0],
                      weight = span.count > 0 ? given : 0;
            const auto run = load_source<Source>(params, span, 0);
#pragma unroll
            for (u32 i = 0; i < RUN; i++) sums.at[i] = fma(weight, run.at[i], sums.at[i]);
        }
        finish<RUN>(params, span_within<RUN>(params.m, params.n, row, column), {{sums}});
    }
}
