// Row i of A makes row i of D, and all of that is stored. `order/irregular.cuh` is the other way.
#pragma once

DEVICE u32 row_of_a(const Params &, u32, u32 row) { return row; }
DEVICE u32 rows_of_a(const Params &params) { return params.m; }
DEVICE Span place_in_d(const Params &, Span span) { return span; }
DEVICE bool is_kept(const Params &, u32, u32) { return true; }

// Every product's sums leave through here. Those of a parallel split's slices lie below one
// another.
template <u32 N>
DEVICE void store_sums(const Params &params, u32 slice, Span span, Vector<Sum, N> run) {
    span.row += slice * params.m;
    finish(params, elements_of(span), parts_of(run));
}
