//! Maps and the operators on rows: what others have got wrong, and what is refused.

use std::collections::HashSet;

use warptile::{
    Complex, Device, ErrorKind::*, Expr, Gather, Map, Norm, Reduce, Result, Scatter, Softmax,
    Tensor, TopK, acc, column, f16, load, previous, row,
};

use crate::{assert_refused, cpu, on_each_device, tensor, values};

const NAN: f64 = f64::NAN;
const INFINITY: f64 = f64::INFINITY;

#[track_caller]
fn assert_near(found: &[f64], expected: &[f64], tolerance: f64) {
    let agree = |(x, y): (&f64, &f64)| (x - y).abs() <= tolerance || (x.is_nan() && y.is_nan());
    assert!(found.len() == expected.len() && found.iter().zip(expected).all(agree), "{found:?}");
}

#[test]
fn a_large_mean_does_not_cancel_the_variance() {
    on_each_device(|device| {
        let mut x = tensor::<f32>(device, [4], &[50_000., 50_001., 50_002., 50_003.]);
        Norm::layer(previous()).run(&mut x)?;
        assert_near(&values(&x), &[-1.3416, -0.4472, 0.4472, 1.3416], 1e-4);
        Ok(())
    });
}

#[test]
fn a_constant_row_gives_the_bias_however_small_epsilon_is() {
    on_each_device(|device| {
        for length in [7, 383, 20_001] {
            let mut x = tensor::<f16>(device, [length], &vec![1234.5; length]);
            let bias = tensor::<f16>(device, [1], &[0.5]);
            Norm::layer(previous()).epsilon(1e-12).bias(&bias).run(&mut x)?;
            assert_eq!(values(&x), vec![0.5; length]);
        }
        Ok(())
    });
}

#[test]
fn a_nan_takes_its_own_row_and_no_other() {
    on_each_device(|device| {
        let x = tensor::<f32>(device, [2, 2], &[1., NAN, 1., -1.]);
        let mut y = Tensor::<f32>::zeros(device, [2, 2])?;
        for norm in [Norm::rms(&x), Norm::layer(&x)] {
            norm.run(&mut y)?;
            assert_near(&values(&y), &[NAN, NAN, 1., -1.], 1e-4);
        }
        Softmax::new(&x).run(&mut y)?;
        assert_near(&values(&y), &[NAN, NAN, 0.8808, 0.1192], 1e-4);
        // Unless it is masked.
        Softmax::new(column().less(1).select(&x, f32::NEG_INFINITY)).run(&mut y)?;
        assert_near(&values(&y), &[1., 0., 1., 0.], 1e-6);
        for (reduce, other) in
            [(Reduce::max(&x), 1.), (Reduce::min(&x), -1.), (Reduce::sum(&x), 0.)]
        {
            let mut each = Tensor::<f32>::zeros(device, [2])?;
            reduce.run(&mut each)?;
            assert_near(&values(&each), &[NAN, other], 0.0);
        }
        Ok(())
    });
}

#[test]
fn top_k_sorts_a_nan_last_and_keeps_indices_distinct() {
    on_each_device(|device| {
        let top = |top: TopK, k| -> Result<_> {
            let (mut best, mut places) =
                (Tensor::<f32>::zeros(device, [k])?, Tensor::<i32>::zeros(device, [k])?);
            top.run(&mut best, &mut places)?;
            Ok((values(&best), places.to_vec()?))
        };
        let nans = tensor::<f32>(device, [64], &[NAN; 64]);
        assert_eq!(top(TopK::new(&nans, 4), 4)?.1, [0, 1, 2, 3]);
        let mixed = tensor::<f32>(device, [4], &[NAN, INFINITY, 2., INFINITY]);
        assert_eq!(top(TopK::new(&mixed, 1).smallest(), 1)?, (vec![2.], vec![2]));
        assert_eq!(top(TopK::new(&mixed, 4).smallest(), 4)?.1, [2, 1, 3, 0]);
        assert_eq!(top(TopK::new(&mixed, 4), 4)?.1, [0, 1, 3, 2]);
        let zeros = tensor::<f32>(device, [2], &[-0., 0.]);
        assert_eq!(top(TopK::new(&zeros, 2), 2)?.1, [0, 1]);
        assert_eq!(top(TopK::new(&zeros, 0), 0)?, (vec![], vec![]));
        Ok(())
    });
}

