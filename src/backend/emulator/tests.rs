//! The conformance suite on the emulator, and proof that the emulator notices mistakes.

use std::env;

use super::{
    Executable, address,
    builder::{Builder, Edit},
    open,
};
use crate::{
    BackendKind,
    Family::{self, *},
    Gemm, Result, SplitK, Tensor,
    codegen::source::{Needs, Source},
    f16, testing,
    tools::verify::{Report, Suite},
};

fn has_compiler(what: &str) -> bool {
    testing::need("emulator", &format!("the emulator's {what}"), Builder::get()).is_some()
}

/// What the suites find on the first card that has `family`, unless it cannot be emulated here.
pub(super) fn reports(
    family: Family,
    edit: Edit,
    suites: Vec<Suite>,
) -> impl Iterator<Item = Report> {
    let (tool, card) = match family {
        _ if family.backend() == BackendKind::Wgpu => ("metal", "m2-metal"),
        Sm90 => ("emulator", "h100"),
        Sm89 => ("emulator", "rtx4090"),
        Sm80 => ("emulator", "a100"),
        Sm75 => ("emulator", "t4"),
        _ => ("emulator", "v100"),
    };
    reports_on((tool, card), family, edit, suites)
}

fn reports_on(
    (tool, card): (&str, &str),
    family: Family,
    edit: Edit,
    suites: Vec<Suite>,
) -> impl Iterator<Item = Report> + use<> {
    let device =
        testing::need(tool, &format!("{family} on the emulator"), open(card, family, edit));
    suites
        .into_iter()
        .filter_map(move |suite| Some(suite.run(device.as_ref()?, |_, _| ()).unwrap()))
}

/// Runs one of so many `parts` of the quick suite.
fn conforms(family: Family, parts: usize) {
    let only = env::var("WARPTILE_EMULATE_ONLY").unwrap_or_default();
    let suites = if testing::wants_all("WARPTILE_EMULATE_ALL") {
        vec![Suite::full().kernels(&only)]
    } else if !only.is_empty() {
        vec![Suite::quick().kernels(&only)]
    } else if family == Sm89 {
        // It takes only FP8, which the essential topics lack.
        vec![testing::part(Suite::quick().kernels("sm89"), parts)]
    } else {
        testing::sample(parts)
    };
    let reports: Vec<_> = reports(family, str::to_owned, suites).collect();
    reports.iter().for_each(|report| assert!(report.passed(), "{report}"));
    let cases = reports.iter().map(|report| report.cases(family)).max();
    assert!(cases != Some(0) || !only.is_empty());
}

#[test]
fn cuda_simt_conforms() {
    conforms(CudaSimt, 16);
}

#[test]
fn cuda_skinny_conforms() {
    conforms(CudaSkinny, 32);
}

#[test]
fn cuda_skinny_conforms_on_tensor_cores() {
    let all = testing::wants_all("WARPTILE_EMULATE_ALL");
    let suite = if all { Suite::full() } else { Suite::quick() }.kernels("quantized/");
    for card in ["t4", "a100"] {
        let reports =
            reports_on(("emulator", card), CudaSkinny, str::to_owned, vec![suite.clone()]);
        reports.for_each(|report| assert!(report.passed(), "{report}"));
    }
}

#[test]
fn cuda_tiny_conforms() {
    conforms(CudaTiny, 24);
}

#[test]
fn sm70_conforms() {
    conforms(Sm70, 20);
}

#[test]
fn sm75_conforms() {
    conforms(Sm75, 20);
}

#[test]
fn sm80_conforms() {
    conforms(Sm80, 24);
}

#[test]
fn sm89_conforms() {
    conforms(Sm89, 4);
}

#[test]
fn sm90_conforms() {
    conforms(Sm90, 30);
}

#[test]
fn wgsl_simt_conforms_on_metal() {
    conforms(WgslSimt, 16);
}

#[test]
fn wgsl_coop_conforms_on_metal() {
    conforms(WgslCoop, 16);
}

#[test]
fn wgsl_skinny_conforms_on_metal() {
    conforms(WgslSkinny, 24);
}

