//! Seeded property tests of whole operators.

mod extremes;
mod operators;
mod products;

use std::env;

pub(super) use operators::{Form, extent};
use proptest::test_runner::{Config, RngSeed, TestRunner};

use crate::{BackendKind, Device, testing::need};

fn runner(seed: u64, cases: u32) -> TestRunner {
    let rng_seed = RngSeed::Fixed(seed);
    TestRunner::new(Config { cases, rng_seed, failure_persistence: None, ..Config::default() })
}

/// The devices to test `what` on, each with its amount of work: the one that `WARPTILE_STRESS` names,
/// or else the CPU, wgpu and CUDA as far as they are there.
fn devices<T>(what: &str, [named, cpu, wgpu, cuda]: [T; 4]) -> Vec<(Device, T)> {
    let options = |backend| Device::options().backend(backend);
    if let Ok(backend) = env::var("WARPTILE_STRESS") {
        return vec![(options(backend.parse().unwrap()).open().unwrap(), named)];
    }
    // A software adapter compiles cooperative matrices very slowly.
    let software = options(BackendKind::Wgpu).cooperative_matrices(false).open();
    let found = [
        Some((options(BackendKind::Cpu).open().unwrap(), cpu)),
        need("lavapipe", &format!("{what} on wgpu"), software).zip(Some(wgpu)),
        need("cuda", &format!("{what} on CUDA"), options(BackendKind::Cuda).open()).zip(Some(cuda)),
    ];
    found.into_iter().flatten().collect()
}
