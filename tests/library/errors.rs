//! Bad input is an error whose text names the operand and the numbers.

use std::fmt::Debug;

use warptile::{
    Activation, BackendKind, Device, ElementType,
    ErrorKind::{self, *},
    Family, Gemm, Kernel, Layout, Precision, Result, Tensor, f16,
};

use crate::{cpu, on_each_device};

#[track_caller]
pub fn assert_refused(result: Result<impl Debug>, kind: ErrorKind, text: &str) {
    let error = result.unwrap_err();
    assert!(error.kind() == kind && error.to_string().contains(text), "{error:?}");
}

#[test]
fn sizes_must_make_a_product() -> Result<()> {
    let device = cpu();
    let zeros = |shape: [usize; 3]| Tensor::<f32>::zeros(&device, shape).unwrap();
    let (a, b, mut d) = (zeros([1, 128, 64]), zeros([1, 64, 256]), zeros([2, 128, 256]));
    let inner = "A is 128x64 but B is 32x256: the inner sizes differ";
    assert_refused(Gemm::new(&a, b.view().rows(..32)?).run(&mut d), InvalidProblem, inner);
    let outer = "must be 128x256, but D is 2x256x128";
    assert_refused(Gemm::new(&a, &b).run(d.view_mut().t()), InvalidProblem, outer);
    let three = zeros([3, 128, 64]);
    assert_refused(Gemm::new(&three, &b).run(&mut d), InvalidProblem, "A is 3x128x64");
    assert_refused(Gemm::new(&a, &b).c(&a).run(&mut d), InvalidProblem, "C is 128x64");
    assert_refused(Gemm::new(&a, &b).bias(&b).run(&mut d), InvalidProblem, "bias is 64x256");
    Ok(())
}

#[cfg(target_pointer_width = "64")]
#[test]
fn an_extent_beyond_31_bits_is_refused() -> Result<()> {
    let device = cpu();
    let (x, mut d) = (Tensor::<f32>::zeros(&device, [1])?, Tensor::<f32>::zeros(&device, [1])?);
    let long = x.view().broadcast([1usize << 31])?;
    assert_refused(Gemm::new(long, long.t()).run(&mut d), NotSupported, "2147483647");
    Ok(())
}

#[test]
fn types_must_make_a_product() -> Result<()> {
    let device = cpu();
    let (half, whole) = (Tensor::<f16>::zeros(&device, [1])?, Tensor::<i32>::zeros(&device, [1])?);
    let mut d = Tensor::<f32>::zeros(&device, [1])?;
    assert_refused(Gemm::new(&half, &whole).run(&mut d), InvalidProblem, "A is f16 but B is i32");
    assert_refused(Gemm::new(&whole, &whole).run(&mut d), NotSupported, "convert them to f64");
    let tf32 = Gemm::new(&half, &half).precision(Precision::Tf32);
    assert_refused(tf32.run(&mut d), InvalidProblem, "is for f32, but A and B are f16");
    let bytes = Tensor::zeros_of(&device, ElementType::U8, [1])?;
    assert_refused(bytes.into_typed::<i8>(), InvalidProblem, "holds u8, not i8");
    Ok(())
}

#[test]
fn views_must_fit_and_outputs_must_not_overlap() -> Result<()> {
    let device = cpu();
    let (x, mut d) = (Tensor::<f32>::zeros(&device, [2, 2])?, Tensor::<f32>::zeros(&device, [4])?);
    let square = Layout::row_major([2, 2]);
    let huge = Layout::strided([3, 3], [usize::MAX; 2]);
    for layout in [square.with_offset(1), square.with_offset(usize::MAX), huge] {
        assert_refused(x.view_as(layout), InvalidLayout, "does not fit in 4 elements");
    }
    assert_refused(x.view().rows(1..3), InvalidLayout, "no rows 1..3");
    assert_refused(x.view().columns(..=usize::MAX), InvalidLayout, "no columns");
    assert_refused(x.view().broadcast([4, 2]), InvalidProblem, "does not broadcast to 4x2");
    for strides in [[0, 1], [1, 1]] {
        let d = d.view_mut_as(Layout::strided([2, 2], strides))?;
        assert_refused(Gemm::new(&x, &x).run(d), InvalidLayout, "overlap");
    }
    assert_refused(d.write(&[0.; 3]), InvalidLayout, "takes 4 values, not 3");
    let short = Tensor::<f16>::from_packed(&device, [3], &[0; 5]);
    assert_refused(short, InvalidLayout, "takes 6 bytes, but 5 were given");
    Ok(())
}

#[test]
fn a_copy_needs_a_source_that_fits_and_a_place_for_each_element() -> Result<()> {
    let device = cpu();
    let (x, mut d) = (Tensor::<f32>::zeros(&device, [3])?, Tensor::<f16>::zeros(&device, [2, 2])?);
    assert_refused(d.view_mut().copy_from(&x), InvalidProblem, "the source is 1x3");
    assert_refused(d.view_mut_as(Layout::strided([3], [0]))?.fill(1.), InvalidLayout, "overlap");
    assert_refused(Layout::row_major_interleaved([8, 8], 3), InvalidLayout, "power of two");
    assert_refused(Layout::row_major([8, 8]).interleaved_columns(4), InvalidLayout, "overlap");
    Ok(())
}

