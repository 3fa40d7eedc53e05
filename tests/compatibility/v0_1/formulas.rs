//! Precompiled kernels whose formulas a later release spells otherwise.

use std::{fs, path::Path};

use warptile::{Complex, Device, Expr, Gemm, Kernel, Result, Tensor, acc, bf16, load};

use crate::mock;

/// As `folder.txt`. It is from running [`products`] on a device that compiled for sm_75.
const FOLDER: &str = include_str!("formulas.txt");

/// Runs each product, and binds it anew to its plan.
fn products(device: &Device) -> Result<()> {
    let floats: Kernel = "cuda-simt_32x32x8_16x32_2".parse()?;
    let bytes: Kernel = "cuda-simt_32x32x32_16x32_2".parse()?;
    fn run<D>(gemm: Gemm<'_>, d: &mut Tensor<D>) -> Result<()> {
        gemm.run(&mut *d)?;
        gemm.plan(&*d)?.bind(&gemm, d)?.run()
    }
    let (x, mut y) =
        (Tensor::<f32>::zeros(device, [64; 2])?, Tensor::<f32>::zeros(device, [64; 2])?);
    let (half, gemm) = (Tensor::<bf16>::zeros(device, [64])?, Gemm::new(&x, &x).kernel(floats));
    let (last, shift, first) = (load(&half), Expr::from(4), load(&x));
    run(gemm.clone().epilogue((acc() * 5.0 + first - shift) * last), &mut y)?;
    run(gemm.epilogue(acc().max(load(&x))), &mut y)?;

    let z = || Tensor::<Complex<f32>>::zeros(device, [64; 2]);
    let (complex, narrow) = (z()?, Tensor::<i8>::zeros(device, [64; 2])?);
    run(Gemm::new(&complex, &complex).beta(1).kernel(floats), &mut z()?)?;
    let gemm = Gemm::new(&narrow, &narrow).kernel(bytes);
    run(gemm.clone(), &mut Tensor::<bf16>::zeros(device, [64; 2])?)?;
    run(gemm.bias(&Tensor::<i32>::zeros(device, [64])?), &mut y)
}

#[test]
fn they_are_still_found() {
    mock::run(|| {
        for file in FOLDER.split("\n=== ").skip(1) {
            let (name, text) = file.split_once('\n').unwrap();
            fs::create_dir_all(Path::new(name).parent().unwrap()).unwrap();
            fs::write(name, text).unwrap();
        }
        mock::set("MOCK_ARCH", 75);
        products(&mock::without_nvrtc(|| Device::options().precompiled("kernels").open())?)?;
        let launches =
            mock::journal().into_iter().filter(|x| x.starts_with("launch cuda-simt_32x32"));
        assert_eq!(launches.count(), 10);
        Ok(())
    });
}
