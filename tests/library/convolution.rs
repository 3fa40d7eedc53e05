//! Convolution and pooling, where other libraries have gone wrong, and what they refuse. `verify` has
//! the sweep.

use warptile::{
    BackendKind, Conv, Device, ErrorKind::*, Graph, Pool, Result, Shape, SplitK, Tensor, acc, f16,
    load,
};

use crate::{assert_refused, cpu, on_each_device, tensor, values};

fn ones(device: &Device, shape: impl Into<Shape>) -> Tensor<f32> {
    let shape = shape.into();
    tensor(device, shape, &vec![1.0; shape.iter().product()])
}

fn result_of(device: &Device, conv: Conv<'_>) -> Result<Vec<f64>> {
    let mut y = Tensor::<f32>::zeros(device, conv.output_shape()?)?;
    conv.run(&mut y)?;
    Ok(values(&y))
}

#[test]
fn more_filters_than_16_bits_can_count() {
    on_each_device(|device| {
        let weights: Vec<_> = (1..=65_537).map(f64::from).collect();
        let (x, w) = (ones(device, [1; 4]), tensor::<f32>(device, [65_537, 1, 1, 1], &weights));
        assert!(result_of(device, Conv::new(&x, &w))? == weights);
        Ok(())
    });
}

#[test]
fn a_stride_goes_with_unequal_padding() {
    on_each_device(|device| {
        let (x, w) = (ones(device, [1, 4, 4, 1]), ones(device, [1, 3, 3, 1]));
        let conv = Conv::new(&x, &w).stride(2).padding_after(1);
        assert_eq!(result_of(device, conv)?, [9., 6., 6., 4.]);
        Ok(())
    });
}

#[test]
fn a_transposed_output_may_be_larger_by_less_than_the_stride() -> Result<()> {
    let device = cpu();
    let (x, w) = (tensor::<f32>(&device, [1, 2, 1], &[1., 2.]), ones(&device, [1, 3, 1]));
    let (conv, mut y) = (Conv::new(&x, &w).transposed().stride(2), ones(&device, [1, 7, 1]));
    assert_eq!(result_of(&device, conv.clone())?, [1., 1., 3., 2., 2.]);
    assert_refused(conv.run(&mut y), InvalidProblem, "[1, 5, 1], or larger by less than a stride");
    conv.run(y.view_mut().rows(..6)?)?;
    assert_eq!(values(&y), [1., 1., 3., 2., 2., 0., 1.]);
    Ok(())
}

#[test]
fn a_nan_reaches_only_the_windows_that_hold_it() {
    on_each_device(|device| {
        let mut x = tensor::<f16>(device, [1, 12, 3], &[1.0; 36]);
        x.view_mut().rows(4..5)?.fill(f32::NAN)?;
        let w = tensor::<f16>(device, [1, 7, 3], &[1.0; 21]);
        let y = result_of(device, Conv::new(&x, &w).stride(2).padding(3))?;
        assert_eq!(format!("{y:?}"), "[12.0, NaN, NaN, NaN, 21.0, 15.0]");
        Ok(())
    });
}

#[test]
fn a_graph_sees_each_new_image() {
    on_each_device(|device| {
        let (mut x, w) = (ones(device, [1, 4, 1]), ones(device, [1, 3, 1]));
        let (mut y, mut pooled) = (x.try_clone()?, ones(device, [1, 2, 1]));
        let residual = Conv::new(&x, &w).padding(1).epilogue(acc() + load(&x)).bind(&mut y)?;
        let graph = Graph::new(device, [residual, Pool::max(&y, 2).bind(&mut pooled)?])?;
        for (pixels, expected) in [([1., 2., 3., 4.], [8., 12.]), ([5., 0., 0., -1.], [10., -1.])] {
            x.write(&pixels)?;
            graph.run()?;
            assert_eq!(values(&pooled), expected);
        }
        Ok(())
    });
}

