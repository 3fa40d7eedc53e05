// Attention in plain arithmetic. Q stays in workgroup memory, and K and V go straight into registers.
//
// In both products a thread has four rows and four keys at a time. With fewer than 16 rows, threads
// share the columns of K, and each leaves its part of the scores in a layer of its own.

const GROUPS = BLOCK_M / 4u;
const LAYERS = 4u / GROUPS;
const VECTORS = WIDTH / PER_VECTOR;
// The threads that have the same rows and columns of the result, and share the keys.
const WAYS = THREADS / VECTORS / GROUPS;
const PITCH = BLOCK_N / 4u + 1u;
const_assert THREADS == BLOCK_N && LAYERS * GROUPS == 4u && WAYS * VECTORS * GROUPS == THREADS;

var<workgroup> rows_of_q: array<vec4<f32>, BLOCK_M * WIDTH / 4u>;
var<workgroup> slab: array<vec4<f32>, 16u * PITCH>;
var<private> sums: array<vec4<f32>, 4u * VECTOR_RUNS>;

fn scores_at(row: u32, column: u32) -> vec4<f32> {
    var run = vec4(0.0);
    // unroll
    for (var layer = 0u; layer < 4u; layer++) {
        if layer < LAYERS {
            run += slab[(layer % LAYERS * BLOCK_M + row) * PITCH + column / 4u];
        }
    }
    return run;
}

fn set_weights(row: u32, column: u32, run: vec4<f32>) { slab[row * PITCH + column / 4u] = run; }

// Neighbouring threads read neighbouring runs of it.
fn place_in_q(row: u32, run: u32) -> u32 { return (run * 4u + row % 4u) * GROUPS + row / 4u; }

fn stash_queries(t: u32) {
    for (var i = t; i < BLOCK_M * VECTORS; i += THREADS) {
        var vector = vec4(0u);
        if has_row(i / VECTORS) {
            vector = queries_fetch(line_of(i / VECTORS), i % VECTORS * PER_VECTOR, params.k);
        }
        // unroll
        for (var j = 0u; j < VECTOR_RUNS; j++) {
            rows_of_q[place_in_q(i / VECTORS, i % VECTORS * VECTOR_RUNS + j)] = run_of(vector, j);
        }
    }
}

fn score(t: u32, key: u32) {
    var lines: array<Line, 4>;
    var scores: array<vec4<f32>, 4>;
    // unroll
    for (var i = 0u; i < 4u; i++) {
        lines[i] = line_of_key(key + t / 4u * 4u + i);
    }
    for (var at = t % 4u / GROUPS; at * PER_VECTOR < params.k; at += LAYERS) {
        // unroll
        for (var i = 0u; i < 4u; i++) {
            let vector = keys_fetch(lines[i], at * PER_VECTOR, params.k);
            // unroll
            for (var j = 0u; j < VECTOR_RUNS; j++) {
                let run = run_of(vector, j);
                // unroll
                for (var r = 0u; r < 4u; r++) {
                    let q = rows_of_q[place_in_q(t % GROUPS * 4u + r, at * VECTOR_RUNS + j)];
                    let first = fma(q[1], run[1], fma(q[0], run[0], scores[r][i]));
                    scores[r][i] = fma(q[3], run[3], fma(q[2], run[2], first));
                }
            }
        }
    }
    // unroll
    for (var r = 0u; r < 4u; r++) {
        slab[(t % 4u * 4u + r) * PITCH + t / 4u] = scores[r];
    }
}

fn accumulate(t: u32, key: u32, all_seen: bool) {
    let first_row = t / VECTORS % GROUPS * 4u;
    // unroll
    for (var r = 0u; r < 4u; r++) {
        // unroll
        for (var j = 0u; j < VECTOR_RUNS; j++) {
            sums[r * VECTOR_RUNS + j] *= factors[first_row + r];
        }
    }
    let count = min(work.keys.end - key, BLOCK_N);
    for (var at = t / VECTORS / GROUPS * 4u; at < count; at += 4u * WAYS) {
        var vectors: array<vec4<u32>, 4>;
        // unroll
        for (var i = 0u; i < 4u; i++) {
            let line = line_of_key(key + at + i);
            vectors[i] = values_fetch(line, t % VECTORS * PER_VECTOR, params.value_width);
        }
        if !all_seen {
            // unroll
            for (var i = 0u; i < 4u; i++) {
                vectors[i] = scrub(vectors[i], key + at + i);
            }
        }
        // unroll
        for (var r = 0u; r < 4u; r++) {
            let weights = slab[(first_row + r) * PITCH + at / 4u];
            // unroll
            for (var i = 0u; i < 4u; i++) {
                // unroll
                for (var j = 0u; j < VECTOR_RUNS; j++) {
                    let sum = &sums[r * VECTOR_RUNS + j];
                    *sum = fma(vec4(weights[i]), run_of(vectors[i], j), *sum);
                }
            }
        }
    }
}

// The ways meet in the slab, one run of their four rows at a time.
fn store_sums_of_ways(t: u32) {
    const APART = VECTORS * GROUPS;
    for (var step = 0u; step < VECTOR_RUNS; step++) {
        // unroll
        for (var r = 0u; r < 4u; r++) {
            let own = select(sums[r * VECTOR_RUNS], sums[(r + 1u) * VECTOR_RUNS - 1u], step == 1u);
            slab[r * THREADS + t] = own;
        }
        workgroupBarrier();
        // FXC would take a loop that threads leave one by one to make the barriers diverge.
        for (var done = 0u; done < 4u * APART; done += THREADS) {
            let i = min(done + t, 4u * APART - 1u);
            var run = vec4(0.0);
            for (var way = 0u; way < WAYS; way++) {
                run += slab[i / APART * THREADS + way * APART + i % APART];
            }
            if done + t < 4u * APART {
                let row = i % APART / VECTORS * 4u + i / APART;
                store_run(row, i % VECTORS * PER_VECTOR + 4u * step, run);
            }
        }
        workgroupBarrier();
    }
}

@compute @workgroup_size(THREADS)
fn warptile(@builtin(local_invocation_index) t: u32, @builtin(workgroup_id) group: vec3<u32>) {
    find_work(params.first_block + group.x);
    begin_rows(t);
    stash_queries(t);
    let keys = uniform_keys(t);
    for (var key = keys.first; key < keys.end; key += BLOCK_N) {
        let all_seen = sees_all(key);
        score(t, key);
        workgroupBarrier();
        weigh(t, key, all_seen);
        workgroupBarrier();
        accumulate(t, key, all_seen);
        workgroupBarrier();
    }
    end_rows(t);
    store_sums_of_ways(t);
}
