use super::*;
use crate::base::{
    layout::Layout,
    numeric::ElementType::{self, *},
};

struct Host(Vec<u8>, ElementType, Layout);

impl Host {
    fn new(ty: ElementType, layout: Layout, values: impl IntoIterator<Item = f64>) -> Self {
        let mut bytes = vec![0; ty.bytes(layout.end())];
        layout.indices().zip(values).for_each(|(at, value)| ty.store(&mut bytes, at, value));
        Self(bytes, ty, layout)
    }

    fn row(ty: ElementType, values: &[f64]) -> Self {
        Self::new(ty, Layout::row_major([values.len()]), values.iter().copied())
    }

    fn matrix(&self) -> Matrix<'_> {
        Matrix { bytes: &self.0, ty: self.1, layout: self.2 }
    }
}

/// Which of `results` are accepted for a product with one element.
fn accepted(product: Product<'_>, ty: ElementType, results: &[f64]) -> Vec<f64> {
    let passes = |result: &f64| product.check_all(Host::row(ty, &[*result]).matrix()).is_ok();
    results.iter().copied().filter(passes).collect()
}

fn square(x: &Host) -> Product<'_> {
    Product::new(x.matrix(), x.matrix().t())
}

#[test]
fn whole_numbers_allow_one_result() {
    let x = Host::row(F16, &[45.0, 5.0, 1.0]);
    assert_eq!(accepted(square(&x), F32, &[2050.9998, 2051.0, 2051.0002]), [2051.0]);
    assert_eq!(accepted(square(&x), F16, &[2050.0, 2052.0]), [2052.0]);
    assert_eq!(accepted(square(&x), I8, &[3.0, 127.0]), [127.0]);
}

#[test]
fn only_the_precision_asked_for_is_allowed() {
    let x = Host::row(F32, &[1.0003]);
    let results = [0.99, 1.0, 1.0006001, f64::NAN];
    assert_eq!(accepted(square(&x), F32, &results), [1.0006001]);
    let tf32 = Product { precision: Precision::Tf32, ..square(&x) };
    assert_eq!(accepted(tf32, F32, &results), [1.0, 1.0006001]);
}

#[test]
fn integers_are_exact_with_whole_scales_and_round_in_f32_otherwise() {
    let (x, bias) = (Host::row(U8, &[255.0; 259]), Host::row(I32, &[2.0]));
    let product = Product { bias: Some(bias.matrix()), ..square(&x) };
    assert_eq!(accepted(product, I32, &[16_841_476.0, 16_841_477.0]), [16_841_477.0]);
    let halved = Product { alpha: 0.5.into(), ..product };
    assert_eq!(accepted(halved, I32, &[8_420_739.0, 8_420_740.0]), [8_420_740.0]);
}

#[test]
fn bits_count_their_differences() {
    let (a, b) = (Host::row(B1, &[1., 1., 0., 0., 0.]), Host::row(B1, &[1., 0., 1., 1., 0.]));
    assert_eq!(accepted(Product::new(a.matrix(), b.matrix().t()), I32, &[1., 2., 3.]), [3.0]);
}

#[test]
fn a_zero_scale_hides_its_operand() {
    let (nan, three) = (Host::row(F32, &[f64::NAN]), Host::row(F32, &[3.0]));
    let no_factors =
        Product { alpha: 0.0.into(), beta: 2.0.into(), c: Some(three.matrix()), ..square(&nan) };
    assert_eq!(accepted(no_factors, F32, &[f64::NAN, 6.0]), [6.0]);
    let no_c = Product { beta: 0.0.into(), c: Some(nan.matrix()), ..square(&three) };
    assert_eq!(accepted(no_c, F32, &[f64::NAN, 9.0]), [9.0]);
}

#[test]
fn activations_are_told_apart() {
    let one = Host::row(F32, &[1.0]);
    let at_minus_one = [0.0, -0.15865525, -0.15880801, -0.26894142, 0.26894142, -0.76159416];
    for (activation, result) in Activation::ALL.into_iter().zip(at_minus_one) {
        let product =
            Product { alpha: (-1.0).into(), activation: Some(activation), ..square(&one) };
        assert_eq!(accepted(product, F32, &at_minus_one), [result], "{activation}");
    }
}

#[test]
fn screening_finds_one_wrong_element_anywhere() {
    let (m, n, k) = (300, 410, 24);
    let mut random = fastrand::Rng::with_seed(3);
    for (ty, output) in [(F16, F16), (F32, F32), (I8, I32), (B1, I32)] {
        let mut fill = |ty: ElementType, layout| {
            let scale = if ty == I8 { 100.0 } else { 2.0 };
            Host::new(ty, layout, std::iter::repeat_with(|| (random.f64() - 0.5) * scale))
        };
        let (a, b) = (fill(ty, Layout::column_major([m, k])), fill(ty, Layout::row_major([k, n])));
        let bias = fill(output, Layout::row_major([n]));
        let (a, b, bias) = (a.matrix(), b.matrix(), bias.matrix());
        let product = Product { alpha: 2.0.into(), bias: Some(bias), ..Product::new(a, b) };
        let term = |x: f64, y: f64| if ty == B1 { f64::from(x != y) } else { x * y };
        let element = |at: usize| {
            let terms = (0..k).map(|l| term(a.get([0, at / n, l]), b.get([0, l, at % n])));
            2.0 * terms.sum::<f64>() + bias.get([0, 0, at % n])
        };
        let mut d = Host::new(output, Layout::row_major([m, n]), (0..m * n).map(element));
        product.check(d.matrix()).unwrap();
        product.check_all(d.matrix()).unwrap();

        for error in [1.0, -1.0, 1e4, f64::NAN] {
            let at = random.usize(0..m * n);
            output.store(&mut d.0, at, element(at) + error);
            let found = product.check(d.matrix()).unwrap_err();
            assert_eq!((found.wrong, found.first[0].0), (1, [0, at / n, at % n]), "{ty}");
            assert!(found.checked < m * n / 50);
            output.store(&mut d.0, at, element(at));
        }
    }
}

#[test]
fn a_projection_has_every_row_of_every_band() {
    let (rows, columns) = (150, 1 << 16);
    let x = vec![1.0; columns];
    for strides in [[0, 1, 2], [0, 2, 1]] {
        let stored =
            Host::row(F32, &(0..2 * (rows + columns)).map(|at| at as f64).collect::<Vec<_>>());
        let layout = Layout::strided([1, rows, columns], strides);
        let across = strides[2] * columns * (columns - 1) / 2;
        let right = (0..rows).map(|row| (row * strides[1] * columns + across) as f64);
        assert!(Matrix { layout, ..stored.matrix() }.times(0, rows, &x).into_iter().eq(right));
    }
}
