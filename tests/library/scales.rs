//! A scale that is absent, or 1, changes no result.

use warptile::{Activation, Complex, Device, Element, Gemm, Result, Rounding, Tensor, bf16, f16};

use crate::{on_each_device, tensor, values};

#[test]
fn a_real_scale_keeps_the_other_part_of_an_infinity() {
    on_each_device(|device| {
        let number = |re, im| Tensor::from_slice(device, [1], &[Complex::<f32>::new(re, im)]);
        let (a, b, mut d) = (number(1e30, 1.)?, number(1e10, 0.)?, number(0., 0.)?);
        let infinite = number(f32::INFINITY, 3.)?;
        for (gemm, im) in [
            (Gemm::new(&a, &b), 1e10),
            (Gemm::new(&a, &b).alpha(2), 2e10),
            (Gemm::new(&b, &b).c(&infinite), 3.),
        ] {
            gemm.run(&mut d)?;
            assert_eq!(d.to_vec()?, [Complex::new(f32::INFINITY, im)]);
        }
        let real = tensor::<f32>(device, [1], &[1e30]);
        Gemm::new(&real, &real).run(&mut d)?;
        assert_eq!(d.to_vec()?, [Complex::new(f32::INFINITY, 0.)]);
        Ok(())
    });
}

/// What is stored of a sum of `i8` products that comes to `sum`.
fn stored<D: Element>(
    device: &Device,
    sum: i32,
    bias: Option<i32>,
    settle: impl Fn(Gemm<'_>) -> Gemm<'_>,
) -> Result<f64> {
    let (mut a, mut b) = (vec![-128.; sum as usize >> 14], vec![-128.; sum as usize >> 14]);
    a.push((sum % (1 << 14)).into());
    b.push(1.);
    let [a, b] = [a, b].map(|x| tensor::<i8>(device, [x.len()], &x));
    let bias = bias.map(|bias| tensor::<i32>(device, [1], &[bias.into()]));
    let mut d = Tensor::<D>::zeros(device, [1])?;
    settle(bias.iter().fold(Gemm::new(&a, b.t()), Gemm::bias)).run(&mut d)?;
    Ok(values(&d)[0])
}

#[test]
fn an_integer_sum_is_rounded_once() {
    on_each_device(|device| {
        let chopped = stored::<f32>(device, 16_777_219, None, |x| x.rounding(Rounding::TowardZero));
        assert_eq!(chopped?, 16_777_218.);
        assert_eq!(stored::<bf16>(device, 16_842_753, None, |x| x)?, 16_908_288.);
        let rectified =
            stored::<bf16>(device, 16_842_753, None, |x| x.alpha(1).activation(Activation::Relu));
        assert_eq!(rectified?, 16_908_288.);
        assert_eq!(stored::<f16>(device, 16_777_217, Some(-16_777_216), |x| x)?, 1.);
        // Floats take over where integers would wrap, and for any other scale.
        assert_eq!(stored::<f32>(device, 1 << 24, Some(i32::MAX), |x| x)?, 2_164_260_864.);
        assert_eq!(stored::<f32>(device, 5, Some(1), |x| x.alpha(0.5))?, 3.5);
        Ok(())
    });
}
