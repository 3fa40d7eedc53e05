// A block's slice of K, where no block waits for another: all of K, or one of a parallel split.
#pragma once
#include "order/work.cuh"

struct Slice {
    u32 index;

    DEVICE explicit Slice(const Params &) : index(SPLIT_K ? arch::slice_index() : 0) {}

    DEVICE void await_turn() const {}

    DEVICE void store(const Params &params, Span span, Vector<Sum, RUN> sums) const {
        store_sums(params, index, span, sums);
    }

    DEVICE void end_row(const Params &, const Work &, u32) const {}

    DEVICE void pass_turn(const Params &) const {}
};
