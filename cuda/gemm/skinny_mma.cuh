// A few rows by quantised weights, on tensor cores. It computes Dᵀ, so that the weights are the
// instruction's 16 rows, and are decoded straight into its fragments. Each warp has a part of K.
//
// An instruction pairs its operands by their places along K, and does not care what those are. So a
// lane takes a whole chunk of a row of weights, and the same 32 columns of a row of A.
#pragma once
#include "arch/copy.cuh"
#include "arch/mma.cuh"
#include "load/weights.cuh"
#include "order/grid.cuh"

constexpr u32 WARPS = THREADS / 32, WARP_K = 4 * W::RUN;
// A lane's rows of weights and of A. Each is one of eight that its warp loads at once.
constexpr u32 LINES = BLOCK_N / 8, ROWS = BLOCK_M / 8;
static_assert(WARPS * WARP_K == BLOCK_K && LINES % 2 == 0, "warps share K, and take all of N");

using Chunk = Weights<W>;
using Sums = f32[LINES / 2][ROWS][4];

struct Prefetch {
    template <typename P> DEVICE void operator()(P, const u8 *from) const {
        arch::prefetch_to_l2(from);
    }
};

// A lane's run of a row of A. Only at the EDGE does it test its columns, and has zeros from `end`
// on.
struct Row {
    using Layout = decltype(Params::a);
    u32 batch, row;
    const u8 *start;

    DEVICE Row() {}
    DEVICE Row(const Layout &a, u32 own_batch, u32 own_row)
        : batch(own_batch), row(own_row),
          start(a.data + byte_offset<FactorA>(a.index({batch, row, 0, 0}, 0))) {}

    template <bool EDGE>
    DEVICE void load(const Layout &a, u32 k, u32 end, Vector<u32, 4> *to) const {
#pragma unroll
        for (u32 i = 0; i < 4; i++) to[i] = {};
        if constexpr (Layout::ALIGNED) {
            const auto *from = reinterpret_cast<const Vector<u32, 4> *>(start + 2 * u64(k));
#pragma unroll
            for (u32 i = 0; i < 4; i++) {
                if (!EDGE || k + 8 * i < end) to[i] = from[i];
            }
        } else {
#pragma unroll
            for (u32 i = 0; i < W::RUN; i++) {
                if (EDGE && k + i >= end) continue;
                const u32 bits = load_bits<FactorA>(a, a.index({batch, row, k, W::RUN}, i));
                to[i / 8].at[i % 8 / 2] |= bits << i % 2 * 16;
            }
        }
    }
};

DEVICE void multiply(const Chunk *chunks, const Vector<u32, 4> (*a)[4], Sums &sums) {
    using Mma = arch::Mma<16, 8, STEP_K, FactorA, FactorA, F32>;
#pragma unroll
    for (u32 value = 0; value < 8 * LINES / 2; value++) {
        const u32 j = value / (LINES / 2), tile = value % (LINES / 2);
        const auto upper = chunks[2 * tile].quad(j), lower = chunks[2 * tile + 1].quad(j);
        const u32 weights[] = {upper.at[0], lower.at[0], upper.at[1], lower.at[1]};
#pragma unroll
        for (u32 row = 0; row < ROWS; row++) {
#pragma unroll
            for (u32 half = 0; half < 16 / STEP_K; half++)
                Mma::run(sums[tile][row], weights + 2 * half, a[row][j / 2].at + j % 2 * 2 + half);
        }
    }
}

