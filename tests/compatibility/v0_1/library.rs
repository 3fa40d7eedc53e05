//! Programs that use the library alone.

use std::thread;

use warptile::{
    Activation, BackendKind, Complex, Device, Dynamic, ElementType, ErrorKind, Gemm, I4, Kernel,
    Layout, Precision, Result, Rounding, SplitK, Tensor, acc, f16, load, pack, previous, unpack,
};

fn cpu() -> Result<Device> {
    Device::options().backend(BackendKind::Cpu).open()
}

#[test]
fn a_layer() -> Result<()> {
    let device = cpu()?;
    let x = Tensor::from_slice(&device, [1, 2], &[1., 2.].map(f16::from_f32))?;
    let w = Tensor::from_slice(&device, [2, 2], &[3., 4., -5., -6.].map(f16::from_f32))?;
    let bias = Tensor::from_slice(&device, [2], &[1f32, 1.])?;
    let mut y = Tensor::<f32>::zeros(&device, [1, 2])?;

    Gemm::new(&x, w.t()).alpha(2.0).bias(&bias).activation(Activation::Relu).run(&mut y)?;
    assert_eq!(y.to_vec()?, [23., 0.]);
    let epilogue = (0.5 * acc() + load(&bias)).clamp(-4, 100) + previous();
    Gemm::new(&x, w.t()).epilogue(epilogue).run(&mut y)?;
    assert_eq!(y.to_vec()?, [29.5, -4.]);
    Ok(())
}

#[test]
fn a_launch_on_another_thread() -> Result<()> {
    let device = cpu()?;
    let mut x = Tensor::from_slice(&device, [2, 1, 1], &[2f64, 3.])?;
    let mut y = Tensor::<f64>::zeros(&device, x.extents())?;
    let gemm = Gemm::new(&x, &x).beta(1.0).precision(Precision::Full);
    let launch = gemm.plan(&y)?.bind(&gemm, &mut y)?;
    launch.run()?;
    x.write(&[1., 1.])?;
    thread::spawn(move || launch.run().and(device.wait())).join().unwrap()?;
    assert_eq!(pollster::block_on(y.to_vec_async())?, [5., 10.]);
    Ok(())
}

#[test]
fn scalars_of_any_type() -> Result<()> {
    let mut x = Tensor::<f32>::zeros(&cpu()?, [1])?;
    let mut y = Tensor::<Complex<f32>>::zeros(x.device(), [1])?;
    x.view_mut().fill(3)?;
    y.view_mut().fill(Complex::new(0f32, 1.))?;
    Gemm::new(&x, &x).alpha(0.5f32).beta(2).epilogue(acc() + f16::ONE).run(&mut y)?;
    assert_eq!(y.to_vec()?, [Complex::new(5.5, 2.)]);
    Ok(())
}

#[test]
fn views_and_copies() -> Result<()> {
    let device = cpu()?;
    let x = Tensor::from_slice(&device, [7], &[9f32, 1.5, 2.5, 3.5, 4.5, 5.5, 6.5])?;
    let matrix = x.view_as(Layout::column_major([2, 3]).with_offset(1))?;
    assert_eq!(matrix.columns(1..)?.to_tensor::<i32>()?.to_vec()?, [4, 6, 4, 6]);

    let mut y = Tensor::<i8>::zeros(&device, [2, 3])?;
    y.view_mut().rows(..1)?.copy_rounded(matrix.rows(1..)?, Rounding::TowardZero)?;
    y.view_mut().rows(1..)?.fill(-1.0)?;
    let mut host = [0; 6];
    y.view().read_into(&mut host)?;
    assert_eq!(host, [2, 4, 6, -1, -1, -1]);
    Ok(())
}

#[test]
fn packed_and_complex_types() -> Result<()> {
    let (device, values) = (cpu()?, [1, -2].map(I4::saturating));
    assert_eq!((pack(&values), unpack::<I4>(&[0xe1], 2)?), (vec![0xe1], values.to_vec()));
    let x: Tensor<Dynamic> = Tensor::from_packed_of(&device, "i4".parse()?, [2], &[0xe1])?;
    let mut y = Tensor::zeros_of(&device, ElementType::I4.default_output(), [1])?;
    Gemm::new(&x, x.t()).run(&mut y)?;
    assert_eq!(y.into_typed::<i32>()?.to_vec()?, [5]);

    let z = Tensor::from_slice(&device, [1], &[Complex::new(3f32, 4.)])?;
    let mut y = Tensor::<Complex<f32>>::zeros(&device, [1])?;
    Gemm::new(&z, &z).conjugate_a().alpha(Complex::new(0., 1.)).run(&mut y)?;
    assert_eq!(y.to_vec()?, [Complex::new(0., 25.)]);
    Ok(())
}

#[test]
fn an_expert_reads_a_kernel_for_another_card() -> Result<()> {
    let device = Device::options().stand_in("a100").open()?;
    let x = Tensor::<f16>::zeros(&device, [512, 512])?;
    let kernel: Kernel = "sm80_128x128x32_64x64_4".parse()?;
    let gemm = Gemm::new(&x, x.t()).kernel(kernel).split_k(SplitK::Parallel(2));
    gemm.can_implement(kernel, &x)?;
    let plan = gemm.plan(&x)?;
    assert_eq!((plan.kernel().block(), plan.split_k().slices()), ([128, 128, 32], 2));
    assert!(plan.workspace_bytes() > 0 && plan.source()?[0].text.contains("mma.sync"));
    Ok(())
}

#[test]
fn errors_have_kinds() -> Result<()> {
    let (x, mut y) = (Tensor::<f32>::zeros(&cpu()?, [2, 3])?, Tensor::<f32>::zeros(&cpu()?, [2])?);
    let error = Gemm::new(&x, &x).run(&mut y).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidProblem);
    let _: Box<dyn std::error::Error + Send + Sync> = error.into();
    Ok(())
}
