// What the orders of tiles share. The files before this one say which rows and elements there are.
#pragma once
#include "order/work.cuh"

// Whether any, and whether all, of a rectangle of sums is to be stored.
DEVICE bool is_touched(const Params &params, u32 m, u32 n, u32 height, u32 width) {
    return is_kept(params, m + height - 1, n / SUM_PARTS) ||
           is_kept(params, m, (n + width - 1) / SUM_PARTS);
}

DEVICE bool is_covered(const Params &params, u32 m, u32 n, u32 height, u32 width) {
    return is_kept(params, m + height - 1, n / SUM_PARTS) &&
           is_kept(params, m, (n + width - 1) / SUM_PARTS);
}

// The row of A to load for one of a tile's. Past any edge it is one that exists.
DEVICE u32 loaded_row(const Params &params, const Work &work, u32 in_tile) {
    const u32 row = row_of_a(params, work.batch, min(work.m + in_tile, work.end - 1));
    return GATHERS ? min(row, rows_of_a(params) - 1) : row;
}
