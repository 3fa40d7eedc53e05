// The runs of a copy whose source is quantised weights.
#pragma once
#include "load/weights.cuh"

template <typename> DEVICE Vector<Sum, RUN> load_source(const Params &params, Span span, u32) {
    const u8 *row = row_of(params.a, span.batch, span.row);
    const auto weights = Weights<W>::fetch(params, row, u32(span.column), span.count > 0);
    Vector<Sum, RUN> run;
#pragma unroll
    for (u32 i = 0; i < RUN; i++) run.at[i] = weights.floats(i / 4).at[i % 4];
    return run;
}
