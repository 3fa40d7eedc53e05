//! Tensors, and the views that rearrange them.

use warptile::{
    ElementType, ErrorKind::*, Gemm, I4, Layout, Map, Result, Shape, Tensor, U4, load, previous,
};

use crate::{assert_refused, cpu, on_each_device, tensor, values};

#[test]
fn every_type_comes_back_as_it_went_in() {
    use ElementType::*;
    on_each_device(|device| {
        // An odd count ends within a word, and for the narrowest types within a byte.
        let inputs = (0..37).map(|i| f64::from(i % 11 - 3));
        for ty in [F16, BF16, F32, F64, I8, U8, I4, U4, B1, I32] {
            let x = Tensor::from_values_of(device, ty, [37], inputs.clone())?;
            let rounded: Vec<f64> = inputs.clone().map(|x| ty.round(x)).collect();
            assert_eq!(values(&x), rounded, "{ty}");
            assert_eq!(x.view().columns(19..)?.to_f64_vec()?, rounded[19..], "{ty}");
        }
        Ok(())
    });
}

#[test]
fn views_select_and_rearrange() {
    on_each_device(|device| {
        let x = Tensor::from_slice(device, [2, 2, 3], &[0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11])?;
        let second = x.view().batches(1..)?;
        assert_eq!(second.t().to_vec()?, [6, 9, 7, 10, 8, 11]);
        assert_eq!(x.view().rows(1..)?.columns(..=1)?.to_vec()?, [3, 4, 9, 10]);
        assert_eq!(second.columns(2..)?.broadcast([2, 2])?.to_vec()?, [8, 8, 11, 11]);
        assert_eq!(x.view_as(Layout::strided([3], [5]).with_offset(1))?.to_vec()?, [1, 6, 11]);
        assert_eq!(second.rows(2..)?.to_vec()?, [0i32; 0]);
        Ok(())
    });
}

#[test]
fn sub_byte_rows_follow_each_other_without_gaps() {
    on_each_device(|device| {
        let x = Tensor::<I4>::from_packed(device, [2, 3], &[0x21, 0xf3, 0xde])?;
        assert_eq!(values(&x), [1., 2., 3., -1., -2., -3.]);
        assert_eq!(x.view().rows(1..)?.to_packed()?, [0xef, 0x0d]);
        Ok(())
    });
}

#[test]
fn one_tensor_serves_as_every_input() {
    on_each_device(|device| {
        let x = tensor::<f32>(device, [2, 2], &[1., 2., 3., 4.]);
        let mut d = Tensor::<f32>::zeros(device, [2, 3])?;
        let gemm = Gemm::new(&x, x.t()).c(&x).bias(x.view().columns(1..)?);
        gemm.run(d.view_mut().columns(1..)?)?;
        assert_eq!(values(&d), [0., 8., 15., 0., 18., 33.]);
        Ok(())
    });
}

#[test]
fn a_copy_interleaves_as_cutlass_does() {
    on_each_device(|device| {
        let counting: Vec<i32> = (0..3 * 64).collect();
        let (x, mut y) =
            (Tensor::from_slice(device, [3, 64], &counting)?, Tensor::<i32>::zeros(device, [192])?);
        y.view_mut_as(Layout::column_major_interleaved([3, 64], 32)?)?.copy_from(&x)?;
        let stored = y.to_vec()?;
        for (row, column) in (0..3).flat_map(|row| (0..64).map(move |column| (row, column))) {
            assert_eq!(
                stored[column / 32 * 96 + row * 32 + column % 32],
                counting[row * 64 + column]
            );
        }
        let turned = y.view_as(Layout::row_major_interleaved([64, 3], 32)?)?;
        assert_eq!(turned.rows(31..33)?.to_vec()?, [31, 95, 159, 32, 96, 160]);
        Ok(())
    });
}

#[test]
fn an_empty_tensor_may_have_any_other_extents() {
    const MAX: usize = usize::MAX;
    on_each_device(|device| {
        for ty in [ElementType::F16, ElementType::B1, ElementType::CF32] {
            for [batch, m, n, k] in [[0, MAX, MAX, MAX], [MAX, 0, MAX, 0], [MAX, MAX, 0, 0]] {
                let zeros = |rows, columns| Tensor::zeros_of(device, ty, [batch, rows, columns]);
                let (a, b, c, mut d) = (zeros(m, k)?, zeros(n, k)?, zeros(n, m)?, zeros(m, n)?);
                let gemm = Gemm::new(&a, b.t()).c(c.t());
                gemm.run(&mut d)?;
                assert_eq!(gemm.tune(&d)?.workspace_bytes(), 0);
                d.view_mut().copy_from(c.t())?;
                d.view_mut().rows(m / 2..)?.columns(n / 2..)?.fill(1.)?;
                assert_eq!((values(&d), c.t().to_packed()?), (vec![], vec![]));
            }
        }
        Ok(())
    });
}

