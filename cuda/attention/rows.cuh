// A lane's share of a tile's rows: their online softmax, and their sums of weighted values.
//
// `Lanes` was included before this. Four of them share each row, and each has pairs of adjacent
// columns of two rows in every 16: value 4j + 2r + e of those is in row r, and is element e of pair
// j.
#pragma once
#include "arch/shuffle.cuh"
#include "attention/finish.cuh"
#include "attention/work.cuh"

constexpr u32 TILES_M = WARP_M / 16, ROWS = 2 * TILES_M, SCORES = WARP_N / 2, SUMS = WIDTH / 2;

static_assert(SCORES / 2 <= 32, "a word has a bit for each of a lane's keys");

// Weights are taken relative to an earlier maximum for as long as none is above 2 to this power. So
// the sums seldom need rescaling.
constexpr f32 HEADROOM = 8;

using Scores = f32[TILES_M][SCORES];

DEVICE bool is_finite(f32 x) { return fabs(x) <= -LOWEST; }

// It is within a few last places of 1, and that is all that counts in an exponent.
DEVICE f32 fast_tanh(f32 x) { return fma(-2.0f, arch::reciprocal(1 + fast_exp(2 * x)), 1.0f); }

// What one tile does to each row: its factor for the sums so far, and its offset for the exponents.
struct Step {
    f32 factors[ROWS], offsets[ROWS];
};

struct Rows {
    const Params &params;
    const Work &work;
    // Where this warp's part of a tile starts.
    u32 first_row, first_key;
    f32 most[ROWS], totals[ROWS] = {}, sums[TILES_M][SUMS] = {};
    // These may have values that were scrubbed.
    Keys scrubbed = {~0u, 0};

    DEVICE Rows(const Params &all, const Work &own, u32 row, u32 key)
        : params(all), work(own), first_row(row), first_key(key) {
#pragma unroll
        for (u32 r = 0; r < ROWS; r++) most[r] = LOWEST;
    }

    // The i-th of the values of this lane's row r.
    template <u32 N> static DEVICE f32 &at(f32 (&values)[TILES_M][N], u32 r, u32 i) {
        return values[r / 2][i / 2 * 4 + r % 2 * 2 + i % 2];
    }

    DEVICE u32 row(u32 r) const { return first_row + r / 2 * 16 + Lanes::row(r % 2); }
    static DEVICE u32 column(u32 i) { return Lanes::column(i / 2) + i % 2; }

    // What is left to multiply the scores by. It is positive.
    DEVICE f32 scale() const { return PRESCALES ? 1 : arch::f32_from_bits(params.scale); }

    DEVICE void note_scrubbed(u32 key) {
        scrubbed = {min(scrubbed.first, key), min(key + BLOCK_N, work.keys.end)};
    }

    // Caps and masks the scores of the tile that starts at `key`.
    DEVICE void adjust(Scores &scores, u32 key, bool sees_all) const {
#pragma unroll
        for (u32 i = 0; i < TILES_M * SCORES; i++) {
            f32 &score = scores[i / SCORES][i % SCORES];
            if constexpr (PRESCALES) score *= arch::f32_from_bits(params.scale);
            if constexpr (CAPS) score = arch::f32_from_bits(params.cap) * fast_tanh(score);
        }
        if (sees_all) return;
        // Otherwise the rows' limits are worked out before the main loop, and take registers
        // throughout.
        const u32 anew = key & params.zero;
        key += first_key;
        // A bit for each of this lane's keys that has no page.
        u32 unmapped = 0;
        if constexpr (PAGED) {
#pragma unroll 1
            for (u32 i = 0; i < SCORES / 2 && key + column(i) < work.length; i++)
                unmapped |= u32(!work.has_page(params, key + column(i))) << i;
        }
#pragma unroll
        for (u32 r = 0; r < ROWS; r++) {
            const Keys seen = work.seen_by(params, work.row + row(r) + anew);
            const u32 count = max(seen.end, seen.first) - seen.first;
            Span span = work.place_of(params, row(r) + anew, 0);
#pragma unroll
            for (u32 i = 0; i < SCORES / 2; i += 2) {
                span.column = key + column(i);
                span.count = span.column < seen.end ? min(params.n - u32(span.column), 2u) : 0;
                const Vector<f32, 2> mask = MASKS ? mask_at<2>(params, span) : Vector<f32, 2>{};
#pragma unroll
                for (u32 e = 0; e < 2; e++) {
                    const u32 own = key + column(i + e);
                    const bool sees = own - seen.first < count && (unmapped >> (i + e) & 1) == 0 &&
                                      mask.at[e] != minus_infinity();
                    f32 &score = at(scores, r, i + e);
                    score = !sees ? minus_infinity() : MASKS ? score + mask.at[e] : score;
                }
            }
        }
    }