#[test]
fn tensors_in_the_fast_layout_are_not_copied() {
    on_each_device(|device| {
        let zeros = |shape: [usize; 4]| Tensor::<f16>::zeros(device, shape);
        let (x, y) = (zeros([2, 9, 9, 32])?, zeros([2, 9, 9, 32])?);
        let (dense, depthwise) = (zeros([32, 3, 3, 32])?, zeros([3, 3, 1, 32])?);
        let depthwise = Conv::new(&x, depthwise.view().permute([3, 0, 1, 2])?).groups(32);
        for conv in [Conv::new(&x, &dense).split_k(SplitK::Parallel(1)), depthwise] {
            assert_eq!(conv.padding(1).plan(&y)?.workspace_bytes(), 0);
        }
        Ok(())
    });
}

#[test]
fn a_tuned_convolution_is_remembered() -> Result<()> {
    let file = tempfile::tempdir().unwrap();
    let file = file.path().join("winners");
    let device = Device::options().backend(BackendKind::Cpu).tuning_file(&file).open()?;
    let (x, w) = (ones(&device, [1, 3, 3, 64]), ones(&device, [2, 3, 3, 64]));
    Conv::new(&x, &w).tune(&ones(&device, [1, 1, 1, 2]))?;
    assert_eq!(std::fs::read_to_string(file).unwrap().lines().count(), 2);
    assert_eq!(result_of(&device, Conv::new(&x, &w))?, [576.; 2]);
    Ok(())
}

#[test]
fn what_does_not_fit_is_named() -> Result<()> {
    let device = cpu();
    let (x, w) = (ones(&device, [1, 5, 5, 4]), ones(&device, [6, 3, 3, 4]));
    let (conv, mut y) = (Conv::new(&x, &w), ones(&device, [1, 3, 3, 6]));
    let (halves, flat) = (Tensor::<f16>::zeros(&device, [6, 3, 3, 4])?, ones(&device, [5, 4]));
    for (wrong, text) in [
        (Conv::new(x.view().permute([0, 3, 1, 2])?, &w), "both have their channels last"),
        (Conv::new(&x, &halves), "the image is f32 but the filters are f16"),
        (Conv::new(&x, &flat), "the filters have 2"),
        (Conv::new(&flat, &w), "this one has 2 axes"),
        (conv.clone().groups(0), "0 groups"),
        (conv.clone().groups(4), "4 groups"),
        (conv.clone().stride(0), "the stride must be from 1"),
        (conv.clone().stride([1, 1, 1]), "the stride has 3 numbers"),
        (conv.clone().padding(usize::MAX), "the padding must be from 0"),
        (conv.clone().dilation(3), "spans 7 pixels, but the padded image has 5"),
        (conv.clone().padding(1), "the output must be [1, 5, 5, 6], not [1, 3, 3, 6]"),
    ] {
        assert_refused(wrong.run(&mut y), InvalidProblem, text);
    }
    let doubles = Tensor::<f64>::zeros(&device, [1, 5, 4])?;
    assert_refused(Pool::max(&doubles, 2).output_shape(), NotSupported, "not f64");
    assert_refused(Pool::average(&x, [2, 0]).output_shape(), InvalidProblem, "window's size");
    assert_eq!(values(&y), [1.; 54]);
    Ok(())
}

#[test]
fn it_is_precompiled_by_being_bound() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let device = Device::options().compile_only(75, folder.path()).open();
    let Some(device) = crate::testing::need("nvrtc", "precompiling", device) else { return Ok(()) };
    let zeros = |shape: [usize; 4]| Tensor::<f16>::zeros(&device, shape);
    let (x, w, mut y) = (zeros([8, 16, 16, 32])?, zeros([32, 3, 3, 32])?, zeros([8, 14, 14, 32])?);
    Conv::new(&x, &w).bind(&mut y)?;
    let mut files = folder.path().join("sm_75").read_dir().unwrap();
    assert!(files.any(|file| file.unwrap().file_name().to_string_lossy().contains("conv2d")));
    Ok(())
}
