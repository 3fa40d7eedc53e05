// Each row of a copy goes to the same row of D.
#pragma once

DEVICE Span source_of(const Params &params, u32 row, u32 column) {
    return span_within<RUN>(params.m, params.k, row, column);
}

DEVICE void put(const Params &params, u32 row, u32 column, Parts<Sum, RUN, SUM_PARTS> sums) {
    finish(params, span_within<RUN>(params.m, params.n, row, column), sums);
}