    // Takes in the scores' maxima, and says what to subtract from each. The sums must then be
    // rescaled.
    DEVICE Step raise(Scores &scores) {
        const f32 exponent = scale() * LOG2_E;
        Step step;
        auto &[factors, offsets] = step;
#pragma unroll
        for (u32 r = 0; r < ROWS; r++) {
            f32 greatest = most[r];
#pragma unroll
            for (u32 i = 0; i < SCORES / 2; i++) greatest = fmax(greatest, at(scores, r, i));
            greatest = fmax(greatest, arch::shuffle_xor(greatest, Lanes::NEAR));
            greatest = fmax(greatest, arch::shuffle_xor(greatest, Lanes::FAR));
            const f32 fall = (most[r] - greatest) * exponent;
            factors[r] = fall < -HEADROOM ? arch::power_of_two(fall) : 1;
            most[r] = fall < -HEADROOM ? greatest : most[r];
        }
        // Subtracting within the multiply-add saves an instruction, but rounds the offset. For a
        // huge one, that would be off by more than the weights' range.
        f32 largest = 0;
#pragma unroll
        for (u32 r = 0; r < ROWS; r++)
            largest = fmax(largest, fabs(offsets[r] = -most[r] * exponent));
        if (largest > 1024) {
#pragma unroll
            for (u32 i = 0; i < ROWS * SCORES / 2; i++) {
                at(scores, i % ROWS, i / ROWS) -= most[i % ROWS];
                offsets[i % ROWS] = 0;
            }
        }
        return step;
    }

    // Turns them into weights.
    DEVICE void exponentiate(Scores &scores, const Step &step) {
#pragma unroll
        for (u32 r = 0; r < ROWS; r++) {
            totals[r] *= step.factors[r];
#pragma unroll
            for (u32 i = 0; i < SCORES / 2; i++) {
                f32 &score = at(scores, r, i);
                totals[r] += score =
                    arch::power_of_two(fma(score, scale() * LOG2_E, step.offsets[r]));
            }
        }
    }

    DEVICE void rescale(const Step &step) {
        bool is_needed = false;
#pragma unroll
        for (u32 r = 0; r < ROWS; r++) is_needed |= step.factors[r] != 1;
        if (!is_needed) return;
#pragma unroll
        for (u32 i = 0; i < ROWS * SUMS / 2; i++)
            at(sums, i % ROWS, i / ROWS) *= step.factors[i % ROWS];
    }

    // Gives the rows that see a scrubbed value what it would have given them.
    DEVICE void restore() {
        const KeyFinder finder(params, work, params.values);
#pragma unroll
        for (u32 r = 0; r < ROWS; r++) {
            const Keys seen = work.seen_by(params, work.row + row(r));
            const Span place = work.place_of(params, row(r), 1);
#pragma unroll 1
            for (u32 key = max(seen.first, scrubbed.first); key < min(seen.end, scrubbed.end);
                 key++) {
                const f32 mask = mask_at<1>(params, Span{place.batch, place.row, key, 1}).at[0];
                if (mask == minus_infinity() || !work.has_page(params, key)) continue;
                const Span span = finder.find(params, work, key, 1);
#pragma unroll 1
                for (u32 i = 0; i < SUMS / 2 && column(i) < params.value_width; i++) {
                    const u64 index = params.values.flat().index(span, column(i));
                    const f32 value = Input::decode(load_bits<Input>(params.values, index));
                    if (is_finite(value)) continue;
#pragma unroll
                    for (u32 known = 0; known < SUMS / 2; known++)
                        at(sums, r, known) += known == i ? value : 0;
                }
            }
        }
    }

    DEVICE void store(u32 r) {
        f32 total = totals[r] + arch::shuffle_xor(totals[r], Lanes::NEAR);
        total += arch::shuffle_xor(total, Lanes::FAR);
        const Statistics own = {total == 0 ? LOWEST : most[r] * scale(), total};
        const u32 start = PARTIAL ? work.slice * slice_pitch(params) : 0;
        const u32 columns = PARTIAL ? slice_pitch(params) - 4 : params.value_width;
        const Span span = work.place_of(params, row(r), columns);
        const bool leads = (arch::thread_index() & (Lanes::NEAR | Lanes::FAR)) == 0;
        const f32 factor = PARTIAL ? 1 : end_row(params, span, own, leads);
        if (PARTIAL && leads && span.count > 0)
            finish<4>(params, {span.batch, span.row, start + columns, 4}, {{{{own.most, total}}}});

        // Neighbours swap a pair, so that each has a run of four, and each row fills a sector.
        const bool upper = (arch::thread_index() & Lanes::NEAR) != 0;
        const u32 first = upper ? column(2) - 2 : column(0);
#pragma unroll
        for (u32 i = 0; i < SUMS / 2; i += 4) {
            Parts<f32, 4, 1> run;
#pragma unroll
            for (u32 e = 0; e < 2; e++) {
                const f32 low = at(sums, r, i + e) * factor, high = at(sums, r, i + 2 + e) * factor;
                const f32 other = arch::shuffle_xor(upper ? low : high, Lanes::NEAR);
                run.parts[0].at[e] = upper ? other : low;
                run.parts[0].at[2 + e] = upper ? high : other;
            }
            const u32 count = within(i32(span.count - first - 4 * i), 4);
            finish(params, {span.batch, span.row, u64(start + first) + 4 * i, count}, run);
        }
    }

    DEVICE void store() {
        if (scrubbed.end > 0) restore();
#pragma unroll
        for (u32 r = 0; r < ROWS; r++) store(r);
    }
};
