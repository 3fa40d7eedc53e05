// Attention in cooperative matrices. Tiles of K and V take turns in one stage. Q stays in registers,
// or if it is too wide for them, behind the weights.
//
// Matrices hide their elements, so scores pass through the slab, and weights come back behind the stage.
// The sums are STEPS tiles of the scores' shape, and leave through the slab too.

const VECTORS = WIDTH / PER_VECTOR;
const WEIGHTS = BLOCK_N * PITCH;
const QUERIES = select(WEIGHTS + BLOCK_M * WEIGHTS_PITCH, 0u, HOLDS_Q);
const TILE = TILES_M * TILES_N;
const_assert BLOCK_M <= BLOCK_N && STEPS * BLOCK_N == WIDTH && COPIES * THREADS == BLOCK_N * VECTORS;

var<private> copies: array<vec4<u32>, COPIES>;
var<private> held_q: array<MatrixA, TILES_M * Q_STEPS>;
var<private> sums: array<MatrixC, STEPS * TILE>;
var<private> warp: u32;

// As in the product, surplus subgroups only help to copy and to weigh.
fn is_warp() -> bool { return !SUBGROUPS_VARY || warp < WARPS; }

// Where this subgroup's m-th and n-th matrices start in a tile.
fn row_of(m: u32) -> u32 { return (warp / WARPS_N * TILES_M + m) * SIDE; }
fn column_of(n: u32) -> u32 { return (warp % WARPS_N * TILES_N + n) * SIDE; }

fn scores_at(row: u32, column: u32) -> vec4<f32> { return slab_run(row * SLAB_PITCH + column); }

fn set_weights(row: u32, column: u32, run: vec4<f32>) {
    set_quad((WEIGHTS + row * WEIGHTS_PITCH + column) / SHARED_VECTOR, vec4<Factor>(run));
}

// naga needs the arguments of a cooperative load or store to be named first. The T forms are
// row-major.
fn read_a(at: u32, elements: u32) -> MatrixA {
    let first = &staged[at / SHARED_VECTOR];
    let pitch = elements / SHARED_VECTOR;
    return coopLoadT<MatrixA>(first, pitch);
}

fn read_keys(key: u32, column: u32) -> MatrixB {
    let first = &staged[(key * PITCH + column) / SHARED_VECTOR];
    let pitch = PITCH / SHARED_VECTOR;
    return coopLoad<MatrixB>(first, pitch);
}

fn read_values(key: u32, column: u32) -> MatrixB {
    let first = &staged[(key * PITCH + column) / SHARED_VECTOR];
    let pitch = PITCH / SHARED_VECTOR;
    return coopLoadT<MatrixB>(first, pitch);
}

// The i-th of this subgroup's matrices in a tile.
fn deposit(i: u32, matrix: MatrixC) {
    let first = &slab[(row_of(i % TILES_M) * SLAB_PITCH + column_of(i / TILES_M)) / SHARED_VECTOR];
    let pitch = SLAB_PITCH / SHARED_VECTOR;
    coopStoreT(matrix, first, pitch);
}

fn withdraw(i: u32) -> MatrixC {
    let first = &slab[(row_of(i % TILES_M) * SLAB_PITCH + column_of(i / TILES_M)) / SHARED_VECTOR];
    let pitch = SLAB_PITCH / SHARED_VECTOR;
    return coopLoadT<MatrixC>(first, pitch);
}

// The line of a thread's i-th vector of the stage, and the column of them all.
fn line_in_stage(t: u32, i: u32) -> u32 { return t / VECTORS + i * (THREADS / VECTORS); }
fn column_in_stage(t: u32) -> u32 { return t % VECTORS * PER_VECTOR; }

// Stores a thread's i-th vector, in a tile that starts at `first`.
fn put(t: u32, i: u32, first: u32, copy: vec4<u32>) {
    let at = (first + line_in_stage(t, i) * PITCH + column_in_stage(t)) / SHARED_VECTOR;
    if !WIDENS {
        set_copy(at, copy);
    } else {
        set_quad(at, vec4<Factor>(run_of(copy, 0u)));
        set_quad(at + 4u / SHARED_VECTOR, vec4<Factor>(run_of(copy, 1u)));
    }
}

fn stash(t: u32) {
    // unroll
    for (var i = 0u; i < COPIES; i++) {
        put(t, i, 0u, copies[i]);
    }
}

fn read_queries(m: u32, k: u32) -> MatrixA {
    return read_a(QUERIES + row_of(m) * PITCH + k * SIDE, PITCH);
}

fn fetch_keys(t: u32, key: u32) {
    // unroll
    for (var i = 0u; i < COPIES; i++) {
        copies[i] = keys_fetch(line_of_key(key + line_in_stage(t, i)), column_in_stage(t), params.k);
    }
}

fn fetch_values(t: u32, key: u32) {
    // unroll
    for (var i = 0u; i < COPIES; i++) {
        let line = line_of_key(key + line_in_stage(t, i));
        copies[i] = values_fetch(line, column_in_stage(t), params.value_width);
    }
}

