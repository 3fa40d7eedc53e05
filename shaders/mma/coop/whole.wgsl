// The product of the held matrices, where those are the factors themselves.

fn multiply_held() {
    // unroll
    for (var n = 0u; n < TILES_N; n++) {
        // unroll
        for (var m = 0u; m < TILES_M; m++) {
            sums[n * TILES_M + m] = coopMultiplyAdd(held_a[m], held_b[n], sums[n * TILES_M + m]);
        }
    }
}