#[test]
fn operands_must_share_a_device() -> Result<()> {
    let (x, mut d) = (Tensor::<f32>::zeros(&cpu(), [1])?, Tensor::<f32>::zeros(&cpu(), [1])?);
    assert_refused(Gemm::new(&x, &x).run(&mut d), InvalidProblem, "separately opened");
    Ok(())
}

#[test]
fn a_tensor_too_large_is_an_error_and_the_device_lives_on() {
    on_each_device(|device| {
        for shape in [[usize::MAX; 3], [1, 1 << 30, 1 << 30]] {
            assert_refused(Tensor::<f32>::zeros(device, shape), OutOfMemory, "tensor");
        }
        assert_eq!(Tensor::<f32>::zeros(device, [2])?.to_vec()?, [0.; 2]);
        Ok(())
    });
}

#[test]
fn what_is_asked_for_by_name_never_falls_back() -> Result<()> {
    for &backend in BackendKind::ALL {
        assert_refused(Device::options().backend(backend).index(99).open(), Unavailable, "");
    }
    let mixed = Device::options().backend(BackendKind::Cpu).family(Family::Sm75);
    assert_refused(mixed.open(), NotSupported, "sm75 runs on cuda, not on cpu");

    let device = cpu();
    let (x, mut d) = (Tensor::<f16>::zeros(&device, [1])?, Tensor::<f16>::zeros(&device, [1])?);
    let gemm = Gemm::new(&x, &x).kernel("sm80_128x256x32_64x64_3".parse()?);
    assert_refused(gemm.run(&mut d), NotSupported, "sm80");
    Ok(())
}

#[test]
fn opening_says_why_each_better_backend_was_passed_over() -> Result<()> {
    let device = Device::open()?;
    let better = BackendKind::ALL.iter().take_while(|&&backend| backend != device.info().backend);
    assert!(better.eq(device.passed_over().iter().map(|(backend, _)| backend)));
    assert!(!device.info().software);
    Ok(())
}

#[test]
fn unknown_names_list_the_known_ones() {
    assert_refused("f8".parse::<ElementType>(), InvalidProblem, "f16, bf16");
    assert_refused("swish".parse::<Activation>(), InvalidProblem, "silu");
    assert_refused("sm99".parse::<Family>(), InvalidProblem, "sm80");
    assert_refused("metal".parse::<BackendKind>(), InvalidProblem, "wgpu");
    for name in ["", "sm80", "sm80_0x64x32_32x32_2", "sm80_64x64_32x32_2"] {
        assert_refused(name.parse::<Kernel>(), InvalidProblem, "not a kernel name like");
    }
}

#[test]
fn a_transposition_that_would_fit_is_suggested() -> Result<()> {
    let device = cpu();
    let zeros = |shape: [usize; 2]| Tensor::<f32>::zeros(&device, shape).unwrap();
    for (b, advice) in [([5, 3], "transposing B"), ([2, 5], "transposing A"), ([5, 2], "swapping")]
    {
        let (a, b) = (zeros([2, 3]), zeros(b));
        assert_refused(Gemm::new(&a, &b).plan(&a), InvalidProblem, advice);
    }
    Ok(())
}

#[test]
#[cfg(unix)]
fn a_forked_child_is_refused_the_gpu_and_keeps_the_cpu() -> Result<()> {
    let wgpu = Device::options().backend(BackendKind::Wgpu).cooperative_matrices(false).open();
    for device in crate::testing::need("lavapipe", "forking", wgpu).into_iter().chain([cpu()]) {
        let (x, mut d) =
            (Tensor::from_slice(&device, [1], &[3f32])?, Tensor::<f32>::zeros(&device, [1])?);
        let launch = Gemm::new(&x, &x).plan(&d)?.bind(Gemm::new(&x, &x), &mut d)?;
        let mut all = Some((device, x, d, launch));
        crate::fork::in_child(|| {
            let (device, x, mut d, launch) = all.take().unwrap();
            let outcomes =
                [Gemm::new(&x, &x).run(&mut d), launch.run(), d.to_vec().map(drop), device.wait()];
            for outcome in outcomes {
                match device.info().backend {
                    BackendKind::Cpu => outcome.unwrap(),
                    _ => assert_refused(outcome, DeviceLost, "fork"),
                }
            }
        });
        let (_, _, d, launch) = all.unwrap();
        launch.run()?;
        assert_eq!(d.to_vec()?, [9.]);
    }
    Ok(())
}

#[test]
#[cfg(unix)]
fn the_cpu_s_threads_start_again_after_a_fork() -> Result<()> {
    let device = Device::options().backend(BackendKind::Cpu).threads(3).open()?;
    assert!(device.info().driver.ends_with("3 threads"), "{device:?}");
    let x = Tensor::from_slice(&device, [200, 200], &[1f32; 200 * 200])?;
    let square = |x: &Tensor<f32>| -> Result<bool> {
        let mut d = Tensor::<f32>::zeros(x.device(), [200, 200])?;
        Gemm::new(x, x).run(&mut d)?;
        Ok(d.to_vec()? == [200.; 200 * 200])
    };
    assert!(square(&x)?);
    crate::fork::in_child(move || {
        assert!(square(&x).unwrap());
        drop((x, device));
    });
    Ok(())
}

#[test]
fn too_many_threads_are_refused() {
    let options = Device::options().backend(BackendKind::Cpu);
    assert_refused(options.threads(usize::MAX).open(), NotSupported, "4096 threads");
}
