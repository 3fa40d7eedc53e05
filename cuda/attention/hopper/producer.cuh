// The first warpgroup. One thread starts TMA's loads, and three warps scrub the tiles of V.
#pragma once
#include "attention/hopper/pipeline.cuh"

// Fills the next stage with boxes of so many LINES. `locate` gives the place of each one's first.
template <typename X, u32 LINES, typename Stages, typename Layout, typename F>
DEVICE void load(Stages &ring, const arch::TensorMap &map, const Layout &tensor, F locate) {
    ring.emptied().wait(ring.parity ^ 1);
    ring.filled().arrive_expecting(X::SIZE);
#pragma unroll 1
    for (u32 line = 0; line < X::LINES; line += LINES) {
        const Span span = locate(line);
#pragma unroll
        for (u32 column = 0; column < WIDTH; column += X::PANEL) {
            const arch::Corner corner = {column, span.row, tensor.matrix(span.batch)};
            arch::load_box(ring.address() + X::offset(line, column), map, corner, ring.filled());
        }
    }
    ring.advance();
}

DEVICE void produce(const Params &params, const Maps &maps) {
    QueryRing queries;
    KeyRing keys;
    ValueRing values;
    each_work(params, [&](const Work &work) {
        const u32 tiles = work.tiles();
        const auto of_tile = [&](u32 tile) {
            return [&, tile](u32 line) {
                // A box past the end, where there may be no page, repeats the last.
                const u32 key = work.keys.first + tile * BLOCK_N + line;
                const u32 last = (work.keys.end - 1) / BOX_LINES * BOX_LINES;
                return work.place_of_key(params, PAGED ? min(key, last) : key, 0);
            };
        };
        if (tiles == 0) return;
        load<Q, BLOCK_M>(queries, maps.q, params.queries, [&](u32) { return work.place_of(params, 0, 0); });
        // In the order of their use: each tile of K goes with the V before it.
#pragma unroll 1
        for (u32 tile = 0; tile <= tiles; tile++) {
            if (tile < tiles) load<KV, BOX_LINES>(keys, maps.k, params.keys, of_tile(tile));
            if (tile > 0) load<KV, BOX_LINES>(values, maps.v, params.values, of_tile(tile - 1));
        }
    });
}

DEVICE void scrub_values(const Params &params, u32 warp) {
    ValueRing values;
    each_work(params, [&](const Work &work) {
#pragma unroll 1
        for (u32 key = work.keys.first; key < work.keys.end; key += BLOCK_N, values.advance()) {
            const bool sees_all = work.sees_all(params, key);
            values.filled().wait(values.parity);
            if (!sees_all) {
                bool found = false;
#pragma unroll 2
                for (u32 i = 32 * warp + arch::lane(); i < KV::SIZE / 16; i += 32 * SCRUBBERS)
                    found |= scrub(values.bytes() + 16 * i);
                arch::publish_to_tma();
                found = arch::any_lane(found);
                if (arch::lane() == 0) findings(values).at[warp] = found;
            }
            arch::sync_warp();
            if (arch::lane() == 0) scrubbed(values).arrive();
        }
    });
}
