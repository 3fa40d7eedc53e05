// The product of two held matrices, where those are the factors' high parts and then their low ones.
// Tensor cores truncate their sums, so each starts from zero and is added in true f32.

var<private> no_sums: MatrixC;

fn multiply_add(m: u32, n: u32, sum: MatrixC) -> MatrixC {
    let of_a = coopMultiplyAdd(held_a[TILES_M + m], held_b[n], no_sums);
    let low = coopMultiplyAdd(held_a[m], held_b[TILES_N + n], of_a);
    return sum + coopMultiplyAdd(held_a[m], held_b[n], low * (1.0 / f32(LOW_SCALE)));
}
