// The rows of A may go through indices if the kernel GATHERS, and those of D if it SCATTERS. No
// index is trusted. Only the LOWER or the UPPER triangle of D may be stored.
#pragma once

// A negative index is past the end of any table.
DEVICE u32 row_of_a(const Params &params, u32 batch, u32 row) {
    return GATHERS ? u32(gathered_at<1>(params, Span{batch, row, 0, 1}).at[0]) : row;
}

DEVICE u32 rows_of_a(const Params &params) { return GATHERS ? params.all_rows : params.m; }

// It is empty unless it lies in the `own_rows` of D that this dispatch has, from `first_row` on.
DEVICE Span place_in_d(const Params &params, Span span) {
    if (!SCATTERS) return span;
    const Span entry = {span.batch, span.row, 0, span.count > 0};
    const u32 row = u32(scattered_at<1>(params, entry).at[0]) - params.first_row;
    return {span.batch, row, span.column, row < params.own_rows ? span.count : 0};
}

// The row in which an element's column meets the diagonal. It may lie outside D.
DEVICE i64 on_diagonal(const Params &params, u32 column) {
    return i64(column) - i32(params.diagonal);
}

DEVICE bool is_kept(const Params &params, u32 row, u32 column) {
    return LOWER ? row >= on_diagonal(params, column)
                 : !UPPER || row <= on_diagonal(params, column);
}

// As in `order/regular.cuh`. Loaders may have taken any row for one that A lacks.
template <u32 N>
DEVICE void store_sums(const Params &params, u32 slice, Span span, Vector<Sum, N> run) {
    if (GATHERS && row_of_a(params, span.batch, span.row) >= rows_of_a(params)) run = {};
    span = elements_of(span);
    const u32 row = span.row, first = u32(span.column);
    span.row += slice * params.m;
    const auto results = epilogue(params, span, parts_of(run));
    const Span to = place_in_d(params, span);
    constexpr u32 WIDTH = N / SUM_PARTS;
    const bool is_whole = is_kept(params, row, first) && is_kept(params, row, first + WIDTH - 1);
#pragma unroll
    for (u32 part = 0; part < RESULT_PARTS; part++) {
        if (is_whole) store_run<Output, WIDTH>(params.d, to, part, results.parts[part]);
#pragma unroll
        for (u32 i = 0; i < WIDTH && !is_whole; i++) {
            if (i < to.count && is_kept(params, row, first + i))
                store_bits<Output>(params.d, params.d.index(to, i) + part,
                                   Output::encode(results.parts[part].at[i]));
        }
    }
}
