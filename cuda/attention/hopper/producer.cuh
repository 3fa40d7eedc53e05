// The first warpgroup. One thread works out what the block is to do, one starts TMA's loads, and
// two warps scrub the tiles of V.
#pragma once
#include "attention/hopper/pipeline.cuh"
#include "attention/scrub.cuh"

// A `Work` takes a chain of divisions and loads, as long as a whole tile does. So it is made ahead.
DEVICE void schedule(const Params &params) {
    each_index(params, [&](WorkRing works, u32 index) {
        const Work work(params, index);
        works.emptied().wait(works.parity ^ 1);
        *reinterpret_cast<Work *>(works.bytes()) = work;
        works.filled().arrive();
    });
}

// Fills the next stage with boxes of so many LINES. `locate` gives the place of each one's first.
template <typename X, u32 LINES, typename Stages, typename F>
DEVICE void load(Stages &ring, const arch::TensorMap &map, F locate) {
    ring.emptied().wait(ring.parity ^ 1);
    ring.filled().arrive_expecting(X::SIZE);
#pragma unroll 1
    for (u32 line = 0; line < X::LINES; line += LINES) {
        const Span span = locate(line);
#pragma unroll
        for (u32 column = 0; column < WIDTH; column += X::PANEL)
            arch::load_box(ring.address() + X::offset(line, column), map,
                           {column, span.row, span.batch}, ring.filled());
    }
    ring.advance();
}

DEVICE void produce(const Params &params, const Maps &maps) {
    QueryRing queries;
    KeyRing keys;
    ValueRing values;
    each_work<true>(params, [&](const Work &work) {
        const auto [first, end] = work.keys;
        if (first >= end) return;
        const Span rows = {params.queries.matrix(work.head), work.query + work.row, 0, 0};
        load<Q, BLOCK_M>(queries, maps.q, [&](u32) { return rows; });
        const KeyFinder in_k(params, work, params.keys), in_v(params, work, params.values);
        // A box past the end, where there may be no page, repeats the last.
        const u32 last = (end - 1) / BOX_LINES * BOX_LINES;
        // In the order of their use: each tile of K goes with the V before it.
#pragma unroll 1
        for (u32 key = first; key < end + BLOCK_N; key += BLOCK_N) {
            const auto of_k = [&](u32 line) {
                return in_k.find(params, work, min(key + line, last), 0);
            };
            const auto of_v = [&](u32 line) {
                return in_v.find(params, work, min(key - BLOCK_N + line, last), 0);
            };
            if (key < end) load<KV, BOX_LINES>(keys, maps.k, of_k);
            if (key > first) load<KV, BOX_LINES>(values, maps.v, of_v);
        }
    });
}

DEVICE void scrub_values(const Params &params, u32 warp) {
    constexpr u32 APART = 16 * 32 * SCRUBBERS;
    static_assert(KV::SIZE % APART == 0, "each thread has as many vectors");
    ValueRing values;
    each_work<false>(params, [&](const Work &work) {
#pragma unroll 1
        for (u32 key = work.keys.first; key < work.keys.end; key += BLOCK_N, values.advance()) {
            const bool sees_all = work.sees_all(params, key);
            values.filled().wait(values.parity);
            if (!sees_all) {
                u8 *own = values.bytes() + 16 * (32 * warp + arch::lane());
                u32 found = 0;
#pragma unroll 4
                for (u32 offset = 0; offset < KV::SIZE; offset += APART)
                    found |= carries(own + offset);
#pragma unroll 1
                for (u32 offset = 0; offset < KV::SIZE && found != 0; offset += APART)
                    scrub(own + offset);
                arch::publish_to_tma();
                found = arch::any_lane(found != 0);
                if (arch::lane() == 0) findings(values).at[warp] = found;
            }
            arch::sync_warp();
            if (arch::lane() == 0) scrubbed(values).arrive();
        }
    });
}
