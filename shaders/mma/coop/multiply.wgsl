// A subgroup's share of the product, in cooperative matrices.
//
// A pipeline's subgroup size is the driver's choice. The workgroup has enough threads for WARPS
// subgroups of the largest size; if they come out smaller, the surplus ones only help to copy.

const_assert THREADS % WARPS == 0u;

var<private> sums: array<MatrixC, TILES>;
// A step of each of the factors' PARTS. `mma/coop/whole` or `mma/coop/parts` multiplies them.
var<private> held_a: array<MatrixA, HELD_M>;
var<private> held_b: array<MatrixB, HELD_N>;
var<private> warp: u32;

// Cooperative operations need only their own subgroup to agree, as it does on this.
fn is_warp() -> bool { return !SUBGROUPS_VARY || warp < WARPS; }

// Adds the held matrices' product to one half of the sums.
fn multiply_half(half: u32) {
    // unroll
    for (var i = 0u; i < TILES; i++) {
        if 2u * i / TILES == half {
            sums[i] = multiply_add(i % TILES_M, i / TILES_M, sums[i]);
        }
    }
}

fn multiply_held() {
    multiply_half(0u);
    multiply_half(1u);
}

// naga needs the arguments of a cooperative load or store to be named first. The T forms are
// row-major.
fn read_a(at: u32) -> MatrixA {
    let first = &staged[at];
    let pitch = A_PITCH / SHARED_VECTOR;
    if A_K_MAJOR {
        return coopLoadT<MatrixA>(first, pitch);
    }
    return coopLoad<MatrixA>(first, pitch);
}

fn read_b(at: u32) -> MatrixB {
    let first = &staged[at];
    let pitch = B_PITCH / SHARED_VECTOR;
    if B_K_MAJOR {
        return coopLoad<MatrixB>(first, pitch);
    }
    return coopLoadT<MatrixB>(first, pitch);
}

// Reads each step of the staged tile, and multiplies all but the last.
fn read_tile() {
    let a_base = a_read_offset(warp, 0u) / SHARED_VECTOR;
    let b_base = b_read_offset(warp, 0u) / SHARED_VECTOR;
    // unroll
    for (var k = 0u; k < HELD_STEPS; k++) {
        if k > 0u {
            multiply_held();
        }
        // unroll
        for (var m = 0u; m < HELD_M; m++) {
            held_a[m] = read_a(a_base + (A_BASE + a_read_offset(0u, k * HELD_M + m)) / SHARED_VECTOR);
        }
        // unroll
        for (var n = 0u; n < HELD_N; n++) {
            held_b[n] = read_b(b_base + (B_BASE + b_read_offset(0u, k * HELD_N + n)) / SHARED_VECTOR);
        }
    }
}

fn deposit(t: u32, step: u32) {
    // unroll
    for (var known = 0u; known < OUTPUT_STEPS; known++) {
        // Registers can only be indexed by constants.
        if known == step && is_warp() {
            // unroll
            for (var i = 0u; i < DEPOSITS; i++) {
                let matrix = sums[deposit_accumulator(known, i) / DEPOSIT_WIDTH];
                let first = &slab[deposit_offset(warp, i) / SHARED_VECTOR];
                let pitch = SLAB_PITCH / SHARED_VECTOR;
                coopStoreT(matrix, first, pitch);
            }
        }
    }
}
