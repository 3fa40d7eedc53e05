//! Checks a complex product as two real ones: `[Ar Ai]·[Br; −Bi]` and `[Ar Ai]·[Bi; Br]`.

use crate::{
    base::{layout::Layout, parallel::parallel_map},
    tools::reference::{Matrix, Product},
};

/// Alpha and beta are real, so they keep the parts apart.
pub(super) fn check(product: &Product<'_>, d: Matrix<'_>) -> Result<(), String> {
    let ty = product.a.ty.real();
    let b = Matrix { layout: product.b.layout.t(), ..product.b };
    let factors =
        [(product.a, [(0, 1.0), (1, 1.0)]), (b, [(0, 1.0), (1, -1.0)]), (b, [(1, 1.0), (0, 1.0)])];
    let factors = parallel_map(factors.into_iter(), |(factor, parts)| side_by_side(factor, parts));
    let [a, b_for_real, b_for_imaginary] =
        [0, 1, 2].map(|i| Matrix { bytes: &factors[i].0, ty, layout: factors[i].1 });

    let parts = [("real", b_for_real), ("imaginary", b_for_imaginary)];
    parts.into_iter().take(d.ty.parts()).enumerate().try_for_each(|(index, (name, b))| {
        let b = Matrix { layout: b.layout.t(), ..b };
        let real = Product { a, b, c: product.c.map(|c| c.part(index)), ..*product };
        real.check(d.part(index)).map_err(|mismatch| format!("in the {name} parts, {mismatch}"))
    })
}

/// A real, row-major matrix in which each element has become these two parts, with these signs.
fn side_by_side(matrix: Matrix<'_>, parts: [(usize, f64); 2]) -> (Vec<u8>, Layout) {
    let (ty, count, [batch, rows, columns]) =
        (matrix.ty.real(), matrix.ty.parts(), matrix.layout.extents);
    let mut bytes = vec![0; ty.bytes(2 * matrix.layout.len())];
    for (to, from) in matrix.layout.indices().enumerate() {
        for (side, (part, sign)) in parts.into_iter().enumerate().filter(|(_, x)| x.0 < count) {
            ty.store(&mut bytes, 2 * to + side, sign * ty.load(matrix.bytes, from * count + part));
        }
    }
    (bytes, Layout::row_major([batch, rows, 2 * columns]))
}
