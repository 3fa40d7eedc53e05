//! The contracts of `docs/numerics.md`, each with numbers worked out by hand. The eighth, that
//! failures are errors, is in `errors.rs`.

use warptile::{Activation, B1, Device, Element, Gemm, I4, Layout, Result, Tensor, U4, bf16, f16};

use crate::{on_each_device, tensor, values};

const NAN: f64 = f64::NAN;

/// The dot product of `a` and `b` as `T`, stored as `D`.
fn dot<T: Element, D: Element>(device: &Device, a: &[f64], b: &[f64]) -> Result<f64> {
    let (a, b) = (tensor::<T>(device, [a.len()], a), tensor::<T>(device, [b.len()], b));
    let mut d = Tensor::<D>::zeros(device, [1])?;
    Gemm::new(&a, b.t()).run(&mut d)?;
    Ok(values(&d)[0])
}

/// `inputs` as they come out of a product by 1 that is stored as `D`.
fn stored<D: Element>(device: &Device, inputs: &[f64]) -> Result<Vec<f64>> {
    let (one, x) =
        (tensor::<f32>(device, [1], &[1.]), tensor::<f32>(device, [inputs.len()], inputs));
    let mut d = Tensor::<D>::zeros(device, [inputs.len()])?;
    Gemm::new(&one, &x).run(&mut d)?;
    Ok(values(&d))
}

#[test]
fn any_layout_runs_and_keeps_within_its_views() {
    on_each_device(|device| {
        // [[1, 2], [3, 4]] among NaNs, with no unit stride and no alignment.
        let a = tensor::<f16>(device, [10], &[NAN, 1., NAN, 3., NAN, NAN, 2., NAN, 4., NAN]);
        let a = a.view_as(Layout::strided([2, 2], [2, 5]).with_offset(1))?;
        let mut d = tensor::<f16>(device, [7], &[-1.; 7]);
        Gemm::new(a, a).run(d.view_mut_as(Layout::strided([2, 2], [3, 1]).with_offset(1))?)?;
        assert_eq!(values(&d), [-1., 7., 10., -1., 15., 22., -1.]);
        Ok(())
    });
}

#[test]
fn sums_are_wider_than_their_factors() {
    on_each_device(|device| {
        let (a, ones) = ([4096., 1., 1., 1., -4096.], [1.; 5]);
        assert_eq!(dot::<f16, f16>(device, &a, &ones)?, 3.);
        assert_eq!(dot::<bf16, bf16>(device, &a, &ones)?, 3.);
        // TF32 would drop the last bit.
        assert_eq!(dot::<f32, f32>(device, &[4097.], &[1.])?, 4097.);
        assert_eq!(dot::<u8, i32>(device, &[255.; 259], &[255.; 259])?, 16_841_475.);
        Ok(())
    });
}

#[test]
fn a_zero_scale_leaves_its_operand_unread() {
    on_each_device(|device| {
        let (nan, three) = (tensor::<f32>(device, [1], &[NAN]), tensor::<f32>(device, [1], &[3.]));
        let mut d = tensor::<f32>(device, [1], &[NAN]);
        Gemm::new(&three, &three).beta(0.).run(&mut d)?;
        assert_eq!(values(&d), [9.]);
        Gemm::new(&nan, &nan).alpha(0.).beta(2.).run(&mut d)?;
        assert_eq!(values(&d), [18.]);
        // Whole vectors have a loader of their own.
        let (ones, mut d) =
            (tensor::<f32>(device, [4, 4], &[1.; 16]), tensor::<f32>(device, [4, 4], &[NAN; 16]));
        Gemm::new(&ones, &ones).beta(0.).run(&mut d)?;
        assert_eq!(values(&d), [4.; 16]);
        Ok(())
    });
}

#[test]
fn an_empty_sum_is_zero_and_an_empty_output_is_left_alone() {
    on_each_device(|device| {
        let (empty, bias) =
            (Tensor::<f32>::zeros(device, [2, 0])?, tensor::<f32>(device, [2], &[1., 2.]));
        let mut d = tensor::<f32>(device, [2, 2], &[7.; 4]);
        Gemm::new(empty.t(), bias.t()).run(d.view_mut().rows(..0)?.columns(..1)?)?;
        assert_eq!(values(&d), [7.; 4]);
        Gemm::new(&empty, empty.t()).bias(&bias).run(&mut d)?;
        assert_eq!(values(&d), [1., 2., 1., 2.]);
        Ok(())
    });
}

#[test]
fn the_epilogue_sees_only_the_complete_sum() {
    on_each_device(|device| {
        let ones = tensor::<f32>(device, [4099], &[1.; 4099]);
        let (bias, mut d) =
            (tensor::<f32>(device, [1], &[-8000.]), tensor::<f16>(device, [1], &[1.]));
        let gemm = Gemm::new(&ones, ones.t()).alpha(2.).beta(3.).bias(&bias);
        gemm.activation(Activation::Relu).run(&mut d)?;
        assert_eq!(values(&d), [201.]);
        Ok(())
    });
}

#[test]
fn the_same_call_gives_the_same_bits() {
    on_each_device(|device| {
        let fractions: Vec<f64> = (0..33 * 999).map(|i| f64::from(i).sin()).collect();
        let x = tensor::<f32>(device, [33, 999], &fractions);
        let run = || {
            let mut d = Tensor::<f32>::zeros(device, [33, 33])?;
            Gemm::new(&x, x.t()).run(&mut d)?;
            d.view().to_packed()
        };
        let first = run()?;
        assert!(first.iter().any(|&byte| byte != 0));
        for _ in 0..5 {
            assert!(run()? == first);
        }
        Ok(())
    });
}

#[test]
fn outputs_round_to_nearest_even_and_integers_saturate() {
    on_each_device(|device| {
        let halves = stored::<f16>(device, &[2049., 2051., 65519., 65520., 3. * 2f64.powi(-25)])?;
        assert_eq!(halves, [2048., 2052., 65504., f64::INFINITY, 2f64.powi(-23)]);
        assert_eq!(stored::<bf16>(device, &[257., 259., -257.5])?, [256., 260., -258.]);
        let inputs = [0.5, 1.5, -2.5, 1e20, -1e20];
        assert_eq!(stored::<i8>(device, &inputs)?, [0., 2., -2., 127., -128.]);
        assert_eq!(stored::<U4>(device, &inputs)?, [0., 2., 0., 15., 0.]);
        assert_eq!(stored::<i32>(device, &inputs)?, [0., 2., -2., 2147483647., -2147483648.]);
        assert_eq!(stored::<i8>(device, &[NAN])?, [0.]);
        assert!(stored::<f16>(device, &[NAN])?[0].is_nan());
        Ok(())
    });
}

#[test]
fn sub_byte_factors_multiply() {
    on_each_device(|device| {
        assert_eq!(dot::<I4, i32>(device, &[-8., 7., 1.], &[-8., -8., 3.])?, 11.);
        assert_eq!(dot::<B1, i32>(device, &[1., 1., 0., 0., 0.], &[1., 0., 1., 1., 0.])?, 3.);
        Ok(())
    });
}