// It leaves the first tile of K on its way.
fn hold_queries(t: u32) {
    // unroll
    for (var i = 0u; i < COPIES; i++) {
        if line_in_stage(t, i) < BLOCK_M {
            put(t, i, QUERIES, queries_fetch(line_of(line_in_stage(t, i)), column_in_stage(t), params.k));
        }
    }
    fetch_keys(t, work.keys.first);
    workgroupBarrier();
    if HOLDS_Q && is_warp() {
        // unroll
        for (var k = 0u; k < Q_STEPS; k++) {
            // unroll
            for (var m = 0u; m < TILES_M; m++) {
                held_q[k * TILES_M + m] = read_queries(m, k);
            }
        }
    }
    workgroupBarrier();
}

fn score() {
    // unroll
    for (var n = 0u; n < TILES_N; n++) {
        var scores: array<MatrixC, TILES_M>;
        // unroll
        for (var k = 0u; k < Q_STEPS; k++) {
            let b = read_keys(column_of(n), k * SIDE);
            // unroll
            for (var m = 0u; m < TILES_M; m++) {
                if HOLDS_Q {
                    scores[m] = coopMultiplyAdd(held_q[k * TILES_M + m], b, scores[m]);
                } else {
                    scores[m] = coopMultiplyAdd(read_queries(m, k), b, scores[m]);
                }
            }
        }
        // unroll
        for (var m = 0u; m < TILES_M; m++) {
            deposit(n * TILES_M + m, scores[m]);
        }
    }
}

fn accumulate() {
    // unroll
    for (var k = 0u; k < KEY_STEPS; k++) {
        const key = k * SIDE;
        var weights: array<MatrixA, TILES_M>;
        // unroll
        for (var m = 0u; m < TILES_M; m++) {
            weights[m] = read_a(WEIGHTS + row_of(m) * WEIGHTS_PITCH + key, WEIGHTS_PITCH);
        }
        // unroll
        for (var step = 0u; step < STEPS; step++) {
            // unroll
            for (var n = 0u; n < TILES_N; n++) {
                let b = read_values(key, step * BLOCK_N + column_of(n));
                // unroll
                for (var m = 0u; m < TILES_M; m++) {
                    let i = step * TILE + n * TILES_M + m;
                    sums[i] = coopMultiplyAdd(weights[m], b, sums[i]);
                }
            }
        }
    }
}

// Moves one tile of sums to the slab, or `back` from it.
fn exchange(step: u32, back: bool) {
    // unroll
    for (var known = 0u; known < STEPS; known++) {
        // Registers can only be indexed by constants.
        if known == step && is_warp() {
            // unroll
            for (var n = 0u; n < TILES_N; n++) {
                // unroll
                for (var m = 0u; m < TILES_M; m++) {
                    let i = n * TILES_M + m;
                    if back {
                        sums[known * TILE + i] = withdraw(i);
                    } else {
                        deposit(i, sums[known * TILE + i]);
                    }
                }
            }
        }
    }
    workgroupBarrier();
}

// Multiplies the sums by their rows' factors, and with `stores` finishes them.
fn rescale(t: u32, stores: bool) {
    for (var step = 0u; step < STEPS; step++) {
        exchange(step, false);
        for (var i = t; i < BLOCK_M * BLOCK_N / 4u; i += THREADS) {
            let row = 4u * i / BLOCK_N;
            let column = 4u * i % BLOCK_N;
            if stores {
                store_run(row, step * BLOCK_N + column, scores_at(row, column));
            } else {
                set_slab_run(row * SLAB_PITCH + column, scores_at(row, column) * factors[row]);
            }
        }
        workgroupBarrier();
        if !stores {
            exchange(step, true);
        }
    }
}

@compute @workgroup_size(THREADS)
fn warptile(
    @builtin(local_invocation_index) t: u32,
    @builtin(subgroup_id) subgroup: u32,
    @builtin(workgroup_id) group: vec3<u32>,
) {
    warp = subgroup;
    find_work(params.first_block + group.x);
    begin_rows(t);
    let keys = uniform_keys(t);
    if keys.first < keys.end {
        hold_queries(t);
    }
    for (var key = keys.first; key < keys.end; key += BLOCK_N) {
        let all_seen = sees_all(key);
        stash(t);
        fetch_values(t, key);
        workgroupBarrier();
        if is_warp() {
            score();
        }
        workgroupBarrier();
        if !all_seen {
            // unroll
            for (var i = 0u; i < COPIES; i++) {
                copies[i] = scrub(copies[i], key + line_in_stage(t, i));
            }
        }
        stash(t);
        // Past the end it fetches the last key again: a branch here would cost more.
        fetch_keys(t, key + BLOCK_N);
        weigh(t, key, all_seen);
        workgroupBarrier();
        if atomicLoad(&notes[RESCALED]) > key {
            rescale(t, false);
        }
        if is_warp() {
            accumulate();
        }
        workgroupBarrier();
    }
    end_rows(t);
    rescale(t, true);
}