#[test]
fn empty_rows_and_tables_have_results() {
    on_each_device(|device| {
        let (none, mut y) =
            (Tensor::<f32>::zeros(device, [2, 0])?, tensor::<f32>(device, [2], &[7., 7.]));
        Reduce::sum(&none).run(&mut y)?;
        assert_eq!(values(&y), [0., 0.]);
        assert_refused(Reduce::max(&none).run(&mut y), InvalidProblem, "have no Max");
        Softmax::new(&none).run(&mut none.try_clone()?)?;
        Reduce::max(none.t()).run(&mut Tensor::<f32>::zeros(device, [0])?)?;

        y.write(&[7., 7.])?;
        let index = Tensor::<i32>::zeros(device, [1])?;
        Gather::new(none.t(), &index).run(&mut y)?;
        assert_eq!(values(&y), [0., 0.]);
        Scatter::new(&y, &index).run(&mut Tensor::<f32>::zeros(device, [0, 2])?)
    });
}

#[test]
fn a_rotary_embedding_takes_its_position_from_the_device() {
    const HALF: usize = 4;
    on_each_device(|device| {
        let given: Vec<f64> = (0..3 * 2 * HALF).map(|i| (i % 7) as f64 - 2.5).collect();
        let x = tensor::<f32>(device, [3, 2 * HALF], &given);
        let (start, mut y) = (Tensor::from_slice(device, [1], &[900])?, x.try_clone()?);

        let angle = (row() + &start) * Expr::from(1e4).pow(-column() / HALF as f64);
        let (sin, cos) = (angle.clone().sin(), angle.cos());
        let (a, b) = (x.view().columns(..HALF)?, x.view().columns(HALF..)?);
        let (first, second) = y.view_mut().split_columns(HALF)?;
        Map::new(cos.clone() * a - sin.clone() * b).run(first)?;
        Map::new(cos * b + sin * a).run(second)?;

        let y = values(&y);
        for (i, j) in (0..3).flat_map(|i| (0..HALF).map(move |j| (i, j))) {
            let (sin, cos) = ((900 + i) as f64 * 1e4f64.powf(-(j as f64) / HALF as f64)).sin_cos();
            let places = [i * 2 * HALF + j, (i * 2 + 1) * HALF + j];
            let [a, b] = places.map(|at| given[at]);
            assert_near(&places.map(|at| y[at]), &[a * cos - b * sin, b * cos + a * sin], 1e-3);
        }
        Ok(())
    });
}

#[test]
fn a_map_takes_complex_numbers_or_no_tensor_at_all() {
    on_each_device(|device| {
        let z = Tensor::from_slice(device, [2], &[Complex::new(1f32, 2.), Complex::new(0., -1.)])?;
        let mut square = z.try_clone()?;
        Map::new(load(&z) * &z).run(&mut square)?;
        assert_eq!(values(&square), [-3., 4., -1., 0.]);
        let mut identity = Tensor::<i8>::zeros(device, [2, 2])?;
        Map::new(row().equal(column())).run(&mut identity)?;
        assert_eq!(identity.to_vec()?, [1, 0, 0, 1]);
        Ok(())
    });
}

#[test]
fn ever_new_lengths_take_a_handful_of_kernels() -> Result<()> {
    for card in ["h100", "m2-metal"] {
        let device = Device::options().stand_in(card).open()?;
        let mut kernels = HashSet::new();
        for length in (1..300).chain((300..200_000).step_by(997)) {
            let x = Tensor::<f16>::zeros(&device, [3, length])?;
            let sources = Softmax::new(previous()).plan(&x)?.source()?;
            kernels.extend(sources.into_iter().map(|source| source.text));
        }
        assert!((4..=8).contains(&kernels.len()), "{} on {card}", kernels.len());
    }
    Ok(())
}

