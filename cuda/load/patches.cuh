// A skinny kernel's thread's share of a tile of a dense B: PATCHES of four lines by four elements.
//
// B is given with its contiguous axis as columns: N × K if K_MAJOR, else K × N.
#pragma once
#include "load/streaming.cuh"

template <bool EDGE> struct Patches {
    Quad lines[PATCHES][4];

    DEVICE Patches(const Params &params, const Work &work, u32 first) {
        const u32 t = arch::thread_index(), n = work.n + patch_n(t, 0), end = work.k + work.depth;
#pragma unroll
        for (u32 value = 0; value < 4 * PATCHES; value++) {
            const u32 i = value / 4, line = value % 4, k = first + patch_k(t, i) + line;
            const Span along_n = span_within<4>(EDGE ? end : ~0u, params.n, k, n, work.batch);
            const Span span = K_MAJOR ? run_along_k<EDGE>(work, min(n + line, params.n - 1),
                                                          first + patch_k(t, 0), patch_k(0, i))
                                      : along_n;
            lines[i][line] = stream_run<FactorB>(params.b, span);
        }
    }

    DEVICE Quad line(u32 i, u32 index) const { return lines[i][index]; }
};