#[test]
fn wgsl_tiny_conforms_on_metal() {
    conforms(WgslTiny, 24);
}

/// Whether a product that is many tiles deep comes out right.
fn multiplies(family: Family, edit: Edit) -> Result<bool> {
    multiplies_in(SplitK::NONE, family, edit)
}

fn multiplies_in(split: SplitK, family: Family, edit: Edit) -> Result<bool> {
    const SIDE: usize = 64;
    // Twice round the longest ring of stages.
    let (card, k) = if family == Sm90 { ("h100", 2048) } else { ("a100", 512) };
    let device = open(card, family, edit)?;
    let mut random = fastrand::Rng::with_seed(0);
    let [a, b] =
        [(); 2].map(|()| (0..SIDE * k).map(|_| f16::from(random.i8(-4..5))).collect::<Vec<_>>());
    let [x, w] = [&a, &b].map(|values| Tensor::from_slice(&device, [SIDE, k], values));
    let mut d = Tensor::<f32>::zeros(&device, [SIDE, SIDE])?;
    Gemm::new(&x?, w?.t()).split_k(split).run(&mut d)?;
    let dot =
        |a: &[f16], b: &[f16]| a.iter().zip(b).map(|(a, b)| a.to_f32() * b.to_f32()).sum::<f32>();
    Ok(d.to_vec()?.into_iter().eq(a.chunks(k).flat_map(|a| b.chunks(k).map(move |b| dot(a, b)))))
}

#[test]
fn stream_k_changes_no_bit_on_hopper() -> Result<()> {
    let Some(device) =
        testing::need("emulator", "stream-K's bits", open("h100", Sm90, str::to_owned))
    else {
        return Ok(());
    };
    let mut random = fastrand::Rng::with_seed(0);
    let values: Vec<_> = (0..192 * 320).map(|_| f16::from_f32(random.f32())).collect();
    let x = Tensor::from_slice(&device, [192, 320], &values)?;
    let gemm = Gemm::new(&x, x.view().rows(..32)?.t()).kernel("sm90_64x32x64_64x32_12".parse()?);
    let [plain, streamed] = [SplitK::NONE, SplitK::Stream].map(|split| {
        let (gemm, mut d) =
            (gemm.clone().split_k(split), Tensor::<f32>::zeros(&device, [192, 32])?);
        assert_eq!(gemm.plan(&d)?.split_k(), split);
        gemm.run(&mut d)?;
        d.to_vec()
    });
    assert_eq!(plain?, streamed?);
    Ok(())
}

#[track_caller]
fn assert_fault<T: std::fmt::Debug>(outcome: Result<T>, symptom: &str) {
    let why = outcome.expect_err(symptom).to_string();
    assert!(why.starts_with("the kernel ended") && why.contains(symptom), "{why}");
}

#[test]
fn a_dropped_barrier_is_noticed() {
    if has_compiler("check of barriers") {
        // Only the main loops have one this deep.
        let edit: Edit = |text| text.replace("                arch::barrier();\n", "");
        for family in [CudaSimt, Sm70, Sm75, Sm80] {
            assert_fault(multiplies(family, edit), "race with");
        }
    }
}

#[test]
fn waiting_for_too_few_copies_is_noticed() {
    if has_compiler("check of cp.async") {
        let edit: Edit = |text| text.replace("copies<STAGES - 2>", "copies<STAGES - 1>");
        assert_fault(multiplies(Sm80, edit), "race with an unfinished cp.async");
    }
}

#[test]
fn a_slice_that_does_not_await_its_turn_is_noticed() {
    if has_compiler("check of serial split-K") {
        let edit: Edit = |text| text.replace("arch::await_turn(counters + 1, index);", "{}");
        assert_fault(multiplies_in(SplitK::Serial(3), Sm75, edit), "race with");
    }
}

#[test]
fn a_wrong_swizzle_is_noticed() {
    if has_compiler("check of swizzles") {
        // The stores fold one more bit of the offset into the bank than the loads expect. Every
        // vector still has one place and one writer, so only the product can tell.
        let edit: Edit = |text| {
            let offset = "X::copy_offset(arch::thread_index(), i)";
            text.replace(offset, &format!("({offset} ^ ({offset} >> 3 & 16))"))
        };
        assert_eq!(multiplies(Sm75, str::to_owned), Ok(true));
        for family in [Sm70, Sm75, Sm80] {
            assert_eq!(multiplies(family, edit), Ok(false), "{family}");
        }
    }
}

