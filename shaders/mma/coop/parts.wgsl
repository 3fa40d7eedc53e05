// The product of the held matrices, where those are the factors' high parts and then their low ones.
// Tensor cores truncate their sums, so each starts from zero and is added in true f32.

var<private> no_sums: MatrixC;

fn multiply_held() {
    // unroll
    for (var n = 0u; n < TILES_N; n++) {
        // unroll
        for (var m = 0u; m < TILES_M; m++) {
            let of_a = coopMultiplyAdd(held_a[TILES_M + m], held_b[n], no_sums);
            let low = coopMultiplyAdd(held_a[m], held_b[TILES_N + n], of_a);
            let all = coopMultiplyAdd(held_a[m], held_b[n], low * (1.0 / f32(LOW_SCALE)));
            sums[n * TILES_M + m] = sums[n * TILES_M + m] + all;
        }
    }
}
