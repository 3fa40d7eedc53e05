// A skinny kernel's thread's share of a tile of quantised weights: a run of each of four rows.
#pragma once
#include "load/streaming.cuh"
#include "load/weights.cuh"

template <bool EDGE> struct Patches {
    static_assert(W::RUN == 4 * PATCHES, "the patches are adjacent");
    Weights<W> lines[4];

    DEVICE Patches(const Params &params, const Work &work, u32 first) {
        const u32 t = arch::thread_index(), k = first + patch_k(t, 0);
#pragma unroll
        for (u32 line = 0; line < 4; line++) {
            const u32 row = min(work.n + patch_n(t, 0) + line, params.n - 1);
            lines[line] = Weights<W>::fetch(params, row_of(params.b, work.batch, row), k,
                                            !EDGE || k < work.k + work.depth);
        }
    }

    DEVICE Quad line(u32 i, u32 index) const { return lines[index].floats(i); }
};
