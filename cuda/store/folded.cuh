// The way from a row's reduction over one tile into D.
#pragma once

DEVICE void store_folded(const Params &params, Span span, State all) {
    store_run<Output, 1>(params.d, span, 0, {{all.value}});
    store_index(params, span, all);
}
