//! The library as its users see it. These are one binary, as linking each takes long.

mod architecture;
mod attention;
mod conformance;
mod contracts;
mod convolution;
mod epilogues;
mod errors;
mod experts;
#[cfg(unix)]
#[path = "../common/fork.rs"]
mod fork;
mod fuzz;
mod graphs;
mod grouped;
mod memory;
mod nans;
mod outputs;
mod plans;
mod quantized;
mod rows;
mod scales;
mod split_k;
#[allow(dead_code, reason = "the library's own tests use the rest")]
#[path = "../../src/testing.rs"]
mod testing;
mod tuning;
mod views;

use std::sync::LazyLock;

use warptile::{BackendKind, Device, Element, ErrorKind, Result, Shape, Tensor, verify};

/// One device of each backend that this machine has. Tests share them, and so their kernels.
/// Cooperative matrices are left to the suite, as a software adapter compiles them very slowly.
static DEVICES: LazyLock<Vec<Device>> = LazyLock::new(|| {
    let others = [("lavapipe", BackendKind::Wgpu), ("cuda", BackendKind::Cuda)];
    let others = others.into_iter().filter_map(|(name, backend)| {
        let device = Device::options().backend(backend).cooperative_matrices(false).open();
        testing::need(name, &format!("the API tests on {backend}"), device)
    });
    others.chain([cpu()]).collect()
});

fn cpu() -> Device {
    Device::options().backend(BackendKind::Cpu).open().unwrap()
}

/// Runs `test` on every device. The harness shows the last one named if it fails.
fn on_each_device(test: impl Fn(&Device) -> Result<()>) {
    for device in &*DEVICES {
        println!("on {device:?}");
        test(device).unwrap();
    }
}

/// A tensor of `values`, each rounded to `T`.
fn tensor<T: Element>(device: &Device, shape: impl Into<Shape>, values: &[f64]) -> Tensor<T> {
    let values: Vec<T> = values.iter().copied().map(T::from_f64).collect();
    Tensor::from_slice(device, shape, &values).unwrap()
}

/// `outcome` must be an error of this kind, whose message has `text`.
#[track_caller]
fn assert_refused<T: std::fmt::Debug>(outcome: Result<T>, kind: ErrorKind, text: &str) {
    let why = outcome.expect_err(text);
    assert!(why.kind() == kind && why.to_string().contains(text), "{:?}: {why}", why.kind());
}

fn values<T>(tensor: &Tensor<T>) -> Vec<f64> {
    tensor.view().to_f64_vec().unwrap()
}
