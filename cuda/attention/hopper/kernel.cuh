// Hopper's attention. Each warpgroup of consumers has 64 rows.
//
// The softmax hides behind the tensor cores in two ways. A warpgroup starts one tile's Q·Kᵀ
// together with the last tile's weights·V, and works on the scores while that runs. And warpgroups
// take turns to start theirs, so that one multiplies while another exponentiates.
#pragma once
#include "attention/hopper/producer.cuh"
#include "mma/warpgroup.cuh"

static_assert(THREADS == 128 * (1 + GROUPS) && WARP_M == 16 && WARP_N == BLOCK_N,
              "warps share rows");

struct Consumer {
    const Params &params;
    u32 warp;
    QueryRing queries = {};
    KeyRing keys = {};
    ValueRing values = {};
    // That of this warpgroup's next turn. The first warpgroup's first is free.
    u32 parity = warp < 4;

    template <typename Stages> static DEVICE void release(Stages &ring) {
        if (arch::lane() == 0) ring.emptied().arrive();
        ring.advance();
    }

    template <typename X> static DEVICE u64 operand(u32 address, u32 line, u32 column) {
        return descriptor<X::LINE_BYTES, X::LINES * X::LINE_BYTES>(address,
                                                                   X::offset(line, column));
    }

    DEVICE void start_scores(Scores &scores) const {
        const u32 own = queries.address() + Q::offset(warp / 4 * 64, 0);
        arch::begin_multiplies();
#pragma unroll
        for (u32 column = 0; column < WIDTH; column += 16)
            wgmma(scores[0], operand<Q>(own, 0, column), operand<KV>(keys.address(), 0, column),
                  column > 0);
        arch::commit_multiplies();
    }

    DEVICE void start_sums(Rows &rows, u32 (&weights)[SCORES / 2]) const {
        values.filled().wait(values.parity);
        scrubbed(values).wait(values.parity);
        pin(weights), pin(rows.sums[0]);
        arch::begin_multiplies();
#pragma unroll
        for (u32 key = 0; key < BLOCK_N; key += 16)
            wgmma(rows.sums[0], weights + key / 4, operand<KV>(values.address(), key, 0));
        arch::commit_multiplies();
    }

    DEVICE void end_sums(Rows &rows, u32 (&weights)[SCORES / 2], u32 key, bool sees_all) {
        arch::wait_for_multiplies<0>();
        pin(weights), pin(rows.sums[0]);
        if (!sees_all) {
            // Only the lane that releases the stage reads them.
            const auto found = arch::lane() == 0 ? findings(values) : Vector<u32, SCRUBBERS>{};
            if (arch::any_lane(found.at[0] | found.at[1])) rows.note_scrubbed(key);
        }
        release(values);
    }

    // Waits for the scores, while so many later multiplies go on. It says whether every row sees
    // the whole tile.
    template <u32 PENDING>
    DEVICE bool weigh(Rows &rows, Scores &scores, u32 key, bool is_last, Step &step) {
        const bool sees_all = rows.work.sees_all(params, key);
        arch::wait_for_multiplies<PENDING>();
        pin(scores[0]);
        release(keys);
        if (is_last) release(queries);
        rows.adjust(scores, key, sees_all);
        step = rows.raise(scores);
        rows.exponentiate(scores, step);
        return sees_all;
    }

    static DEVICE void narrow(u32 (&weights)[SCORES / 2], const Scores &scores) {
#pragma unroll
        for (u32 i = 0; i < SCORES / 2; i++)
            weights[i] = arch::narrow_pair<(MANTISSA == 7)>(scores[0][2 * i], scores[0][2 * i + 1]);
    }

    DEVICE void attend(Rows &rows) {
        const Keys all = {arch::uniform(rows.work.keys.first), arch::uniform(rows.work.keys.end)};
        if (all.first >= all.end) return;
        Scores scores;
        u32 weights[SCORES / 2], key = all.first;
        Step step;
        queries.filled().wait(queries.parity);
        keys.filled().wait(keys.parity);
        start_scores(scores);
        bool sees_all = weigh<0>(rows, scores, key, key + BLOCK_N >= all.end, step);
        narrow(weights, scores);
#pragma unroll 1
        for (; key + BLOCK_N < all.end; key += BLOCK_N) {
            keys.filled().wait(keys.parity);
            turn_of(warp / 4).wait(parity);
            parity ^= 1;
            start_scores(scores);
            start_sums(rows, weights);
            if (arch::lane() == 0) turn_of((warp / 4 + 1) % GROUPS).arrive();
            const bool next_sees_all =
                weigh<1>(rows, scores, key + BLOCK_N, key + 2 * BLOCK_N >= all.end, step);
            // This wait is long over, but ptxas would else move the next one before the
            // exponentials.
            pin(scores[0]);
            values.filled().wait(values.parity);
            end_sums(rows, weights, key, sees_all);
            sees_all = next_sees_all;
            narrow(weights, scores);
            rows.rescale(step);
        }
        start_sums(rows, weights);
        end_sums(rows, weights, key, sees_all);
    }
};

KERNEL(THREADS)(const GRID_CONSTANT Params params, const GRID_CONSTANT Maps maps) {
    constexpr u32 KEPT = GROUPS == 2 ? 40 : 32, GROWN = GROUPS == 2 ? 232 : 160;
    init_barriers();
    const u32 warp = arch::warp_index();
    if (warp < 4) {
        arch::shrink_registers<KEPT>();
        arch::follow_last_kernel();
        if (warp >= 2) scrub_values(params, warp - 2);
        else if (!arch::is_leader()) return;
        else if (warp == 1) schedule(params);
        else produce(params, maps);
    } else {
        arch::grow_registers<GROWN>();
        arch::follow_last_kernel();
        Consumer consumer = {params, warp - 4};
        each_work<false>(params, [&](const Work &work) {
            Rows rows(params, work, 16 * consumer.warp, 0);
            consumer.attend(rows);
            rows.store();
        });
    }
}