// Adds the warps' sums, in a fixed order.
DEVICE void store_tile(const Params &params, const Work &work, const Sums &sums) {
    // Four more sums to a row spread a warp's stores over the banks.
    constexpr u32 PITCH = BLOCK_N + 4, LAYER = BLOCK_M * PITCH;
    f32 *shares = reinterpret_cast<f32 *>(arch::shared_memory());
    const u32 t = arch::thread_index(), own = t / 32 * LAYER + t % 4 * 2 * PITCH + t % 32 / 4;
#pragma unroll
    for (u32 value = 0; value < LINES / 2 * ROWS * 4; value++) {
        const u32 i = value % 4, row = value / 4 % ROWS, tile = value / 4 / ROWS;
        shares[own + (8 * row + i % 2) * PITCH + 16 * tile + i / 2 * 8] = sums[tile][row][i];
    }
    arch::barrier();
#pragma unroll 1
    for (u32 i = 4 * t; i < BLOCK_M * BLOCK_N; i += 4 * THREADS) {
        const u32 row = i / BLOCK_N, column = i % BLOCK_N;
        const Span span =
            span_within<4>(work.end, params.n, work.m + row, work.n + column, work.batch);
        if (span.count == 0) continue;
        const auto *first = reinterpret_cast<const Vector<f32, 4> *>(shares + row * PITCH + column);
        Vector<f32, 4> run = {};
#pragma unroll
        for (u32 warp = 0; warp < WARPS; warp++) run = add_sums(run, first[warp * LAYER / 4]);
        store_sums(params, work.slice, span, run);
    }
}

struct Lane {
    const Params &params;
    // Its column in the next step, and where the slice ends.
    u32 k, end;
    const u8 *lines[LINES];
    Row rows[ROWS];
    Chunk next[LINES];
    Sums sums = {};

    // Past an edge of M or N, loads repeat the last row: that only feeds outputs never stored.
    DEVICE Lane(const Params &all, const Work &work) : params(all), end(work.k + work.depth) {
        const u32 t = arch::thread_index(), line = t % 32 / 4;
        k = work.k + t / 32 * WARP_K + t % 4 * W::RUN;
#pragma unroll
        for (u32 i = 0; i < LINES; i++)
            lines[i] = row_of(params.b, work.batch, min(work.n + 8 * i + line, params.n - 1));
#pragma unroll
        for (u32 i = 0; i < ROWS; i++)
            rows[i] = {params.a, work.batch, loaded_row(params, work, 8 * i + line)};
    }

    DEVICE void prefetch() const {
#pragma unroll
        for (u32 i = 0; i < LINES && k < end; i++)
            Chunk::each_piece(params, lines[i], params.first_k + k, Prefetch{});
    }

    template <bool EDGE> DEVICE void fetch() {
#pragma unroll
        for (u32 i = 0; i < LINES; i++) {
            next[i] = {{}, params.first_k + k};
            if (!EDGE || k < end) Chunk::each_piece(params, lines[i], next[i].k, next[i]);
        }
    }

    // Unless this is at the EDGE, the next step too lies within the slice.
    template <bool EDGE> DEVICE void step() {
        Vector<u32, 4> a[ROWS][4];
#pragma unroll
        for (u32 i = 0; i < ROWS; i++) rows[i].load<EDGE>(params.a, k, end, a[i]);
        Chunk chunks[LINES];
#pragma unroll
        for (u32 i = 0; i < LINES; i++) chunks[i] = next[i];
        k += BLOCK_K;
        fetch<EDGE>();
        multiply(chunks, a, sums);
    }
};

KERNEL(THREADS)(const GRID_CONSTANT Params params) {
    if (is_spare_block(params)) return;
    const Work work = work_of_block(params, arch::slice_index());
    Lane lane(params, work);
    // The cache is coherent, so it may be filled while the last kernel still runs. Going on
    // with that in the loop would take half as long again.
    lane.prefetch();
    arch::follow_last_kernel();

    lane.fetch<true>();
    u32 first = work.k + arch::thread_index() / 32 * WARP_K;
#pragma unroll 1
    for (; first + BLOCK_K + WARP_K <= lane.end; first += BLOCK_K) lane.step<false>();
#pragma unroll 1
    for (; first < lane.end; first += BLOCK_K) lane.step<true>();
    store_tile(params, work, lane.sums);
}