#[test]
fn mistakes_in_hoppers_pipeline_are_noticed() {
    if has_compiler("checks of Hopper's barriers and descriptors") {
        let edit: Edit = |text| text.replace("multiplies<1>", "multiplies<2>");
        assert_fault(multiplies(Sm90, edit), "race with an unfinished wgmma");
        let edit: Edit = |text| text.replace("expecting(bytes)", "expecting(bytes + 16)");
        assert_fault(multiplies(Sm90, edit), "deadlock");
        let edit: Edit = |text| text.replace("LINE_BYTES == 128 ? 1", "LINE_BYTES == 128 ? 2");
        assert_eq!(multiplies(Sm90, edit), Ok(false));
    }
}

/// Each mistake is a line that two blocks of 64 threads run, with 1024 bytes of each memory.
#[test]
fn mistakes_with_memory_and_warps_are_noticed() {
    const MISTAKES: &[(&str, &str)] = &[
        ("global[256] = 1", "out of bounds: a write of 4 bytes at 1024 in a buffer"),
        ("shared[t] = global[-1]", "out of bounds: a read of 4 bytes at -4 in a buffer"),
        ("shared[t + 193] = 1", "out of bounds: a write of 4 bytes at 1024 in shared memory"),
        ("((Quad *)shared)[t] = *(Quad *)(global + 2)", "misaligned"),
        ("arch::copy_async(shared + 4 * t, global + 2, true)", "misaligned"),
        ("arch::ldmatrix<false>(own, shared + 1)", "misaligned"),
        ("arch::ldmatrix<false>(own, global)", "wrong state space"),
        ("shared[t / 2] = t", "race with another thread's write"),
        ("shared[t] = shared[t + 1]", "race with another thread's read"),
        ("global[t] = 1", "block (1, 0, 0): race with another thread's write"),
        ("if (t < 32) arch::barrier()", "only some warps came to a barrier"),
        (
            "if (t != 5) arch::ldmatrix<false>(own, shared)",
            "thread 5 of block (0, 0, 0): divergence",
        ),
        // An uncommitted copy is in no group.
        (
            "arch::copy_async(shared + 4 * t, global, true); arch::wait_for_copies<0>(); shared[4 * t] = 1",
            "race with an unfinished cp.async",
        ),
    ];
    // The second block must not see what the first left in shared memory.
    const NO_MISTAKE: &str = "global[64 * arch::block_index() + t] = shared[t]; shared[t] = 0";
    if !has_compiler("checks of memory") {
        return;
    }
    let lines = MISTAKES.iter().map(|mistake| mistake.0).chain([NO_MISTAKE]).enumerate();
    let cases: String =
        lines.map(|(i, line)| format!("if (params.line == {i}) {{ {line}; }}\n")).collect();
    let text = format!(
        r#"#include "arch/copy.cuh"
        struct Params {{ u32 *global; u64 line; }};
        using Quad = Vector<u32, 4>;
        KERNEL(64)(const Params params) {{
            u32 *global = params.global, *shared = (u32 *)arch::shared_memory(), own[4];
            const u32 t = arch::thread_index();
            {cases}
        }}"#
    );
    let needs = Needs::new(64, 1024);
    let source = Source { name: "mistakes".into(), text, needs, instruction: None };
    let path = Builder::get().unwrap().cuda(&source, str::to_owned).unwrap();
    let program = Executable { path, needs };
    let run = |line: usize| {
        let params = [address(0), line as u64].map(u64::to_le_bytes).concat();
        program.launch([2, 1, 1], [&params, &[]], &[vec![0; 1024]])
    };
    for (line, (_, symptom)) in MISTAKES.iter().enumerate() {
        assert_fault(run(line), symptom);
    }
    assert_eq!(run(MISTAKES.len()).unwrap(), [[[0xff; 512], [0; 512]].concat()]);
}
