//! What selection picks, and what it refuses.

use std::{collections::HashSet, fmt::Write};

use super::{MAJORS, fixtures, full, maps::audit_kernel, problem, select};
use crate::{
    ErrorKind,
    base::{
        caps::{Api, Caps, GpuClass},
        numeric::ElementType::{self, *},
    },
    ops::{
        Schedule, Spec,
        gemm::{
            Choice, Factors, Family, Kernel, Multiply, Precision, SplitK, candidates, recipe::Style,
        },
    },
    testing,
};

fn picks(name: &str, caps: &Caps) -> String {
    let tf32 = Factors::new(F32, F32, Precision::Tf32).unwrap();
    let square = [1, 4096, 4096, 4096];
    let shapes = [
        (full(F16), square),
        (full(F16), [1, 1024, 1024, 1024]),
        (full(F16), [1, 256, 256, 256]),
        (full(F16), [1, 16, 6144, 4096]),
        (full(F16), [1, 4096, 50257, 768]),
        (full(F16), [4096, 32, 32, 32]),
        (full(F16), [1, 1, 6144, 4096]),
        (full(F16), [1, 128, 128, 65536]),
        (full(E4M3), square),
        (full(BF16), square),
        (full(F32), square),
        (tf32, square),
        (Factors::of(F32, Precision::SplitF32), square),
        (Factors::of(BF16, Precision::ScaledBf16), square),
        (full(F64), square),
        (full(I8), square),
        (full(I4), square),
    ];
    let mut table = format!("{name}\n");
    for (factors, extents) in shapes {
        let choice = select(&problem(factors, extents, MAJORS[0], None), caps, None, None);
        let pick = choice.map_or_else(
            |why| why.to_string(),
            |choice| match choice.split.slices() {
                _ if choice.split == SplitK::Stream => format!("{} with stream-K", choice.kernel),
                1 => choice.kernel.to_string(),
                slices => format!("{} in {slices} slices", choice.kernel),
            },
        );
        writeln!(table, "  {:4} {:24} {pick}", factors.to_string(), format!("{extents:?}"))
            .unwrap();
    }
    table
}

#[test]
fn picks_for_nvidia_cards() {
    let tables = fixtures::nvidia_cards().map(|(name, caps)| picks(name, &caps));
    insta::assert_snapshot!("cuda", tables.concat());
}

#[test]
fn picks_for_wgpu_devices() {
    let tables = Caps::wgpu_cards().map(|(name, caps)| picks(name, &caps));
    insta::assert_snapshot!("wgpu", tables.concat());
}

#[test]
fn a_changing_m_meets_few_kernels() {
    let (caps, mut specs) = (Caps::typical_cuda(90), HashSet::new());
    for m in 1..=512 {
        let problem = problem(full(F16), [1, m, 4096, 4096], MAJORS[0], None);
        let Choice { kernel, split, .. } = select(&problem, &caps, None, None).unwrap();
        specs.extend(Schedule::product(&problem, kernel, split, &caps).unwrap().specs);
    }
    assert!(specs.len() <= 8, "{} kernels", specs.len());
}

#[test]
fn hopper_streams_only_what_its_cache_can_share() {
    let split = |extents| {
        let problem = problem(full(F16), extents, MAJORS[0], None);
        select(&problem, &Caps::typical_cuda(90), None, None).unwrap().split
    };
    assert_eq!(split([1, 4864, 4864, 4864]), SplitK::Stream);
    assert_eq!(split([1, 2048, 4096, 14336]), SplitK::NONE);
}

#[test]
fn a_column_major_a_keeps_off_the_skinny_kernels() {
    let problem = problem(full(F16), [1, 16, 512, 512], MAJORS[3], None);
    let kernel = select(&problem, &Caps::typical_cuda(90), None, None).unwrap().kernel;
    assert_eq!(kernel.family, Family::Sm90);
}

#[test]
fn only_batches_of_tiny_matrices_share_blocks() {
    for (name, caps) in fixtures::nvidia_cards().into_iter().chain(Caps::wgpu_cards()) {
        for (extents, shares) in [
            ([250_000, 4, 6, 5], true),
            ([65_536, 8, 8, 64], true),
            ([100_000, 3, 3, 3], true),
            ([100_000, 4, 4, 4], true),
            ([100_000, 16, 16, 16], true),
            ([100_000, 17, 4, 4], false),
            ([1, 4, 4, 4], false),
            ([4, 8, 8, 65_536], false),
        ] {
            for (ty, majors) in [F16, F32].into_iter().flat_map(|ty| MAJORS.map(|x| (ty, x))) {
                let problem = problem(full(ty), extents, majors, None);
                let kernel = select(&problem, &caps, None, None).unwrap().kernel;
                assert_eq!(
                    kernel.tiles_per_block() > 1,
                    shares,
                    "{name}: {ty} {extents:?} {kernel}"
                );
            }
        }
    }
}

