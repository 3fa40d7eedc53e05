//! Epilogue expressions, against plain Rust.

use warptile::{
    Activation, BackendKind, Complex, Device, ElementType, ErrorKind::*, Expr, Gemm, Result,
    Rounding, Tensor, acc, f16, load, previous,
};

use crate::{cpu, errors::assert_refused, on_each_device, tensor, values};

/// Small whole numbers with no pattern.
fn whole(count: usize, seed: u64) -> Vec<f64> {
    let mut random = fastrand::Rng::with_seed(seed);
    (0..count).map(|_| random.i32(-4..=4).into()).collect()
}

const M: usize = 5;
const N: usize = 7;
const K: usize = 9;

/// Checks each element of `d` against `expected(row, column, sum)`, for a product `a·bᵀ`.
#[track_caller]
fn assert_near<T>(
    d: &Tensor<T>,
    [a, b]: [&[f64]; 2],
    tolerance: f64,
    expected: impl Fn(usize, usize, f64) -> f64,
) {
    for (at, found) in values(d).into_iter().enumerate() {
        let (i, j) = (at / N, at % N);
        let wanted = expected(i, j, (0..K).map(|k| a[i * K + k] * b[j * K + k]).sum());
        assert!((found - wanted).abs() <= tolerance, "D[{i}, {j}] is {found}, not {wanted}");
    }
}

#[test]
fn a_layer_a_gate_and_distances_are_fused() {
    on_each_device(|device| {
        let (a, b, bias, other) = (whole(M * K, 1), whole(N * K, 2), whole(N, 3), whole(M * N, 4));
        let (x, w) = (tensor::<f16>(device, [M, K], &a), tensor::<f16>(device, [N, K], &b));
        let (t_bias, t_other) =
            (tensor::<f16>(device, [N], &bias), tensor::<f32>(device, [M, N], &other));
        let (gemm, mut d) = (Gemm::new(&x, w.t()), Tensor::<f32>::zeros(device, [M, N])?);

        gemm.clone().epilogue((acc() + load(&t_bias)).gelu() + load(&t_other)).run(&mut d)?;
        let gelu = |x: f64| x * (1.0 + libm::erf(x / 2f64.sqrt())) / 2.0;
        assert_near(&d, [&a, &b], 1e-5, |i, j, sum| gelu(sum + bias[j]) + other[i * N + j]);

        gemm.clone().epilogue(acc().silu() * load(&t_other)).run(&mut d)?;
        assert_near(&d, [&a, &b], 1e-4, |i, j, sum| sum / (1.0 + (-sum).exp()) * other[i * N + j]);

        let norms = |x: &[f64]| -> Vec<f64> {
            x.chunks(K).map(|x| x.iter().map(|x| x * x).sum()).collect()
        };
        let (of_a, of_b) =
            (tensor::<f32>(device, [M, 1], &norms(&a)), tensor::<f32>(device, [N], &norms(&b)));
        gemm.epilogue(load(&of_a) + load(&of_b) - 2.0 * acc()).run(&mut d)?;
        assert_near(&d, [&a, &b], 0.0, |i, j, _| {
            (0..K).map(|k| (a[i * K + k] - b[j * K + k]).powi(2)).sum()
        });
        Ok(())
    });
}

#[test]
fn an_integer_product_is_rescaled_by_row_and_column() {
    on_each_device(|device| {
        let (a, b) = (whole(M * K, 5), whole(N * K, 6));
        let (rows, columns) = ([0.5f32, 1.7, 0.03, 9., 1.], [1f32, 0.5, 3.3, -2., 0.9, 25., 0.25]);
        let (x, w) = (tensor::<i8>(device, [M, K], &a), tensor::<i8>(device, [N, K], &b));
        let by_row = Tensor::from_slice(device, [M, 1], &rows)?;
        let by_column = Tensor::from_slice(device, [N], &columns)?;
        let mut d = Tensor::<i8>::zeros(device, [M, N])?;
        let gemm = Gemm::new(&x, w.t()).epilogue(acc() * load(&by_row) * load(&by_column));
        let scaled = |i: usize, j: usize, sum: f64| sum as f32 * rows[i] * columns[j];

        gemm.run(&mut d)?;
        assert_near(&d, [&a, &b], 0.0, |i, j, x| (scaled(i, j, x).round_ties_even() as i8).into());
        gemm.rounding(Rounding::TowardZero).run(&mut d)?;
        assert_near(&d, [&a, &b], 0.0, |i, j, x| (scaled(i, j, x) as i8).into());
        Ok(())
    });
}

