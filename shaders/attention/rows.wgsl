// A tile's rows: their online softmax, and their way out. The family leaves scores in workgroup memory,
// gives each run of them as `scores_at`, and takes the weights back through `set_weights`.
//
// Thread t has row t mod BLOCK_M, and is one of so many LANES that share it.

const LANES = THREADS / BLOCK_M;
const_assert LANES * RUNS * 4u == BLOCK_N;

// Weights are taken relative to an earlier maximum for as long as none is above e to this power. So
// the sums seldom need rescaling, which cooperative matrices can only get in workgroup memory.
const HEADROOM = 5.0;

var<private> statistics = Statistics(LOWEST, 0.0);
var<workgroup> shares: array<f32, THREADS>;
// What each row's sums are to be multiplied by.
var<workgroup> factors: array<f32, BLOCK_M>;
// Each only rises: the end of the last tile in which a factor was not 1, the complement of the first
// key that was scrubbed, and the end of the last.
var<workgroup> notes: array<atomic<u32>, 4>;
const RESCALED = 0u;
const FIRST_SCRUBBED = 1u;
const LAST_SCRUBBED = 2u;

// Run j of the four or eight elements of a vector.
fn run_of(vector: vec4<u32>, j: u32) -> vec4<f32> {
    if PER_VECTOR == 4u {
        return decode_ty(vector);
    }
    return decode_ty(spread_16(select(vector.xy, vector.zw, j == 1u)));
}

// Workgroup memory does not start as zero. A barrier must follow.
fn begin_rows(t: u32) {
    if t < 4u {
        atomicStore(&notes[t], 0u);
    }
}

// All the bits of those elements that are not finite: a full exponent carries into the sign.
fn unbounded(vector: vec4<u32>) -> vec4<u32> {
    let carries = ((vector & vec4(SIGNS - UNITS)) + UNITS) & vec4(SIGNS);
    return (carries - (carries >> vec4(VALUES_BITS - 1u))) | carries;
}

// A hidden key has a weight of zero, but zero times a NaN or an infinity is NaN. So in a tile that
// has hidden keys, such values are replaced by zeros.
fn scrub(vector: vec4<u32>, key: u32) -> vec4<u32> {
    let found = unbounded(vector);
    if any(found != vec4(0u)) {
        atomicMax(&notes[FIRST_SCRUBBED], ~key);
        atomicMax(&notes[LAST_SCRUBBED], key + 1u);
    }
    return vector & ~found;
}

// It is within a few last places of 1, and that is all that counts in an exponent.
fn fast_tanh(v: vec4<f32>) -> vec4<f32> {
    let size = 2.0 / (1.0 + decay_f32(2.0 * abs(v))) - 1.0;
    return or_nan_f32(select(size, -size, v < vec4(0.0)), v);
}

// The scores of four keys from `key` on, with minus infinity for those that are hidden.
fn masked(scores: vec4<f32>, row: u32, seen: Keys, key: u32) -> vec4<f32> {
    let keys = key + vec4(0u, 1u, 2u, 3u);
    var sees = (keys >= vec4(seen.first)) & (keys < vec4(seen.end));
    var adjusted = scores;
    if PAGED {
        sees &= vec4(has_page(key), has_page(key + 1u), has_page(key + 2u), has_page(key + 3u));
    }
    if MASKS && key < seen.end {
        let line = line_of(row);
        batch = line.matrix;
        let mask = mask_at(Span(line.row, key, min(params.n - key, 4u)));
        sees &= !is_minus_infinity(mask);
        adjusted += mask;
    }
    return select(decode_f32(vec4(0xff800000u | params.zero)), adjusted, sees);
}

