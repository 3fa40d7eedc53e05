// Streams B once, straight into registers. A's few rows come from the cache.
// Another file supplies the patches of B, whose lines lie along K if K_MAJOR.
//
// If the kernel SCALES_SUMS, patches hold weights' levels, and each group's scale multiplies its sum.

// A thread has four columns of one layer, the layers' patches cover a tile of K, and each row is
// stored once.
const_assert BLOCK_N / 4u * LAYERS == THREADS;
const_assert 4u * PATCHES * LAYERS == BLOCK_K;
const_assert !SCALES_SUMS || (BLOCK_M == 1u && K_MAJOR);
const_assert OUTPUT_STEPS * ROWS_AT_ONCE == BLOCK_M;

var<private> totals: array<vec4<Sum>, BLOCK_M>;
var<workgroup> shares: array<vec4<Sum>, ROWS_AT_ONCE * THREADS>;

// One tile along K. Only the `edge` tile tests against the slice's end.
fn multiply(edge: bool, t: u32, work: Work, first: u32) {
    let end = work.k + work.depth;
    fetch_patches(edge, t, work, first);
    var unscaled = vec4<Sum>();
    var of_a = Sum();
    // unroll
    for (var i = 0u; i < PATCHES; i++) {
        let k = first + patch_k(t, i);
        if !edge || k < end {
            let count = select(4u, min(end - k, 4u), edge);
            let b = array(patch_line(i, 0u), patch_line(i, 1u), patch_line(i, 2u), patch_line(i, 3u));
            // unroll
            for (var row = 0u; row < BLOCK_M; row++) {
                let span = Span(loaded_row(min(work.m + row, work.end - 1u)), k, count);
                let a = vec4<Sum>(a_load(params.a, span, 0u));
                // unroll
                for (var j = 0u; j < 4u; j++) {
                    let across = vec4(b[0][j], b[1][j], b[2][j], b[3][j]);
                    if SCALES_SUMS {
                        unscaled += a[j] * across;
                        of_a += a[j];
                    } else {
                        totals[row] += a[j] * select(b[j], across, K_MAJOR);
                    }
                }
            }
            if SCALES_SUMS && (edge || ends_group(i)) {
                totals[0] += scaled(i, unscaled, of_a);
                unscaled = vec4<Sum>();
                of_a = Sum();
            }
        }
    }
}

fn share(t: u32, step: u32) {
    // unroll
    for (var row = 0u; row < BLOCK_M; row++) {
        // Registers can only be indexed by constants.
        if row / ROWS_AT_ONCE == step {
            shares[row % ROWS_AT_ONCE * THREADS + t] = totals[row];
        }
    }
}

const GROUPS = BLOCK_N / 4u;
// So many threads share the adding of a group's layers, as one would wait on each load in turn.
const WAYS = min(LAYERS, 8u);

fn share_at(run: u32, layer: u32) -> u32 {
    return run / GROUPS * THREADS + thread_of(run % GROUPS, layer);
}

fn add_layers(run: u32, first: u32, apart: u32, end: u32) -> vec4<Sum> {
    var total = vec4<Sum>();
    for (var layer = first; layer < end; layer += apart) {
        total += shares[share_at(run, layer)];
    }
    return total;
}

// Adds the layers, in a fixed order.
fn store_tile(t: u32, work: Work) {
    for (var step = 0u; step < OUTPUT_STEPS; step++) {
        workgroupBarrier();
        share(t, step);
        workgroupBarrier();
        if LAYERS > WAYS {
            for (var i = t; i < ROWS_AT_ONCE * GROUPS * WAYS; i += THREADS) {
                shares[share_at(i / WAYS, i % WAYS)] = add_layers(i / WAYS, i % WAYS, WAYS, LAYERS);
            }
            workgroupBarrier();
        }
        for (var i = t; i < ROWS_AT_ONCE * GROUPS; i += THREADS) {
            let row = work.m + step * ROWS_AT_ONCE + i / GROUPS;
            let column = work.n + i % GROUPS * 4u;
            if row < work.end && column < params.n {
                let run = add_layers(i, 0u, 1u, WAYS);
                store_sums(work.slice, row, column, min(params.n - column, 4u), run);
            }
        }
    }
}

@compute @workgroup_size(THREADS)
fn warptile(@builtin(local_invocation_index) t: u32, @builtin(workgroup_id) group: vec3<u32>) {
    if is_spare(group) {
        return;
    }
    let work = work_of(group);
    let end = work.k + work.depth;
    var k = work.k;
    for (; k + BLOCK_K <= end; k += BLOCK_K) {
        multiply(false, t, work, k);
    }
    if k < end {
        multiply(true, t, work, k);
    }
    store_tile(t, work);
}