/// `expression` of a sum of `x` and an old D of `y`, for each pair.
fn evaluate(expression: Expr<'_>, pairs: &[[f32; 2]]) -> Result<Vec<f32>> {
    let device = cpu();
    let [x, mut d] = [0, 1].map(|i| {
        let values: Vec<f32> = pairs.iter().map(|pair| pair[i]).collect();
        Tensor::from_slice(&device, [pairs.len()], &values).unwrap()
    });
    let one = Tensor::from_slice(&device, [1], &[1f32])?;
    Gemm::new(&one, &x).epilogue(expression).run(&mut d)?;
    d.to_vec()
}

#[test]
fn the_cpu_evaluates_as_rust_does() -> Result<()> {
    let numbers = [0., 1., -1., 0.3, -2.5, 7e4, 3e38, 1e-40, f32::INFINITY, f32::NAN];
    let pairs: Vec<_> = numbers.iter().flat_map(|&x| numbers.map(|y| [x, y])).collect();
    let (x, y) = (acc, previous);
    type Plain = fn(f32, f32) -> f32;
    let table: [(Expr<'_>, Plain); 19] = [
        (x() + y(), |x, y| x + y),
        (1 - x() * y(), |x, y| 1. - x * y),
        (-x() / y().abs(), |x, y| -x / y.abs()),
        (x().sqrt(), |x, _| x.sqrt()),
        (x().exp(), |x, _| f64::from(x).exp() as f32),
        (x().min(y()), |x, y| if y < x || y.is_nan() { y } else { x }),
        (x().max(y()), |x, y| if y > x || y.is_nan() { y } else { x }),
        (x().clamp(-1, 0.5), |x, _| x.clamp(-1., 0.5)),
        (x().clamp(f32::NAN, 0.5), |x, _| if x > 0.5 { 0.5 } else { x }),
        (x().less(y()), |x, y| (x < y).into()),
        (x().less_equal(y()), |x, y| (x <= y).into()),
        (x().greater(y()), |x, y| (x > y).into()),
        (x().greater_equal(y()), |x, y| (x >= y).into()),
        (x().equal(y()) - 2 * x().not_equal(y()), |x, y| if x == y { 1. } else { -2. }),
        (x().select(y(), 3), |x, y| if x != 0. { y } else { 3. }),
        (x().cast(ElementType::F16), |x, _| f16::from_f32(x).into()),
        (x().cast(ElementType::I32) * 65536, |x, _| {
            (x.round_ties_even() as i32).wrapping_mul(65536) as f32
        }),
        (x().cast(ElementType::U8) / 2, |x, _| f32::from(x.round_ties_even() as u8) / 2.),
        ((x() * Complex::new(0., 2.)).conj().im(), |x, _| -2. * x),
    ];
    for (row, (expression, plain)) in table.into_iter().enumerate() {
        for (&[x, y], found) in pairs.iter().zip(evaluate(expression, &pairs)?) {
            let wanted = plain(x, y);
            let same = found == wanted || (found.is_nan() && wanted.is_nan());
            assert!(same, "row {row} of {x} and {y} is {found}, not {wanted}");
        }
    }
    Ok(())
}

#[test]
fn activations_have_their_limits_at_infinity() {
    use Activation::*;
    const INFINITY: f64 = f64::INFINITY;
    on_each_device(|device| {
        // WGSL promises nothing of infinities. The suite has every finite magnitude.
        if device.info().backend == BackendKind::Wgpu {
            return Ok(());
        }
        let (one, x) = (
            tensor::<f32>(device, [1], &[1.]),
            tensor::<f32>(device, [3], &[-INFINITY, INFINITY, f64::NAN]),
        );
        let mut d = Tensor::<f32>::zeros(device, [3])?;
        let gated = [Relu, Gelu, GeluTanh, Silu].map(|f| (f, [0., INFINITY]));
        for (activation, limits) in
            gated.into_iter().chain([(Sigmoid, [0., 1.]), (Tanh, [-1., 1.])])
        {
            Gemm::new(&one, &x).activation(activation).run(&mut d)?;
            let found = values(&d);
            assert!(found[..2] == limits && found[2].is_nan(), "{activation}: {found:?}");
        }
        Ok(())
    });
}

#[test]
fn an_expression_beyond_a_limit_is_refused() -> Result<()> {
    let attempt = |device: &Device, loads: usize, negations: usize| {
        let x = Tensor::<f32>::zeros(device, [1])?;
        let sum = (0..loads).fold(acc(), |sum, _| sum + load(&x));
        Gemm::new(&x, &x).epilogue((0..negations).fold(sum, |sum, _| -sum)).plan(&x)
    };
    attempt(&cpu(), 0, 255)?;
    assert_refused(attempt(&cpu(), 0, 256), NotSupported, "more than 256 operations");
    assert_refused(attempt(&cpu(), 0, 100_000), NotSupported, "more than 256 operations");
    attempt(&cpu(), 12, 0)?;
    assert_refused(attempt(&cpu(), 13, 0), NotSupported, "13 tensors, and the limit is 12");
    let weakest = Device::options().stand_in("webgpu").open()?;
    attempt(&weakest, 5, 0)?;
    assert_refused(attempt(&weakest, 6, 0), NotSupported, "9 tensors, and this device allows 8");
    Ok(())
}

#[test]
fn an_expression_must_suit_its_operands() -> Result<()> {
    let device = cpu();
    let (x, long) = (Tensor::<f32>::zeros(&device, [2, 2])?, Tensor::<f32>::zeros(&device, [3])?);
    let plan = |expression| Gemm::new(&x, &x).epilogue(expression).plan(&x);
    let turned = || acc() * Complex::new(0., 1.);
    assert_refused(plan(load(&x) + load(&long)), InvalidProblem, "tensor 2 is 1x3");
    assert_refused(plan(turned()), InvalidProblem, "a complex result does not fit in f32");
    assert_refused(plan(turned().relu().re()), InvalidProblem, "to a complex number");
    let imaginary = Gemm::new(&x, &x).alpha(Complex::new(0., 1.));
    assert_refused(imaginary.plan(&x), InvalidProblem, "imaginary part");
    Ok(())
}

#[test]
fn other_numbers_need_no_other_plan() {
    on_each_device(|device| {
        let (x, mut d) = (tensor::<f32>(device, [1], &[3.]), tensor::<f32>(device, [1], &[0.]));
        let gemm = |scale: f64, shift: f64| Gemm::new(&x, &x).epilogue(acc() * scale + shift);
        // Equal numbers must not have been merged.
        let plan = gemm(1., 1.).plan(&d)?;
        plan.bind(gemm(-2., 0.5), &mut d)?.run()?;
        assert_eq!(values(&d), [-17.5]);
        let other = Gemm::new(&x, &x).epilogue(acc() * 1. - 1.);
        assert_refused(plan.bind(other, &mut d), InvalidProblem, "another epilogue");
        Ok(())
    });
}

#[test]
fn a_second_epilogue_follows_the_first() -> Result<()> {
    let device = cpu();
    let (zero, five) = (tensor::<f32>(&device, [1], &[0.]), tensor::<f32>(&device, [1], &[5.]));
    let (shared, mut d) = (acc() + load(&five), Tensor::<f32>::zeros(&device, [1])?);
    for (expressions, expected) in [
        (vec![acc() + 1.0, acc() * 2.0], 2.),
        (vec![shared.clone(), shared.clone() * shared, acc()], 100.),
        (vec![acc() + 1.0, load(&five)], 5.),
    ] {
        expressions.into_iter().fold(Gemm::new(&zero, &zero), Gemm::epilogue).run(&mut d)?;
        assert_eq!(values(&d), [expected]);
    }
    let long = || (0..200).fold(acc(), |x, _| -x);
    let twice = Gemm::new(&zero, &zero).epilogue(long()).epilogue(long());
    assert_refused(twice.plan(&d), NotSupported, "more than 256 operations");
    Ok(())
}

#[test]
fn a_formula_does_not_depend_on_the_order_of_its_making() -> Result<()> {
    let device = cpu();
    let [x, m, n, mut d] = [3., 10., 100., 0.].map(|value| tensor::<f32>(&device, [1], &[value]));
    let plan = Gemm::new(&x, &x).epilogue((acc() * 2.0 + load(&m) - 1.0) * load(&n)).plan(&d)?;
    let (last, shift, first) = (load(&n), Expr::from(4.0), load(&m));
    let backwards = Gemm::new(&x, &x).epilogue((acc() * 5.0 + first - shift) * last);
    plan.bind(backwards, &mut d)?.run()?;
    assert_eq!(values(&d), [5100.]);
    Ok(())
}
