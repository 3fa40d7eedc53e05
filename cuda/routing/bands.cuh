// Cuts groups of rows into bands of `height`, and lists each one's group, first row and end behind
// their count. The product has `batches` groups from `first_group` on.
#pragma once
#include "routing/ends.cuh"

DEVICE void list(const Params &params, u32 index, u32 group, u32 first, u32 end) {
    finish<4>(params, {0, index, 0, 4}, {{{{i32(group), i32(first), i32(end)}}}});
}

// Gives how many bands this thread's groups have. If it LISTS them, that is from entry `index` on.
template <bool LISTS>
DEVICE u32 cut(const Params &params, Vector<u32, 2> groups, u32 row, u32 index) {
    u32 count = 0;
    for (u32 group = groups.at[0]; group < groups.at[1]; group++) {
        const u32 end = max(end_of(params, group), row);
        const u32 own =
            group < params.first_group ? 0 : (end - row + params.height - 1) / params.height;
        for (u32 i = 0; LISTS && i < own; i++)
            list(params, index + count + i, group - params.first_group, row + i * params.height,
                 end);
        count += own, row = end;
    }
    return count;
}

KERNEL(THREADS)(const GRID_CONSTANT Params params) {
    arch::follow_last_kernel();
    const auto groups = share_of(params.first_group + params.batches);
    const u32 row = reach(params, groups).before;
    const Scan bands = scan<false>(cut<false>(params, groups, row, 0));
    cut<true>(params, groups, row, 1 + bands.before);
    if (arch::thread_index() == 0) list(params, 0, bands.all, 0, 0);
}