#[test]
fn what_makes_no_sense_is_refused_with_its_cause() -> Result<()> {
    let device = cpu();
    let zeros = |shape: [usize; 2]| Tensor::<f32>::zeros(&device, shape).unwrap();
    let (x, mut y, mut three) = (zeros([2, 3]), zeros([2, 3]), zeros([1, 3]));
    let mut indices = Tensor::<i32>::zeros(&device, [2, 4])?;

    assert_refused(Map::new(acc()).run(&mut y), InvalidProblem, "only in an epilogue");
    assert_refused(
        Map::new(x.t()).run(&mut y),
        InvalidProblem,
        "is 3x2, which does not broadcast to 2x3",
    );
    assert_refused(
        Map::new(load(&x).save(&mut three)).run(&mut y),
        InvalidProblem,
        "cannot be saved in a 1x3",
    );
    assert_refused(Reduce::sum(&x).run(&mut three), InvalidProblem, "must be 2x1, or that without");
    assert_refused(
        Reduce::sum(previous()).run(&mut three),
        InvalidProblem,
        "previous() has no value",
    );
    assert_refused(Reduce::sum(column()).run(&mut three), InvalidProblem, "loads no tensor");
    assert_refused(Reduce::argmax(x.t()).run(&mut three), InvalidProblem, "as i32, not as f32");
    assert_refused(Norm::rms(&x).weight(x.t()).run(&mut y), InvalidProblem, "the weight is 3x2");
    assert_refused(Norm::rms(&x).epsilon(NAN).run(&mut y), InvalidProblem, "epsilon must be");
    assert_refused(
        TopK::new(&x, 4).run(&mut zeros([2, 4]), &mut indices),
        InvalidProblem,
        "no top 4",
    );
    assert_refused(
        TopK::new(&x, 3).run(&mut y, &mut indices),
        InvalidProblem,
        "must be 2x3, not 2x4",
    );
    assert_refused(
        TopK::new(&zeros([1, 3000]), 3000).run(&mut y, &mut indices),
        NotSupported,
        "at most 2048",
    );
    assert_refused(Gather::new(&x, &three).run(&mut y), InvalidProblem, "must be integers");
    assert_refused(
        Gather::new(&x, &indices).run(&mut y),
        InvalidProblem,
        "2x4 indices cannot name",
    );
    assert_refused(Scatter::new(x.t(), &indices).run(&mut y), InvalidProblem, "equally long");
    let elsewhere = Tensor::<f32>::zeros(&cpu(), [2, 3])?;
    assert_refused(Softmax::new(&elsewhere).run(&mut y), InvalidProblem, "separately opened");
    let z = Tensor::<Complex<f32>>::zeros(&device, [2, 3])?;
    assert_refused(Softmax::new(&z).run(&mut y), InvalidProblem, "complex");
    let endless = x.view().rows(..1)?.columns(..1)?.broadcast([3, usize::MAX / 4])?;
    assert_refused(Reduce::sum(endless).run(&mut three), NotSupported, "rows or columns");
    Ok(())
}

#[test]
fn a_map_merges_axes_only_where_nothing_tells_them_apart() {
    on_each_device(|device| {
        let all: Vec<_> = (0..30).map(f64::from).collect();
        let x = tensor::<f32>(device, [3, 2, 5], &all);
        let (row_of, mut y) = (x.view().reshape([30])?.columns(..5)?, x.try_clone()?);
        let cases = [
            (load(&x) + previous(), (|i| 2. * i) as fn(f64) -> f64),
            (load(&x) - row_of, |i| i - i % 5.),
            (load(x.view().batches(..1)?) + 0, |i| i % 10.),
            (load(&x) - column() - 5 * row(), |i| i - i % 10.),
        ];
        for (expression, expected) in cases {
            Map::new(expression).run(&mut y)?;
            assert_eq!(values(&y), all.iter().copied().map(expected).collect::<Vec<_>>());
        }
        Map::new((load(&x) + f32::INFINITY).sin()).run(&mut y)?;
        assert!(values(&y).iter().all(|x| x.is_nan()));
        Ok(())
    });
}

#[test]
fn an_input_that_other_rows_would_overwrite_is_refused() -> Result<()> {
    let device = cpu();
    let (a, order) =
        (tensor::<f32>(&device, [2, 2], &[1.; 4]), tensor::<i32>(&device, [2], &[1., 0.]));
    let (mut v, mut places) = (tensor::<f32>(&device, [2], &[1., 2.]), order.try_clone()?);
    let (same, mut table) = (v.share(), a.try_clone()?);
    let refusal = "the input overlaps the output";
    assert_refused(Reduce::sum(load(&a) * &same).run(&mut v), InvalidLayout, refusal);
    assert_refused(TopK::new(load(&a) * &same, 1).run(&mut v, &mut places), InvalidLayout, refusal);
    let old = table.share();
    for epilogue in [acc() + &old, acc() + previous()] {
        let scatter = Scatter::new(&a, &order).epilogue(epilogue);
        assert_refused(scatter.run(&mut table), InvalidProblem, "no previous value");
    }
    assert_refused(Gather::new(&old, &order).run(&mut table), InvalidLayout, refusal);

    // An epilogue reads only the element that it replaces.
    Reduce::sum(&a).epilogue(acc() + &same).run(&mut v)?;
    assert_eq!(values(&v), [3., 4.]);
    Ok(())
}