// Turns the scores of the tile that starts at `key` into weights. All threads must call it, and a
// barrier must follow.
fn weigh(t: u32, key: u32, all_seen: bool) {
    let row = t % BLOCK_M;
    let first = t / BLOCK_M * RUNS * 4u;
    var scores: array<vec4<f32>, RUNS>;
    var own = vec4(LOWEST);
    // unroll
    for (var i = 0u; i < RUNS; i++) {
        scores[i] = scores_at(row, first + 4u * i) * bitcast<f32>(params.scale);
        if CAPS {
            scores[i] = bitcast<f32>(params.cap) * fast_tanh(scores[i]);
        }
    }
    if !all_seen {
        let seen = seen_by(work.row + row);
        // unroll
        for (var i = 0u; i < RUNS; i++) {
            scores[i] = masked(scores[i], row, seen, key + first + 4u * i);
        }
    }
    // unroll
    for (var i = 0u; i < RUNS; i++) {
        own = max(own, scores[i]);
    }
    shares[t] = max(max(own[0], own[1]), max(own[2], own[3]));
    workgroupBarrier();

    var greatest = LOWEST;
    for (var lane = 0u; lane < LANES; lane++) {
        greatest = max(greatest, shares[lane * BLOCK_M + row]);
    }
    let most = select(statistics.most, greatest, greatest > statistics.most + HEADROOM);
    let factor = decay_f32(vec4(most - statistics.most))[0];
    if t < BLOCK_M {
        factors[row] = factor;
        if most != statistics.most && key > work.keys.first {
            atomicMax(&notes[RESCALED], key + BLOCK_N);
        }
    }
    var total = vec4(0.0);
    // It is NaN if any score is, which `exp` need not keep.
    var distance = vec4(0.0);
    // unroll
    for (var i = 0u; i < RUNS; i++) {
        let weights = exp2(max((most - scores[i]) * -1.4426950408889634, vec4(-200.0)));
        set_weights(row, first + 4u * i, weights);
        total += weights;
        distance += most - scores[i];
    }
    total = or_nan_f32(total, distance);
    let added = (total[0] + total[1]) + (total[2] + total[3]);
    statistics = Statistics(most, statistics.total * factor + added);
}

// Sets the `factors` for the last time. All threads must call it, after a barrier.
fn end_rows(t: u32) {
    shares[t] = statistics.total;
    workgroupBarrier();
    if t < BLOCK_M && has_row(t) {
        var own = Statistics(statistics.most, 0.0);
        for (var lane = 0u; lane < LANES; lane++) {
            own.total += shares[lane * BLOCK_M + t];
        }
        let line = line_of(t);
        batch = line.matrix;
        if PARTIAL {
            let span = Span(line.row, (work.slice + 1u) * slice_pitch() - 4u, 4u);
            finish_run(span, vec4(own.most, own.total, 0.0, 0.0));
            factors[t] = 1.0;
        } else {
            factors[t] = end_row(line.row, own, true);
        }
    }
    workgroupBarrier();
}

// A run of sums, with what the scrubbed values that its row sees would have given it.
fn restored(row: u32, column: u32, sums: vec4<f32>) -> vec4<f32> {
    var run = sums;
    let end = min(atomicLoad(&notes[LAST_SCRUBBED]), work.keys.end);
    for (var key = ~atomicLoad(&notes[FIRST_SCRUBBED]); key < end; key++) {
        if !is_minus_infinity(masked(vec4(0.0), row, seen_by(work.row + row), key & ~3u))[key % 4u] {
            let vector = values_fetch(line_of_key(key), column & ~(PER_VECTOR - 1u), params.value_width);
            run += run_of(vector & unbounded(vector), column / 4u % 2u);
        }
    }
    return run;
}

fn store_run(row: u32, column: u32, sums: vec4<f32>) {
    if !has_row(row) || column >= params.value_width {
        return;
    }
    let run = restored(row, column, sums) * factors[row];
    let line = line_of(row);
    batch = line.matrix;
    let count = select(min(params.value_width - column, 4u), 4u, PARTIAL);
    finish_run(Span(line.row, column + select(0u, work.slice * slice_pitch(), PARTIAL), count), run);
}
