// One thread keeps the ring full, or its whole warpgroup if the kernel FEEDS. It runs ahead into
// the next tile while the last is stored.
#pragma once
#include "gemm/hopper/pipeline.cuh"

// Where a factor's tiles start, and how many rows it has.
struct Strip {
    u32 batch, mn, extent;
};

// The SHARERS blocks that need the same tile of X each load a share of its lines. This is where
// that starts in one panel.
template <typename X, u32 SHARERS>
DEVICE arch::Corner corner_of(Strip strip, u32 k, u32 share, u32 panel) {
    static_assert(X::LINES % SHARERS == 0, "the shares are equal");
    const u32 along = panel * X::PANEL, across = share * (X::LINES / SHARERS);
    u32 mn = strip.mn + (X::K_MAJOR ? across : along);
    // A box past the edge only feeds outputs that are never stored, and any other is faster.
    // The producer has the registers to keep only so many corners.
    if (DENSE && X::PANELS <= 8 && mn >= strip.extent) mn = 0;
    if (X::K_MAJOR) return {k + along, mn, strip.batch};
    return {mn, k + across, strip.batch};
}

// It goes to all `ranks`.
template <typename X, u32 SHARERS>
DEVICE void load_tile(const arch::TensorMap &map, Cursor to, Strip strip, u32 k, u32 share,
                      u32 ranks) {
#pragma unroll
    for (u32 panel = 0; panel < X::PANELS; panel++) {
        const u32 address = to.address() + X::BASE + panel * X::PANEL_BYTES +
                            share * (X::LINES / SHARERS) * X::LINE_BYTES;
        const arch::Corner corner = corner_of<X, SHARERS>(strip, k, share, panel);
        if constexpr (SHARERS == 1) arch::load_box(address, map, corner, to.filled());
        else arch::multicast_box(address, map, corner, to.filled(), u16(ranks));
    }
}

// Filling lines with zeros is slower than loading them, so a box of rows is cut to the tensor's
// height. What then stays in the stage only feeds outputs that are never stored.
template <typename X> DEVICE u32 tile_bytes(u32 rows) {
    return X::PANELS * X::LINE_BYTES * (X::SHRINKS ? min(rows, X::LINES) : X::LINES);
}

// The map of a factor that is broadcast has one matrix.
template <typename Layout> DEVICE u32 mapped_matrix(const Layout &factor, const Work &work) {
    return factor.batch_stride == 0 ? 0 : factor.matrix(work.batch);
}

DEVICE Strip strip_of_a(const Params &params, const Work &work) {
    return {mapped_matrix(params.a, work), work.m, params.m};
}

DEVICE Strip strip_of_b(const Params &params, const Work &work) {
    return {mapped_matrix(params.b, work), work.n, params.n};
}

// The tiles of an A that is a matrix. `im2col.cuh` has the other kind.
struct MatrixTiles {
    Strip strip;

    DEVICE MatrixTiles(const Params &params, const Work &work) : strip(strip_of_a(params, work)) {}

    DEVICE void load(const arch::TensorMap &map, Cursor to, u32 k, u32 ranks) const {
        load_tile<A, CLUSTER_N>(map, to, strip, k, rank_n(), ranks);
    }
};
struct Im2colTiles;

// Of the first few stages, every `apart`-th from the `first` on. More would delay the loads.
template <typename X, u32 SHARERS>
DEVICE void prefetch_tiles(const arch::TensorMap &map, const Work &work, Strip strip, u32 share,
                           u32 first, u32 apart) {
    const u32 end = min(work.k_tiles, apart == 1 ? 2 : 4u);
#pragma unroll 1
    for (u32 tile = first; tile < end; tile += apart) {
#pragma unroll
        for (u32 panel = 0; panel < X::PANELS; panel++)
            arch::prefetch_box(map,
                               corner_of<X, SHARERS>(strip, work.k + tile * BLOCK_K, share, panel));
    }
}

// The first stages can be on their way from memory while the last kernel ends. The blocks that need
// the same ones share them out, as asking twice takes as long as loading.
DEVICE void prefetch_stages(const Params &params, const Maps &maps, const Work &work) {
    prefetch_tiles<A, CLUSTER_N>(maps.a, work, strip_of_a(params, work), rank_n(),
                                 work.n / CLUSTER_WIDTH, tiles_in(params.n, CLUSTER_WIDTH));
    prefetch_tiles<B, CLUSTER_M>(maps.b, work, strip_of_b(params, work), rank_m(),
                                 work.m / CLUSTER_HEIGHT, tiles_in(params.m, CLUSTER_HEIGHT));
}

// From `feeder.cuh`.
template <typename P> struct Feeder;

struct NoFeeder {
    DEVICE NoFeeder(const Params &, const Work &) {}
    DEVICE void feed(Cursor, u32) const {}
};

// The thread that `leads` starts TMA's loads.
DEVICE void produce(const Params &params, const Maps &maps, bool leads) {
    constexpr u32 FIRST_COLUMN = (1 << CLUSTER_M) - 1,
                  FIRST_ROW = ((1 << CLUSTER) - 1) / FIRST_COLUMN;
    const u32 row = FIRST_ROW << rank_m(), column = FIRST_COLUMN << (rank_n() * CLUSTER_M);
    if (leads && params.k > 0) {
        if constexpr (!GATHERS) arch::prefetch(maps.a);
        if constexpr (!DECODES) arch::prefetch(maps.b);
    }
    const u32 bytes =
        (GATHERS ? 0 : tile_bytes<A>(params.m)) + (DECODES ? 0 : tile_bytes<B>(params.n));
    Queue queue(params);
    Work work;
    bool more = queue.take(work);
    if (DENSE && more) prefetch_stages(params, maps, work);
    arch::follow_last_kernel();

    Cursor cursor;
    for (; more; more = queue.take(work)) {
        Choose<CONVOLVES, Im2colTiles, MatrixTiles>::Type a(params, work);
        const Strip b = strip_of_b(params, work);
        const Choose<FEEDS, Feeder<Params>, NoFeeder>::Type feeder(params, work);
#pragma unroll 1
        for (u32 tile = 0, k = work.k; tile < work.k_tiles;
             tile++, k += BLOCK_K, cursor.advance()) {
            cursor.emptied().wait(cursor.parity ^ 1);
            if (leads) {
                cursor.filled().arrive_expecting(bytes);
                if constexpr (!GATHERS) a.load(maps.a, cursor, k, row);
                if constexpr (!DECODES)
                    load_tile<B, CLUSTER_M>(maps.b, cursor, b, k, rank_m(), column);
            }
            feeder.feed(cursor, k);
        }
    }
    if constexpr (FEEDS) arch::commit_copies(), arch::wait_for_copies<0>();
    // The other blocks' consumers arrive at this block's barriers, so it must outlast them.
    for (u32 stage = 0; CLUSTER > 1 && stage < STAGES; stage++, cursor.advance())
        cursor.emptied().wait(cursor.parity ^ 1);
}
