//! A NaN comes out of whatever it goes into, so that a model which has diverged does not look healthy.

use warptile::{Activation, ElementType, ErrorKind, Expr, Gemm, Tensor, acc, load};

use crate::{on_each_device, tensor, values};

#[test]
fn one_nan_in_a_fills_its_row_through_every_activation() {
    use Activation::*;
    on_each_device(|device| {
        let mut a = [1.; 32 * 32];
        let ones = tensor::<f32>(device, [32, 32], &a);
        a[5 * 32 + 7] = f64::NAN;
        let (a, mut d) =
            (tensor::<f32>(device, [32, 32], &a), Tensor::<f32>::zeros(device, [32, 32])?);
        for activation in [Relu, Gelu, GeluTanh, Silu, Sigmoid, Tanh] {
            Gemm::new(&a, &ones).activation(activation).run(&mut d)?;
            let is_right = |(at, x): (usize, &f64)| x.is_nan() == (at / 32 == 5);
            assert!(values(&d).iter().enumerate().all(is_right), "{activation}");
        }
        Ok(())
    });
}

#[test]
fn every_operation_follows_its_rule() {
    const NAN: f64 = f64::NAN;
    on_each_device(|device| {
        for ty in [ElementType::F32, ElementType::F64] {
            // Column j of D takes the j-th expression, so that one kernel tests them all.
            let columns = tensor::<i32>(device, [16], &(0..16).map(f64::from).collect::<Vec<_>>());
            let one = tensor::<f32>(device, [16], &[1.; 16]);
            let (nans, column) = (tensor::<f32>(device, [2, 1], &[NAN, -NAN]), load(&columns));
            let (x, y) = (acc(), load(&one));
            let table: [(Expr<'_>, f64); 15] = [
                (x.clone().max(0.0), NAN),
                (x.clone().min(0), NAN),
                (x.clone().clamp(-1.0, 1.0), NAN),
                (y.clone().max(x.clone()), NAN),
                (Expr::from(0.0).min(x.clone()), NAN),
                (x.clone().abs().sqrt(), NAN),
                (x.clone().exp(), NAN),
                (y.clone() / x.clone(), NAN),
                (x.clone().cast(ElementType::F16).cast(ElementType::E4M3), NAN),
                (y.clone().max(NAN), 1.),
                (x.clone().less(y.clone()) + x.clone().greater_equal(y.clone()), 0.),
                (x.clone().equal(x.clone()), 0.),
                (x.clone().not_equal(x.clone()), 1.),
                (x.clone().select(2, 3), 2.),
                (x.cast(ElementType::I8), 0.),
            ];
            let expected = table.each_ref().map(|(_, value)| value.to_string());
            let all = (0..)
                .zip(table)
                .fold(y, |others, (j, (own, _))| column.clone().equal(j).select(own, others));
            let mut d = Tensor::zeros_of(device, ty, [2, 16])?;
            match Gemm::new(&nans, &one).epilogue(all).run(&mut d) {
                Err(why) if ty == ElementType::F64 && why.kind() == ErrorKind::NotSupported => {
                    continue;
                }
                outcome => outcome?,
            }
            for row in values(&d).chunks(16) {
                assert_eq!(Vec::from_iter(row[..15].iter().map(f64::to_string)), expected, "{ty}");
            }
        }
        Ok(())
    });
}
