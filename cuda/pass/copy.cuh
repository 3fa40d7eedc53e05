// Copies and converts along rows. A thread loads all its runs before it stores the first.
// The files before this one say how a run is loaded, and which rows it comes from and goes to.
#pragma once

static_assert(RUN % 4 == 0, "a run is whole quads");

KERNEL(THREADS)(const GRID_CONSTANT Params params) {
    arch::follow_last_kernel();
    const u32 per_row = (params.n + RUN - 1) / RUN, stride = arch::block_count() * THREADS * RUNS;
    u32 first = arch::block_index() * THREADS * RUNS + arch::thread_index();
    for (; first < params.m * per_row; first += stride) {
        u32 rows[RUNS], columns[RUNS];
        Parts<Sum, RUN, SUM_PARTS> sums[RUNS];
#pragma unroll
        for (u32 i = 0; i < RUNS; i++) {
            rows[i] = (first + i * THREADS) / per_row;
            columns[i] = (first + i * THREADS) % per_row * RUN;
            const Span span = source_of(params, rows[i], columns[i]);
#pragma unroll
            for (u32 part = 0; part < SUM_PARTS; part++)
                sums[i].parts[part] = load_source<Source>(params, span, part);
        }
#pragma unroll
        for (u32 i = 0; i < RUNS; i++) put(params, rows[i], columns[i], sums[i]);
    }
}
