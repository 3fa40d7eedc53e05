// Adds the slices of a split product, in a fixed order. WAYS threads share a run: each adds every
// WAYS-th slice, and the first adds their sums.
#pragma once

static_assert(THREADS % WAYS == 0, "each run has all its threads in one block");

using Sums = Parts<Sum, RUN, SUM_PARTS>;

// The slices' rows are aligned and padded, so a run of all its parts is whole vectors.
DEVICE Sums add_slices(const Params &params, Span span, u32 first) {
    using Run = Vector<Sum, RUN * SUM_PARTS>;
    constexpr u32 PER_VECTOR = 16 / sizeof(Sum);
    const Sum *slices = reinterpret_cast<const Sum *>(params.a.data) + params.a.index(span, 0);
    const u64 stride = params.m * params.a.row_stride;
    Run run = {};
#pragma unroll 8
    for (u32 slice = first; slice < params.slices; slice += WAYS) {
#pragma unroll
        for (u32 i = 0; i < RUN * SUM_PARTS; i += PER_VECTOR) {
            if (i >= span.count * SUM_PARTS) continue;
            const auto terms =
                *reinterpret_cast<const Vector<Sum, PER_VECTOR> *>(slices + slice * stride + i);
#pragma unroll
            for (u32 j = 0; j < PER_VECTOR; j++)
                run.at[i + j] = scalar::add(run.at[i + j], terms.at[j]);
        }
    }
    Sums sums;
#pragma unroll
    for (u32 i = 0; i < RUN * SUM_PARTS; i++)
        sums.parts[i % SUM_PARTS].at[i / SUM_PARTS] = run.at[i];
    return sums;
}

KERNEL(THREADS)(const GRID_CONSTANT Params params) {
    arch::follow_last_kernel();
    constexpr u32 RUNS = THREADS / WAYS;
    Sums *shares = reinterpret_cast<Sums *>(arch::shared_memory());
    const u32 t = arch::thread_index(), per_row = (params.n + RUN - 1) / RUN;
    const u32 stride = arch::block_count() * RUNS;
    for (u32 first = arch::block_index() * RUNS; first < params.m * per_row; first += stride) {
        const u32 index = first + t % RUNS;
        const Span span =
            span_within<RUN>(params.m, params.n, index / per_row, index % per_row * RUN);
        Sums sums = add_slices(params, span, t / RUNS);
        if constexpr (WAYS > 1) {
            arch::barrier();
            shares[t] = sums;
            arch::barrier();
            if (t >= RUNS) continue;
#pragma unroll
            for (u32 share = SUM_PARTS; share < WAYS * SUM_PARTS; share++) {
                const u32 way = share / SUM_PARTS, part = share % SUM_PARTS;
                sums.parts[part] = add_sums(sums.parts[part], shares[way * RUNS + t].parts[part]);
            }
        }
        finish(params, span, sums);
    }
}
