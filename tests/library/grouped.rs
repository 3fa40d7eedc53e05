//! Groups of rows, routing, indexed rows, triangles and lists.

use warptile::{
    BackendKind, Combine, Complex, Device, ErrorKind::*, Gemm, Result, Route, Tensor, Triangle, f16,
};

use crate::{assert_refused, cpu, on_each_device, tensor, values};

fn integers(device: &Device, values: &[i32]) -> Result<Tensor<i32>> {
    Tensor::from_slice(device, [values.len()], values)
}

/// What each of a token's choices makes of it, and their sum, if expert e multiplies by e + 1.
fn routed(device: &Device, experts: usize, x: &[f64], choices: &[i32]) -> Result<[Vec<f64>; 2]> {
    let (tokens, count) = (x.len(), choices.len());
    let factors: Vec<_> = (1..=experts).map(|e| e as f64).collect();
    let (x, w) =
        (tensor::<f32>(device, [tokens, 1], x), tensor::<f32>(device, [experts, 1, 1], &factors));
    let choices = Tensor::from_slice(device, [tokens, count / tokens], choices)?;
    let (mut ends, mut sorted) =
        (Tensor::<i32>::zeros(device, [experts])?, Tensor::<i32>::zeros(device, [count])?);
    let mut rows = choices.try_clone()?;
    Route::new(&choices).run(&mut ends, &mut sorted, &mut rows)?;

    let mut answers = tensor::<f32>(device, [count, 1], &vec![f64::NAN; count]);
    Gemm::new(&x, &w).groups(&ends).gather(&sorted).run(&mut answers)?;
    let (one, mut each, mut sums) =
        (tensor::<f32>(device, [1], &[1.0]), answers.try_clone()?, x.try_clone()?);
    Combine::new(&answers, rows.view().reshape([count, 1])?, &one).run(&mut each)?;
    Combine::new(&answers, &rows, &one).run(&mut sums)?;
    Ok([values(&each), values(&sums)])
}

#[test]
fn a_token_may_choose_one_expert_twice() {
    on_each_device(|device| {
        assert_eq!(routed(device, 4, &[1.], &[2, 0, 2])?, [vec![3., 1., 3.], vec![7.]]);
        let [each, _] = routed(device, 2, &[1., 2., 3., 4.], &[0, 0, 0, 0, 0, 0, 0, 1])?;
        assert_eq!(each, [1., 1., 2., 2., 3., 3., 4., 8.]);
        Ok(())
    });
}

#[test]
fn a_choice_that_is_no_expert_adds_nothing() {
    on_each_device(|device| {
        let results = routed(device, 4, &[1.], &[1, -1, 4, 1_000_000])?;
        assert_eq!(results, [vec![2., 0., 0., 0.], vec![2.]]);
        Ok(())
    });
}

/// The first column of D, which held NaN, if A is ones and group g's B is all g + 1.
fn grouped(device: &Device, ends: &[i32], [m, k]: [usize; 2], zeroes: bool) -> Result<Vec<f64>> {
    const N: usize = 16;
    let factors: Vec<_> = (0..ends.len() * k * N).map(|i| (1 + i / (k * N)) as f64).collect();
    let a = tensor::<f16>(device, [m, k], &vec![1.0; m * k]);
    let (b, ends) = (tensor::<f16>(device, [ends.len(), N, k], &factors), integers(device, ends)?);
    let mut d = tensor::<f16>(device, [m, N], &vec![f64::NAN; m * N]);
    let gemm = Gemm::new(&a, b.t()).groups(&ends);
    if zeroes { gemm.zero_rest() } else { gemm }.run(&mut d)?;
    Ok(values(&d).into_iter().step_by(N).collect())
}

#[test]
fn rows_beyond_all_groups_are_untouched_or_zeroed() {
    on_each_device(|device| {
        let zeroed = grouped(device, &[16, 32], [48, 16], true)?;
        assert_eq!(zeroed, [[16.; 16], [32.; 16], [0.; 16]].concat());
        let untouched = grouped(device, &[16, 32], [48, 16], false)?;
        assert!(untouched[..32] == zeroed[..32] && untouched[32..].iter().all(|x| x.is_nan()));
        Ok(())
    });
}

