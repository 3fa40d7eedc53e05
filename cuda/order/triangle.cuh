// The tiles that touch a triangle, for persistent blocks. If they passed over the others of a
// `Rectangle`, some would be left with far more than their share.
#pragma once
#include "order/persistent.cuh"

// It goes through sweeps of SWEEP rows of tiles, column by column, as a `Rectangle` does.
struct Trapezoid {
    u32 tiles_m, tiles_n, count = 0;
    // The first row of the sweep that it has reached, its column there, and the tiles before that.
    u32 top = 0, column = 0, passed = 0;

    // The first of those tiles of a column that lie between two rows, and their number.
    static DEVICE Vector<u32, 2> run_of(const Params &params, u32 column, u32 first, u32 end) {
        const u32 edge = (column * CLUSTER_WIDTH + (UPPER ? CLUSTER_WIDTH - 1 : 0)) / SUM_PARTS;
        const i64 row = on_diagonal(params, edge) + (UPPER ? CLUSTER_HEIGHT : 0);
        const u32 bound = min(max(row < 0 ? 0 : u32(row) / CLUSTER_HEIGHT, first), end);
        return {{LOWER ? bound : first, LOWER ? end - bound : bound - first}};
    }

    DEVICE explicit Trapezoid(const Params &params)
        : tiles_m(tiles_in(params.m, CLUSTER_HEIGHT)), tiles_n(tiles_in(params.n, CLUSTER_WIDTH)) {
#pragma unroll 1
        for (u32 own = 0; own < tiles_n; own++) count += run_of(params, own, 0, tiles_m).at[1];
    }

    // It walks on from the last, or starts again for another matrix.
    DEVICE Vector<u32, 2> nth(const Params &params, u32 index) {
        if (index < passed) top = column = passed = 0;
#pragma unroll 1
        for (;;) {
            const auto run = run_of(params, column, top, min(top + SWEEP, tiles_m));
            if (index - passed < run.at[1]) return {{run.at[0] + index - passed, column}};
            passed += run.at[1];
            if (++column == tiles_n) column = 0, top += SWEEP;
        }
    }
};
