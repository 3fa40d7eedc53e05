// The way from a run of complete sums into D.
#pragma once

template <u32 N> DEVICE Vector<Sum, N> add_sums(Vector<Sum, N> a, Vector<Sum, N> b) {
#pragma unroll
    for (u32 i = 0; i < N; i++) a.at[i] = scalar::add(a.at[i], b.at[i]);
    return a;
}

template <u32 N>
DEVICE void finish(const Params &params, Span span, Parts<Sum, N, SUM_PARTS> sums) {
    const auto results = epilogue(params, span, sums);
#pragma unroll
    for (u32 part = 0; part < RESULT_PARTS; part++)
        store_run<Output, N>(params.d, span, part, results.parts[part]);
}

// The real and imaginary sums of a complex product lie in alternate columns.
template <u32 N> DEVICE Parts<Sum, N / SUM_PARTS, SUM_PARTS> parts_of(Vector<Sum, N> run) {
    static_assert(N % SUM_PARTS == 0, "a run is whole elements");
    Parts<Sum, N / SUM_PARTS, SUM_PARTS> sums;
#pragma unroll
    for (u32 i = 0; i < N; i++) sums.parts[i % SUM_PARTS].at[i / SUM_PARTS] = run.at[i];
    return sums;
}

DEVICE Span elements_of(Span sums) {
    return {sums.batch, sums.row, sums.column / SUM_PARTS, sums.count / SUM_PARTS};
}

// The run at (row, column) of a matrix, cut to these extents. It may be empty.
template <u32 N>
DEVICE Span span_within(u32 rows, u32 columns, u32 row, u32 column,
                        u32 batch = arch::batch_index()) {
    return {batch, row, column, row < rows && column < columns ? min(columns - column, N) : 0};
}
