// A thread's share of the product, in plain arithmetic: 4 × 4 patches spread over its warp's tile.

const_assert ROWS == 4u * TILES_M && ACCUMULATORS == 4u * ROWS * TILES_N;

var<private> sums: array<vec4<Sum>, ACCUMULATORS / 4u>;

// Step `k` of a tile. It is a function because a browser's compiler takes far longer over one long
// body, and drivers inline it.
fn multiply_step(a_base: u32, b_base: u32, k: u32) {
    var a: array<vec4<Sum>, TILES_M>;
    // unroll
    for (var m = 0u; m < TILES_M; m++) {
        a[m] = get_quad(a_base, A_BASE + k * A_PITCH + a_read_offset(0u, m));
    }
    // unroll
    for (var n = 0u; n < TILES_N; n++) {
        let b = get_quad(b_base, B_BASE + k * B_PITCH + b_read_offset(0u, n));
        // unroll
        for (var j = 0u; j < 4u; j++) {
            // unroll
            for (var i = 0u; i < ROWS; i++) {
                // Snaking lets each instruction reuse an operand of the last.
                const row = select(i, ROWS - 1u - i, j % 2u == 1u);
                const at = n * ROWS + row;
                sums[at][j] = accumulate(a[row / 4u][row % 4u], b[j], sums[at][j]);
            }
        }
    }
}

fn multiply(t: u32, stage: u32) {
    let a_base = stage + a_read_offset(t, 0u);
    let b_base = stage + b_read_offset(t, 0u);
    // unroll if UNROLLS_STEPS
    for (var k = 0u; k < K_STEPS; k++) {
        multiply_step(a_base, b_base, k);
    }
}

fn deposit(t: u32, step: u32) {
    // unroll
    for (var known = 0u; known < OUTPUT_STEPS; known++) {
        // Registers can only be indexed by constants.
        if known == step {
            // unroll
            for (var i = 0u; i < DEPOSITS; i++) {
                let quad = sums[deposit_accumulator(known, i) / 4u];
                set_quad(deposit_offset(t, 0u), deposit_offset(0u, i), quad);
            }
        }
    }
}

fn slab_run(at: u32) -> vec4<Sum> { return get_quad(at, 0u); }
