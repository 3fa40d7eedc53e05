// Each row of a copy comes from the row of a table that its index names if it GATHERS, and else
// goes there. The indices are not trusted. A dispatch has `own_rows` of the table, from `first_row`
// on.
#pragma once

// A negative index is past the end of any table.
DEVICE u32 index_of(const Params &params, u32 row) {
    return u32(indices_at<1>(params, span_within<1>(params.m, 1, row, 0)).at[0]);
}

DEVICE Span in_table(const Params &params, u32 row, u32 column) {
    const u32 rows = row < params.m ? params.own_rows : 0;
    return span_within<RUN>(rows, params.n, index_of(params, row) - params.first_row, column);
}

DEVICE Span source_of(const Params &params, u32 row, u32 column) {
    if (GATHERS) return in_table(params, row, column);
    return span_within<RUN>(params.m, params.n, row, column);
}

// A scatter's epilogue has the rows of its input.
DEVICE void put(const Params &params, u32 row, u32 column, Parts<Sum, RUN, SUM_PARTS> sums) {
    // The first part of the table answers for the indices that no part has.
    const u32 index = index_of(params, row);
    const bool is_own = index - params.first_row < params.own_rows ||
                        (index >= params.all_rows && params.first_row == 0);
    const Span span = span_within<RUN>(is_own ? params.m : 0, params.n, row, column);
    const Span to = GATHERS ? span : in_table(params, row, column);
    const auto results = epilogue(params, span, sums);
#pragma unroll
    for (u32 part = 0; part < RESULT_PARTS; part++)
        store_run<Output, RUN>(params.d, to, part, results.parts[part]);
}
