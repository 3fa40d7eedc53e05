// Turns squares in shared memory, so that both the loads and the stores run along rows.
#pragma once

static_assert(THREADS * RUNS * RUN == SIDE * SIDE, "the runs cover a square");
static_assert(CELL == 1 || CELL * Source::BITS == 32, "a packed cell is one word");

// A run of cells. Each packs the elements of CELL adjacent lines of the source.
DEVICE Vector<Sum, RUN> load_cells(const Params &params, u32 line, u32 position, u32 part) {
    Vector<Sum, RUN> cells = {};
#pragma unroll
    for (u32 i = 0; i < CELL; i++) {
        const Span span = span_within<RUN>(params.k, params.m, line * CELL + i, position);
        const auto run = load_run<Source, RUN>(params.a, span, part);
        if constexpr (CELL == 1) cells = run;
#pragma unroll
        for (u32 j = 0; CELL > 1 && j < RUN; j++)
            cells.at[j] =
                Sum(u32(cells.at[j]) | u32(u32(run.at[j]) & Source::MASK) << (i * Source::BITS));
    }
    return cells;
}

KERNEL(THREADS)(const GRID_CONSTANT Params params) {
    arch::follow_last_kernel();
    Sum *square = reinterpret_cast<Sum *>(arch::shared_memory());
    const u32 t = arch::thread_index(), squares_n = (params.n + SIDE - 1) / SIDE;
    const u32 count = (params.m + SIDE - 1) / SIDE * squares_n;
    for (u32 index = arch::block_index(); index < count; index += arch::block_count()) {
        const u32 m = index / squares_n * SIDE, n = index % squares_n * SIDE;
        Parts<Sum, RUN, SUM_PARTS> sums[RUNS];
#pragma unroll
        for (u32 part = 0; part < SUM_PARTS; part++) {
#pragma unroll
            for (u32 i = 0; i < RUNS; i++)
                sums[i].parts[part] =
                    load_cells(params, n + run_across(t, i), m + run_along(t, i), part);
            arch::barrier();
#pragma unroll
            for (u32 value = 0; value < RUNS * RUN; value++) {
                const u32 i = value / RUN, j = value % RUN;
                square[square_offset(run_across(t, i), run_along(t, i) + j)] =
                    sums[i].parts[part].at[j];
            }
            arch::barrier();
#pragma unroll
            for (u32 value = 0; value < RUNS * RUN; value++) {
                const u32 i = value / RUN, j = value % RUN;
                sums[i].parts[part].at[j] =
                    square[square_offset(run_along(t, i) + j, run_across(t, i))];
            }
        }
#pragma unroll
        for (u32 i = 0; i < RUNS; i++) {
            const u32 row = m + run_across(t, i), column = n + run_along(t, i);
            finish(params, span_within<RUN>(params.m, params.n, row, column), sums[i]);
        }
    }
}