#[test]
fn anything_may_be_empty() {
    on_each_device(|device| {
        let results = grouped(device, &[0, 8, 16, 16, 32], [32, 16], false)?;
        assert_eq!(results, [[32.; 8], [48.; 8], [80.; 8], [80.; 8]].concat());
        assert_eq!(grouped(device, &[0, 0], [0, 16], true)?, []);
        assert_eq!(grouped(device, &[], [3, 16], true)?, [0.; 3]);
        assert!(grouped(device, &[], [3, 16], false)?.iter().all(|x| x.is_nan()));
        assert_eq!(grouped(device, &[1, 3], [3, 0], false)?, [0.; 3]);
        Ok(())
    });
}

#[test]
fn ends_that_fall_or_overshoot_take_only_the_rows_that_are_left() {
    on_each_device(|device| {
        assert_eq!(grouped(device, &[-5, 2, 1, i32::MAX], [4, 16], false)?, [32., 32., 64., 64.]);
        Ok(())
    });
}

#[test]
fn a_mirrored_product_by_its_own_adjoint_is_exactly_hermitian() {
    on_each_device(|device| {
        let (n, k, mut random) = (37, 19, fastrand::Rng::with_seed(1));
        let noise: Vec<_> = (0..n * k).map(|_| Complex::new(random.f32(), random.f32())).collect();
        let a = Tensor::from_slice(device, [n, k], &noise)?;
        let mut d = Tensor::<Complex<f32>>::zeros(device, [n, n])?;
        Gemm::new(&a, a.t()).conjugate_b().triangle(Triangle::Upper).mirrored().run(&mut d)?;
        let d = d.to_vec()?;
        for (i, j) in (0..n * n).map(|at| (at / n, at % n)) {
            let sum: Complex<f32> =
                (0..k).map(|x| noise[i * k + x] * noise[j * k + x].conj()).sum();
            assert!(d[i * n + j] == d[j * n + i].conj() && (d[i * n + j] - sum).l1_norm() < 1e-4);
        }
        Ok(())
    });
}

#[test]
fn a_grouped_product_is_tuned_apart_from_the_plain_one() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("winners");
    let device = Device::options()
        .backend(BackendKind::Cpu)
        .tuning_file(&file)
        .tune_on_first_use(true)
        .open()?;
    assert_eq!(grouped(&device, &[1, 2], [2, 16], false)?, [16., 32.]);
    let ones = tensor::<f16>(&device, [16, 16], &[1.0; 256]);
    Gemm::new(ones.view().rows(..2)?, ones.t())
        .run(&mut Tensor::<f16>::zeros(&device, [2, 16])?)?;
    assert_eq!(std::fs::read_to_string(file).unwrap().lines().skip(1).count(), 2);
    Ok(())
}

#[test]
fn mistakes_are_named() -> Result<()> {
    let device = cpu();
    let zeros = |shape: [usize; 3]| Tensor::<f32>::zeros(&device, shape);
    let (x, w, d) = (zeros([1, 4, 8])?, zeros([2, 8, 3])?, zeros([1, 4, 3])?);
    let (ends, three) = (integers(&device, &[1, 4])?, integers(&device, &[0, 1, 2])?);
    let (gemm, plain) = (Gemm::new(&x, &w), Gemm::new(&x, w.view().slice(0, ..1)?));

    gemm.clone().groups(&ends).plan(&d)?;
    assert_refused(gemm.clone().groups(&three).plan(&d), InvalidProblem, "3 ends");
    assert_refused(gemm.clone().groups(&d).plan(&d), InvalidProblem, "integers, not f32");
    assert_refused(gemm.clone().groups(&ends).plan(&zeros([2, 4, 3])?), InvalidProblem, "one D");
    assert_refused(gemm.groups(&ends).mirrored().plan(&d), NotSupported, "no groups");
    assert_refused(plain.clone().scatter(&three).plan(&d), InvalidProblem, "indices");
    assert_refused(plain.clone().mirrored().plan(&d), InvalidProblem, "square");
    assert_refused(plain.clone().zero_rest().plan(&d), InvalidProblem, "only groups");

    let [mut right, mut wrong] = [d, zeros([1, 4, 5])?];
    let list = Gemm::bind_list(&device, [(&plain, &mut right), (&plain, &mut wrong)]);
    assert_refused(list, InvalidProblem, "product 1");
    Ok(())
}
