// Copies and converts along rows. A thread loads all its runs before it stores the first.
// The file before this one says which rows they come from and go to.
#pragma once

static_assert(RUN % 4 == 0, "a run is whole quads");

// Narrow elements that are contiguous but not aligned are shifted out of the words around them.
template <typename T>
DEVICE Vector<Sum, RUN> load_source(const Params &params, Span span, u32 part) {
    if constexpr (T::BITS < 32 && RUN >= T::PER_WORD) {
        constexpr u32 WORDS = RUN / T::PER_WORD;
        const u64 first = params.a.index(span, 0);
        if (span.count == RUN && params.a.is_contiguous(span) && first % RUN != 0) {
            const u32 *words = reinterpret_cast<const u32 *>(params.a.data) + first / T::PER_WORD;
            const u32 shift = first % T::PER_WORD * T::BITS;
            u32 around[WORDS + 1];
#pragma unroll
            for (u32 i = 0; i <= WORDS; i++) around[i] = i < WORDS || shift > 0 ? words[i] : 0;
#pragma unroll
            for (u32 i = 0; i < WORDS; i++)
                around[i] = u32((u64(around[i + 1]) << 32 | around[i]) >> shift);
            Vector<Sum, RUN> run;
#pragma unroll
            for (u32 i = 0; i < RUN; i++) run.at[i] = unpack<T>(around, i);
            return run;
        }
    }
    return load_run<T, RUN>(params.a, span, part);
}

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
        for (u32 i = 0; i < RUNS; i++)
            finish(params, target_of(params, rows[i], columns[i]), sums[i]);
    }
}
