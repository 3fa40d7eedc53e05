//! The conformance suite on every kind of device. `warptile verify` runs more of it.

use warptile::{
    BackendKind, Device, DeviceOptions, Family, Result,
    verify::{Report, Suite},
};

use crate::testing::{self, need, part, sample};

fn wgpu() -> DeviceOptions {
    Device::options().backend(BackendKind::Wgpu)
}

#[track_caller]
fn assert_conforms(device: &Device, suite: Suite, families: &[Family]) -> Report {
    let report = suite.run(device, |_, _| ()).unwrap();
    assert!(report.passed(), "on {device:?}:\n{report}");
    for &family in families {
        assert!(report.cases(family) > 0, "{family} did not run on {device:?}:\n{report}");
    }
    report
}

/// Runs the suites on the one family, or says that it could not. A software adapter takes seconds to
/// compile each kernel, so they are small samples.
#[track_caller]
fn check_family(options: DeviceOptions, family: Family, how: &str, suites: &[Suite]) {
    let tool = if family == Family::WgslCoop { "coop" } else { "lavapipe" };
    if let Some(device) = need(tool, &format!("{family} {how}"), options.family(family).open()) {
        let run = |suite: &Suite| assert_conforms(&device, suite.clone(), &[]).cases(family);
        assert!(suites.iter().map(run).sum::<usize>() > 0, "{family} did not run");
    }
}

#[test]
fn the_cpu() {
    check_family(Device::options(), Family::Cpu, "itself", &sample(8));
}

#[test]
fn wgsl_simt() {
    check_family(wgpu(), Family::WgslSimt, "without checks", &sample(12));
}

// Each of its kernels takes a quarter of a minute, so the emulator has the larger sample.
#[test]
fn wgsl_coop() {
    let suite = part(Suite::quick().kernels("wgsl-coop"), 15);
    check_family(wgpu(), Family::WgslCoop, "without checks", &[suite]);
}

#[test]
fn wgsl_skinny() {
    check_family(wgpu(), Family::WgslSkinny, "without checks", &sample(24));
}

#[test]
fn wgsl_tiny() {
    check_family(wgpu(), Family::WgslTiny, "without checks", &sample(24));
}

// An access out of bounds that goes unnoticed without wgpu's checks lands elsewhere with them.
#[test]
fn wgsl_simt_with_runtime_checks() {
    let suite = part(Suite::quick().kernels("sweep"), 12);
    check_family(wgpu().runtime_checks(true), Family::WgslSimt, "with checks", &[suite]);
}

#[test]
fn wgsl_coop_with_runtime_checks() {
    let suite = part(Suite::quick().kernels("sweep/wgsl-coop_32"), 5);
    check_family(wgpu().runtime_checks(true), Family::WgslCoop, "with checks", &[suite]);
}

#[test]
fn the_weakest_webgpu_device() {
    let (options, suite) = (wgpu().minimum_limits(true), part(Suite::quick(), 20));
    check_family(options, Family::WgslSimt, "at WebGPU's minimum limits", &[suite]);
}

#[test]
fn opengl() {
    let open = || -> Result<Device> {
        let listed = Device::list(BackendKind::Wgpu)?;
        // With no such device, the index past the last gives the error.
        let index = listed.iter().position(|info| info.driver.starts_with("gl"));
        wgpu().index(index.unwrap_or(listed.len())).open()
    };
    if let Some(device) = need("gl", "wgsl-simt through OpenGL, as no such device opens", open()) {
        assert_conforms(&device, part(Suite::quick(), 24), &[Family::WgslSimt, Family::WgslSkinny]);
        // These read the last members of the parameter block's tensors.
        let interleaved = Suite::quick().kernels("interleaved/wgsl-simt");
        assert_conforms(&device, interleaved, &[Family::WgslSimt]);
    }
}

#[test]
fn repeats_on_wgpu() {
    let options = wgpu().cooperative_matrices(testing::wants_all("WARPTILE_TEST_ALL"));
    if let Some(device) = need("lavapipe", "repeated products on wgpu", options.open()) {
        assert_conforms(&device, Suite::repeats(10), &device.families());
    }
}

#[test]
fn cuda() {
    let cuda = || Device::options().backend(BackendKind::Cuda);
    let what = "cuda-simt, cuda-skinny and sm70 to sm90 on a GPU";
    let Some(device) = need("cuda", what, cuda().open()) else { return };
    use Family::*;
    for family in [CudaSimt, Sm70, Sm75, Sm80, Sm89, Sm90] {
        need(&family.to_string(), &format!("{family} on a GPU"), cuda().family(family).open());
    }
    assert_conforms(&device, Suite::quick(), &device.families());
}
