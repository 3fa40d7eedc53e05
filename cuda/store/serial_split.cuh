// A block's slice of K in a serial split. The blocks of one tile take turns to add to its partial
// sums, and the last applies the epilogue. Both of the tile's counters end at zero again.
#pragma once
#include "arch/turn.cuh"
#include "order/work.cuh"

struct Slice {
    u32 *counters;
    u32 index;

    // Slices are dealt in the order that blocks start, so a block waits only for ones that run.
    DEVICE explicit Slice(const Params &params) {
        const u64 first = params.turns.at(arch::batch_index(), arch::block_index(), 0);
        counters = reinterpret_cast<u32 *>(params.turns.data) + first;
        u32 *ticket = reinterpret_cast<u32 *>(arch::shared_memory());
        if (arch::thread_index() == 0) *ticket = arch::take_ticket(counters, params.slices - 1);
        arch::barrier();
        index = *ticket;
        arch::barrier();
    }

    // It takes effect at the next barrier.
    DEVICE void await_turn() const {
        if (arch::thread_index() == 0) arch::await_turn(counters + 1, index);
    }

    DEVICE void store(const Params &params, Span span, Vector<Sum, RUN> sums) const {
        if (index > 0) sums = add_sums(load_run<Partial, RUN>(params.partial, span, 0), sums);
        if (index + 1 < params.slices) store_run<Partial, RUN>(params.partial, span, 0, sums);
        else store_sums(params, 0, span, sums);
    }

    DEVICE void end_row(const Params &, const Work &, u32) const {}

    DEVICE void pass_turn(const Params &params) const {
        arch::barrier();
        if (arch::thread_index() == 0) arch::pass_turn(counters + 1, (index + 1) % params.slices);
    }
};
