// The product of two held matrices, where those are the factors themselves.

fn multiply_add(m: u32, n: u32, sum: MatrixC) -> MatrixC {
    return coopMultiplyAdd(held_a[m], held_b[n], sum);
}
