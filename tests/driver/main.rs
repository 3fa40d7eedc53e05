//! The CUDA backend's host code, against the mock driver and mock NVRTC in `mock/`.
//!
//! No kernel runs, so these check what is compiled, loaded, launched and freed, and not results.
#![cfg(target_os = "linux")]

mod faults;
#[path = "../compatibility/v0_1/folder.rs"]
mod folder_v0_1;
#[path = "../compatibility/v0_1_1/folder.rs"]
mod folder_v0_1_1;
#[path = "../common/fork.rs"]
mod fork;
#[path = "../compatibility/v0_1/formulas.rs"]
mod formulas_v0_1;
mod fuzz;
mod interop;
mod mock;
mod precompiled;
mod processes;
#[allow(dead_code, reason = "the library's own tests use the rest")]
#[path = "../../src/testing.rs"]
mod testing;

use std::{fmt::Debug, fs, path::PathBuf};

use warptile::{
    BackendKind, Device, DeviceOptions, ErrorKind, Gemm, Plan, Result, Tensor, f16, verify,
};

fn cuda() -> DeviceOptions {
    Device::options().backend(BackendKind::Cuda)
}

/// The card, with nothing in the journal from its own tests.
fn open() -> Result<Device> {
    cuda().open().inspect(|_| drop(mock::journal()))
}

/// A, B transposed and D, in `f16`.
fn operands(device: &Device, [m, n, k]: [usize; 3]) -> Result<[Tensor<f16>; 3]> {
    let zeros = |shape: [usize; 2]| Tensor::zeros(device, shape);
    Ok([zeros([m, k])?, zeros([n, k])?, zeros([m, n])?])
}

/// Enqueues a plain product of new tensors.
fn multiply(device: &Device, sizes: [usize; 3]) -> Result<Plan> {
    let [x, w, mut y] = operands(device, sizes)?;
    let gemm = Gemm::new(&x, w.t());
    gemm.run(&mut y)?;
    gemm.plan(&y)
}

fn files(folder: &str) -> Vec<PathBuf> {
    let mut files: Vec<_> = fs::read_dir(folder).unwrap().map(|x| x.unwrap().path()).collect();
    files.sort();
    files
}

#[track_caller]
fn assert_refused(result: Result<impl Debug>, kind: ErrorKind, text: &str) {
    let error = result.unwrap_err();
    assert!(error.kind() == kind && error.to_string().contains(text), "{error:?}");
}