#[test]
fn five_axes_can_be_sliced_reordered_and_regrouped() {
    on_each_device(|device| {
        let shape = Shape::try_from(&vec![1, 2, 3, 2, 2][..])?;
        let mut x = Tensor::from_slice(device, shape, &(0..24).collect::<Vec<i32>>())?;
        assert_eq!((&*x.shape(), x.extents()), (&[1, 2, 3, 2, 2][..], [6, 2, 2]));
        let part = x.view().slice(2, 1..)?.slice(4, 1..)?.permute([0, 3, 2, 1, 4])?;
        assert_eq!(part.layout().all_strides(), [0, 2, 4, 12, 0]);
        assert_eq!(part.to_vec()?, [5, 17, 9, 21, 7, 19, 11, 23]);
        assert_eq!(
            part.to_tensor::<i32>()?.view().reshape([2, 4])?.t().to_vec()?,
            [5, 7, 17, 19, 9, 11, 21, 23]
        );

        x.view_mut().reshape([6, 4])?.rows(4..)?.columns(1..3)?.t().write(&[-1, -2, -3, -4])?;
        assert_eq!(x.to_vec()?[16..], [16, -1, -3, 19, 20, -2, -4, 23]);
        Ok(())
    });
}

#[test]
fn cholesky_s_factor_is_found_in_place() {
    on_each_device(|device| {
        let mut a =
            tensor::<f32>(device, [3, 3], &[4., 12., -16., 12., 37., -43., -16., -43., 98.]);
        for step in 0..3 {
            let (mut column, rest) =
                a.view_mut().rows(step..)?.columns(step..)?.split_columns(1)?;
            let (mut pivot, mut below) = column.view_mut().split_rows(1)?;
            Map::new(previous().sqrt()).run(&mut pivot)?;
            Map::new(previous() / load(&pivot)).run(&mut below)?;
            Gemm::new(&below, below.view().t()).alpha(-1).beta(1).run(rest.rows(1..)?)?;
        }
        let lower = [0, 3, 4, 6, 7, 8].map(|at| (values(&a)[at] * 100.0).round() / 100.0);
        assert_eq!(lower, [2., 6., 1., -8., 5., 3.]);
        Ok(())
    });
}

#[test]
fn bits_can_be_seen_as_another_type() {
    on_each_device(|device| {
        let mut x = Tensor::from_slice(device, [2, 2], &[1f32, -2., 0., 0.])?;
        let kept = x.try_clone()?;
        assert_eq!(x.t().reinterpret::<i32>()?.to_vec()?, [0x3f80_0000, 0, -0x4000_0000, 0]);
        let bytes = x.view().rows(..1)?.columns(1..)?.reinterpret::<u8>()?;
        assert_eq!(bytes.to_vec()?, [0, 0, 0, 0xc0]);
        assert_eq!(bytes.reinterpret::<f32>()?.to_vec()?, [-2.]);
        x.view_mut().reinterpret::<U4>()?.rows(1..)?.columns(7..8)?.fill(4)?;
        assert_eq!([x.to_vec()?, kept.to_vec()?], [[1., -2., 2., 0.], [1., -2., 0., 0.]]);
        Ok(())
    });
}

#[test]
fn a_view_that_cannot_be_made_is_refused_with_its_cause() -> Result<()> {
    let mut x = Tensor::<u8>::zeros(&cpu(), [2, 3, 4, 6])?;
    let view = x.view();
    assert_refused(Shape::try_from(&[1; 6][..]), InvalidLayout, "at most 5 axes, not 6");
    assert_refused(Layout::from_strides(&[2, 2], &[1]), InvalidLayout, "2 strides, not 1");
    assert_refused(view.slice(4, ..), InvalidLayout, "has 4 axes, so no axis 4");
    assert_refused(view.slice(0, 1..3), InvalidLayout, "along its axis 0 the indices 1..3");
    assert_refused(view.permute([0, 1, 1, 2]), InvalidLayout, "each of the 4 axes");
    assert_refused(view.reshape([5, 5]), InvalidLayout, "has 144 elements");
    assert_refused(view.t().reshape([144]), InvalidLayout, "copy it first");
    assert_refused(view.reinterpret::<f32>(), InvalidLayout, "cannot be seen as f32");
    assert_refused(view.t().reinterpret::<U4>(), InvalidLayout, "contiguous");
    assert_refused(view.broadcast([6, 4, 6]), InvalidProblem, "2x3x4x6, which does not broadcast");
    let repeated = x.view_mut_as(Layout::strided([2, 6], [0, 1]))?;
    assert_refused(repeated.split_rows(1), InvalidLayout, "its elements overlap");
    Ok(())
}