#[test]
fn small_unaligned_matrices_are_not_copied_for_tensor_cores() {
    for card in ["h100", "nvidia-vulkan"] {
        for (extents, copies) in [([4096, 17, 17, 17], false), ([1, 1001, 1001, 1001], true)] {
            let (caps, problem) =
                (Caps::named(card).unwrap(), problem(full(F16), extents, MAJORS[0], None));
            let schedule =
                select(&problem, &caps, None, None).unwrap().schedule(&problem, &caps).unwrap();
            assert_eq!(schedule.workspaces.first() > Some(&0), copies, "{card}: {extents:?}");
        }
    }
}

#[test]
fn an_older_family_can_be_forced_but_not_a_newer_one() {
    let problem = problem(full(F16), [1, 512, 512, 512], MAJORS[0], None);
    let forced = |arch, family| select(&problem, &Caps::typical_cuda(arch), Some(family), None);
    assert_eq!(forced(90, Family::Sm70).unwrap().kernel.family, Family::Sm70);
    let refusal = forced(75, Family::Sm80).unwrap_err();
    assert_eq!(refusal.to_string(), "cannot use sm80: it needs sm_80, and this is sm_75");
}

#[test]
fn any_named_kernel_is_sound_or_refused() {
    let mut random = fastrand::Rng::with_seed(2 + testing::seed() as u64);
    let devices = [Caps::typical_cuda(90), Caps::named("rdna3-vulkan").unwrap(), Caps::cpu(2)];
    let (factors, mut built): (Vec<_>, _) = (Factors::all().collect(), 0);
    while built < if testing::wants_all("WARPTILE_TEST_ALL") { 60 } else { 10 } {
        let mut extent =
            || random.choice([1, 2, 8, 16, 24, 32, 32, 64, 64, 128, 256, 4096]).unwrap();
        let (block, [m, n]) = ([extent(), extent(), extent()], [extent(), extent()]);
        let warp = [m, n, block[2] / random.choice([1, 1, 2, 4]).unwrap()];
        let kernel =
            Kernel::new(random.choice(Family::ALL).unwrap(), block, warp, random.u32(1..5));
        let problem =
            problem(factors[random.usize(..factors.len())], [1, 64, 64, 64], MAJORS[0], None);
        let caps = &devices[kernel.family.backend() as usize];
        if let Err(why) = select(&problem, caps, None, Some(kernel)) {
            assert_eq!(why.kind(), ErrorKind::NotSupported, "{why}");
        } else if kernel.family.recipe().style(problem.factors()) != Style::Tiled {
            let spec = Multiply::plain(kernel, problem.factors(), MAJORS[built % 4], problem.d.ty);
            Spec::Multiply(spec).source(caps).unwrap();
        } else if kernel.family != Family::Cpu {
            let spec = Multiply::plain(kernel, problem.factors(), MAJORS[built % 4], problem.d.ty);
            println!("{spec:?}");
            audit_kernel(&spec, &spec.tile(caps).unwrap());
            built += 1;
        }
    }
}

fn family_for(ty: ElementType, caps: &Caps, forced: Option<Family>) -> Family {
    let problem = problem(full(ty), [1, 4096, 4096, 4096], MAJORS[0], None);
    select(&problem, caps, forced, None).unwrap().kernel.family
}

#[test]
fn imitated_tensor_cores_run_only_on_request() {
    use Family::*;
    for (card, imitated, plain) in [("t4", Sm75, CudaSimt), ("rdna3-vulkan", WgslCoop, WgslSimt)] {
        let real = Caps::named(card).unwrap();
        assert_eq!(family_for(F16, &real, None), imitated);
        let caps = Caps { imitates_tensor_cores: true, ..real };
        assert_eq!(family_for(F16, &caps, None), plain);
        assert_eq!(family_for(F16, &caps, Some(imitated)), imitated);
    }
    for (arch, family) in [(86, Sm80), (89, Sm89), (90, Sm90), (100, Sm80), (120, Sm89)] {
        assert_eq!(family_for(E4M3, &Caps::typical_cuda(arch), None), family);
    }
    for (arch, family) in [(89, Sm75), (90, Sm90), (100, Sm80), (120, Sm80)] {
        assert_eq!(family_for(I4, &Caps::typical_cuda(arch), None), family);
    }
}

#[test]
fn a_phone_is_offered_no_large_cooperative_tile() {
    let mut caps = Caps::named("nvidia-vulkan").unwrap();
    let Api::Wgsl(wgsl) = &mut caps.api else { panic!("not a wgpu card") };
    wgsl.class = GpuClass::Mobile;
    let kernels = candidates(Family::WgslCoop, full(F16), &caps).unwrap();
    assert_eq!(kernels.iter().map(|x| x.block[0] * x.block[1]).max(), Some(64 * 64));
}
