// Where groups end, within the M rows from `first_row` on that a dispatch has. The ends are not
// trusted. A group starts at the greatest end before it, so no two share a row.
#pragma once
#include "routing/scan.cuh"

DEVICE u32 end_of(const Params &params, u32 group) {
    const i32 end = indices_at<1>(params, Span{0, 0, group, 1}).at[0];
    return end < i32(params.first_row) ? 0 : min(u32(end) - params.first_row, params.m);
}

// The greatest end before this thread's groups, and of all.
DEVICE Scan reach(const Params &params, Vector<u32, 2> groups) {
    u32 greatest = 0;
    for (u32 group = groups.at[0]; group < groups.at[1]; group++)
        greatest = max(greatest, end_of(params, group));
    return scan<true>(greatest);
}
