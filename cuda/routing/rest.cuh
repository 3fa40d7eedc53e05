// Stores zeros in the rows of D that none of the `batches` groups has. Mostly there are none.
#pragma once
#include "routing/ends.cuh"

KERNEL(THREADS)(const GRID_CONSTANT Params params) {
    arch::follow_last_kernel();
    u32 row = reach(params, share_of(params.batches)).all + arch::block_index();
    for (; row < params.m; row += arch::block_count()) {
        for (u32 column = 4 * arch::thread_index(); column < params.n; column += 4 * THREADS)
            finish<4>(params, span_within<4>(params.m, params.n, row, column, 0), {});
    }
}
