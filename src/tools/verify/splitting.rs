//! Products that the scheduler must cut into pieces, on real devices held to tiny limits.

use std::sync::{Arc, Mutex};

use super::{
    altered::{Limits, altered, limited},
    case::{Addend, Case},
    device_limits::{self, Scale},
    group::{Group, Topic},
    run_groups,
};
use crate::{
    Gemm, Tensor,
    api::device::Device,
    backend::Dispatch,
    base::{
        caps::Caps,
        error::{Result, ensure},
        layout::Layout,
        numeric::ElementType::{self, F16, F32, I4, I8},
    },
    codegen::{formula::Activation, interface::Word},
    ops::gemm::Family,
    testing::need,
};

fn open(family: Family, what: &str) -> Option<Device> {
    let what = format!("{what} on {family}");
    // A software adapter takes a quarter of a minute to compile each of these.
    #[cfg(all(unix, feature = "cuda"))]
    if family == Family::WgslCoop && !crate::testing::wants_all("WARPTILE_TEST_ALL") {
        return need(
            "metal",
            &what,
            crate::backend::emulator::open("m2-metal", family, str::to_owned),
        );
    }
    let tool = if family == Family::WgslCoop { "coop" } else { "lavapipe" };
    need(tool, &what, Device::options().family(family).open())
}

/// With an epilogue that would come out wrong if it were applied to any piece but the last.
fn fused(name: &'static str, ty: ElementType, extents @ [_, _, n, _]: [usize; 4]) -> Case {
    Case {
        c: Some(Addend::InPlace),
        bias: Some((F32, Layout::row_major([n]))),
        alpha: 0.5,
        beta: -2.0,
        activation: Some(Activation::Relu),
        runs: 2,
        ..Case::new(name, ty, extents)
    }
}

/// Checks `case` under `limits`, and that it was cut along these of batch, M, N and K.
fn assert_cut(device: &Device, family: Family, limits: Limits, case: Case, axes: &[usize]) {
    let (device, largest) = (limited(device, limits), Arc::new(Mutex::new([0; 4])));
    let seen = largest.clone();
    let watch = move |dispatches: &mut Vec<Dispatch>| {
        let mut seen = seen.lock().unwrap();
        // A repack has only two tensors.
        for Dispatch { grid, params, .. } in dispatches.iter().filter(|x| x.tensors.len() > 2) {
            let [m, n, k] = params.words.get([Word::M, Word::N, Word::K]);
            *seen = std::array::from_fn(|axis| seen[axis].max([grid[1] as usize, m, n, k][axis]));
        }
        Ok(())
    };
    let device = altered(&device, device.backend().caps().clone(), Box::new(watch));
    let kernels = device.runtime.candidates(family, case.factors).unwrap();
    let kernel = kernels.into_iter().min_by_key(|kernel| kernel.block[0] * kernel.block[1]);
    let report = run_groups(&device, &[Group::new(Topic::Large, kernel, [case])], 1, |_, _| ());
    assert!(report.passed(), "{report}");

    let ([batch, m, n], piece) = (case.d.extents, *largest.lock().unwrap());
    let whole = [batch, m, n, case.a.extents[2]];
    let cut = axes.iter().all(|&axis| piece[axis] < whole[axis]);
    assert!(cut, "{}: {whole:?} ran in pieces of {piece:?}", case.name);
}

fn cuts_along_every_axis(device: &Device, family: Family) {
    let check = |limits, case, axes: &[usize]| assert_cut(device, family, limits, case, axes);
    let grid = Limits { grid: 2, ..Limits::NONE };
    check(grid, fused("a batch over the grid", F16, [5, 9, 7, 11]), &[0]);
    check(grid, fused("blocks over the grid", F16, [1, 601, 603, 11]), &[1, 2]);

    let binding = Limits { binding_bytes: 16 << 10, ..Limits::NONE };
    check(binding, fused("a batch over a binding", F16, [41, 19, 17, 23]), &[0]);
    check(binding, fused("a tall A", F16, [1, 1001, 7, 35]), &[1]);
    check(binding, fused("a wide D", F16, [1, 7, 9001, 3]), &[1, 2]);
    let deep = fused("a deep B", F16, [1, 3, 33, 2001]);
    check(binding, deep, &[3]);
    check(binding, Case { alpha: 0.0, ..deep }, &[3]);
    check(binding, Case { beta: 0.0, ..deep }, &[3]);
    check(binding, deep.transposed(), &[3]);
    check(binding, fused("rows longer than a binding", F16, [1, 2, 2, 20_001]), &[1, 3]);

    let watchdog = Limits { submission_work: 1 << 19, ..Limits::NONE };
    check(watchdog, fused("too much work at once", F16, [2, 300, 9, 1100]), &[3]);
}

/// Pieces of sub-byte operands start within bytes, and partial sums must stay integers.
fn cuts_integers(device: &Device, family: Family) {
    let binding = Limits { binding_bytes: 4 << 10, ..Limits::NONE };
    assert_cut(device, family, binding, Case::new("a deep i8", I8, [1, 3, 33, 1501]), &[3]);
    let narrow = Case { output: I4, alpha: 1.0 / 64.0, ..fused("a tall i4", I4, [1, 901, 11, 35]) };
    assert_cut(device, family, binding, narrow, &[1]);
}

#[test]
fn the_cpu_computes_in_pieces() {
    let device = Device::options().family(Family::Cpu).open().unwrap();
    cuts_along_every_axis(&device, Family::Cpu);
    cuts_integers(&device, Family::Cpu);
}

#[test]
fn wgsl_simt_computes_in_pieces() {
    let Some(device) = open(Family::WgslSimt, "split products") else { return };
    cuts_along_every_axis(&device, Family::WgslSimt);
    cuts_integers(&device, Family::WgslSimt);
}

#[test]
fn wgsl_coop_computes_in_pieces() {
    let Some(device) = open(Family::WgslCoop, "split products") else { return };
    cuts_along_every_axis(&device, Family::WgslCoop);
}

#[test]
fn the_large_suite_passes_at_a_small_scale() {
    for family in [Family::WgslSimt, Family::WgslCoop] {
        let Some(device) = open(family, "the shrunk large suite") else { continue };
        let groups = device_limits::groups(&device, family, Scale { grid: 7, side: 256 });
        let report = run_groups(&device, &groups, 1, |_, _| ());
        assert!(report.passed() && report.cases(family) == 10, "{report}");
    }
}

#[test]
fn with_no_room_for_a_workspace_a_slower_kernel_runs() -> Result<()> {
    let cpu = Device::options().family(Family::Cpu).open()?;
    let refuse_slices = |dispatches: &mut Vec<Dispatch>| {
        ensure!(dispatches.iter().all(|x| x.grid[2] == 1), OutOfMemory, "no room");
        Ok(())
    };
    let device = altered(&cpu, Caps::cpu(8), Box::new(refuse_slices));
    let x = Tensor::from_slice(&device, [1, 100_000], &[1f32; 100_000])?;
    let (gemm, mut d) = (Gemm::new(&x, x.t()), Tensor::<f32>::zeros(&device, [1, 1])?);
    assert!(gemm.plan(&d)?.split_k().slices() > 1);
    gemm.run(&mut d)?;
    assert_eq!(d.to_vec()?, [100_000.0]);
    Ok(())
}
