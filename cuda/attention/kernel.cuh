// Attention by warps, whose `score` and `accumulate` were included before this.
//
// Tiles of K and of V alternate in one ring of slots, with one barrier for each. For a few rows,
// the warps share the keys of a tile, and merge their results at the end.
#pragma once
#include "attention/scrub.cuh"

constexpr u32 SLOTS = 2 * STAGES, WARPS_N = BLOCK_N / WARP_N;
static_assert(THREADS == 32 * (BLOCK_M / WARP_M) * WARPS_N, "each warp has its part of a tile");
static_assert(ASYNC || STAGES == 1, "registers hold one tile on its way");

struct Ring {
    const Params &params;
    const Work &work;
    KeyFinder finders[2] = {{params, work, params.keys}, {params, work, params.values}};
    Copies<KV> copies = {};
    // The slot that is multiplied next, and the tile's first key.
    u32 slot = 0, key = work.keys.first;

    static DEVICE u8 *tile(u32 slot) { return arch::shared_memory() + Q::SIZE + slot * KV::SIZE; }

    // Starts the load that comes so many slots AHEAD of the current K.
    template <u32 AHEAD> DEVICE void request(u32 to) {
        const u32 first = key + AHEAD / 2 * BLOCK_N,
                  width = AHEAD % 2 ? params.value_width : params.k;
        // If it is in shared memory, it would be read again after each copy.
        const Work known = work;
        const auto locate = [&](u32 line) {
            const u32 own = first + line, last = known.keys.end - 1;
            return finders[AHEAD % 2].find(params, known, min(own, last), own <= last ? width : 0);
        };
        if (!PAGED && first + BLOCK_N <= known.keys.end) start<AHEAD % 2, true>(to, locate);
        else if (first < known.keys.end) start<AHEAD % 2, false>(to, locate);
        if constexpr (ASYNC) arch::commit_copies();
    }

    template <bool OF_VALUES, bool WHOLE, typename F> DEVICE void start(u32 to, F locate) {
        if constexpr (OF_VALUES) copies.start<WHOLE>(tile(to), params.values.flat(), locate);
        else copies.start<WHOLE>(tile(to), params.keys.flat(), locate);
    }

    template <u32 AHEAD = 0> DEVICE void fill() {
        request<AHEAD>(AHEAD);
        if constexpr (AHEAD + 2 < SLOTS) fill<AHEAD + 1>();
    }

    DEVICE u8 *take_keys() {
        copies.finish<SLOTS - 2>(tile(slot), params.keys);
        arch::barrier();
        request<SLOTS - 1>((slot + SLOTS - 1) % SLOTS);
        return tile(slot);
    }

    DEVICE u8 *take_values(Rows &rows, bool sees_all) {
        u8 *values = tile(slot + 1);
        copies.finish<SLOTS - 2>(values, params.values);
        if (sees_all) {
            arch::barrier();
        } else {
            u32 found = 0;
            copies.each(values, [&](u32, u8 *place) { found |= carries(place); });
            if (found != 0) copies.each(values, [](u32, u8 *place) { scrub(place); });
            if (arch::barrier_any(found != 0)) rows.note_scrubbed(key);
        }
        request<SLOTS>(slot);
        slot = slot + 2 == SLOTS ? 0 : slot + 2;
        key += BLOCK_N;
        return values;
    }
};

// Leaves the results of all warps with the first.
DEVICE void merge_warps(Rows &rows, u32 warp) {
    static_assert(WARPS_N == 1 || BLOCK_M == 16, "warps share either rows or keys");
    f32 *shares = reinterpret_cast<f32 *>(arch::shared_memory()) + arch::thread_index() % 32;
    const auto share = [&](u32 from, u32 r, u32 i) -> f32 & {
        return shares[32 * (((from - 1) * ROWS + r) * (SUMS / 2 + 2) + i)];
    };
    arch::barrier();
#pragma unroll
    for (u32 r = 0; r < ROWS && warp > 0; r++) {
        share(warp, r, 0) = rows.most[r], share(warp, r, 1) = rows.totals[r];
#pragma unroll
        for (u32 i = 0; i < SUMS / 2; i++) share(warp, r, 2 + i) = Rows::at(rows.sums, r, i);
    }
    arch::barrier();
#pragma unroll 1
    for (u32 from = 1; from < WARPS_N && warp == 0; from++) {
#pragma unroll
        for (u32 r = 0; r < ROWS; r++) {
            const f32 most = fmax(rows.most[r], share(from, r, 0));
            const f32 own = fast_exp((rows.most[r] - most) * rows.scale());
            const f32 other = fast_exp((share(from, r, 0) - most) * rows.scale());
            const auto merge = [&](f32 &sum, u32 i) {
                sum = sum * own + share(from, r, i) * other;
            };
            rows.most[r] = most;
            merge(rows.totals[r], 1);
#pragma unroll
            for (u32 i = 0; i < SUMS / 2; i++) merge(Rows::at(rows.sums, r, i), 2 + i);
        }
    }
}

// A warp of 32 rows needs every register, so there it lies behind the ring.
DEVICE const Work &kept(const Work &work) {
    if (TILES_M == 1) return work;
    Work &shared = *reinterpret_cast<Work *>(Ring::tile(SLOTS));
    if (arch::thread_index() == 0) shared = work;
    arch::barrier();
    return shared;
}

KERNEL(THREADS)(const GRID_CONSTANT Params params) {
    arch::follow_last_kernel();
    const Work made(params, params.first_block + arch::block_index());
    if (made.is_empty()) return;
    const Work &work = kept(made);
    const u32 warp = arch::thread_index() / 32;
    Rows rows(params, work, warp / WARPS_N * WARP_M, warp % WARPS_N * WARP_N);

    // Q's copies join the first group of K's.
    u8 *queries = arch::shared_memory();
    Copies<Q> copies;
    copies.start(queries, params.queries,
                 [&](u32 line) { return work.place_of(params, line, params.k); });
    if constexpr (!ASYNC) copies.finish<0>(queries, params.queries);
    Ring ring = {params, work};
    ring.fill();
#pragma unroll 1
    while (ring.key < work.keys.end) {
        const bool sees_all = work.sees_all(params, ring.key);
        Scores scores = {};
        score(scores, rows, queries, ring.take_keys());
        rows.adjust(scores, ring.key, sees_all);
        u8 *values = ring.take_values(rows, sees_all);
        const Step step = rows.raise(scores);
        rows.rescale(step);
        rows.exponentiate(scores, step);
        accumulate(rows, scores, values);
    }
    if constexpr (ASYNC) arch::wait_for_copies<0>();
    if constexpr (WARPS_N > 1) merge_warps(rows, warp);
    if (warp % WARPS_N == 0) rows.store();
}
