//! How products are cut and split, including those too large to run in a test.

use super::{MAJORS, full, problem, select};
use crate::{
    Device, Gemm, Result, Tensor,
    base::{
        caps::Caps,
        numeric::ElementType::{self, CF32, F16, F32, F64},
        operand::Slot,
    },
    codegen::interface::{Role, Word},
    f16,
    ops::{
        Schedule, Spec,
        gemm::{Family, Kernel, SplitK},
    },
};

fn schedule(ty: ElementType, extents: [usize; 4], caps: &Caps) -> Schedule {
    let problem = problem(full(ty), extents, MAJORS[0], None);
    Schedule::product(
        &problem,
        select(&problem, caps, None, None).unwrap().kernel,
        SplitK::NONE,
        caps,
    )
    .unwrap()
}

#[test]
fn repacking_ten_gigabytes_takes_a_bounded_workspace() {
    let schedule = schedule(F16, [1, 100_000, 64, 50_001], &Caps::typical_cuda(75));
    assert!(schedule.workspaces[0] > 0 && schedule.workspaces.iter().all(|&b| b <= 512 << 20));
}

#[test]
fn one_deep_block_is_cut_for_the_watchdog() {
    let caps = Caps::named("nvidia-vulkan").unwrap();
    let depths =
        schedule(F32, [1, 1, 1, 1 << 26], &caps).steps.into_iter().map(|step| step.words[Word::K]);
    assert_eq!(depths.collect::<Vec<_>>(), [1 << 22; 16]);
}

#[test]
fn the_watchdog_allows_fewer_multiply_adds_in_f64() {
    let caps = Caps::named("nvidia-vulkan").unwrap();
    let longest = |ty| {
        let steps = schedule(ty, [1, 8192, 8192, 8192], &caps).steps.into_iter();
        steps
            .map(|step| {
                step.words
                    .get([Word::M, Word::N, Word::K])
                    .map(|x| x as u64)
                    .iter()
                    .product::<u64>()
            })
            .max()
    };
    assert_eq!([longest(F32), longest(F64)], [Some(1 << 38), Some(1 << 32)]);
}

#[test]
fn a_tiny_batch_is_cut_only_where_its_blocks_or_a_pass_outgrow_the_grid() {
    let grids = |ty, extents, kernel: &str, card| {
        let (problem, caps) = (problem(full(ty), extents, MAJORS[0], None), Caps::named(card));
        let schedule =
            Schedule::product(&problem, kernel.parse().unwrap(), SplitK::NONE, &caps.unwrap());
        schedule.unwrap().steps.into_iter().map(|step| step.grid).collect::<Vec<_>>()
    };
    let [cuda, wgsl] = ["cuda-tiny_1x4x4_1x4_1", "wgsl-tiny_1x4x4_1x4_1"];
    assert_eq!(grids(F32, [250_000, 4, 6, 5], cuda, "t4"), [[15_625, 1, 1]]);
    assert_eq!(grids(F32, [1 << 23, 1, 1, 1], wgsl, "nvidia-vulkan"), [[1 << 15, 1, 1]; 2]);
    assert_eq!(grids(F32, [1 << 30, 4, 4, 4], cuda, "t4"), [[1 << 23, 1, 1]; 4]);
    assert!(grids(CF32, [250_000, 2, 2, 2], cuda, "t4").iter().all(|grid| grid[1] <= 65_535));
}

#[test]
fn a_plan_reports_the_slices_that_run() -> Result<()> {
    for (card, kernel) in [
        ("t4", "sm75_64x64x32_32x32_2"),
        ("h100", "sm90_64x32x32_64x32_4"),
        ("webgpu", "wgsl-simt_32x32x8_16x32_2"),
    ] {
        let device = Device::options().stand_in(card).open()?;
        let kernel: Kernel = kernel.parse()?;
        for (rows, tiles, asked, run) in
            [(8, 8, 4, 4), (8, 3, 1001, 3), (8, 9, 4, 3), (8, 1, 2, 1), (8, 0, 2, 1), (0, 8, 4, 1)]
        {
            let a = Tensor::<f16>::zeros(&device, [rows, tiles * kernel.block[2] as usize])?;
            let d = Tensor::<f32>::zeros(&device, [rows, rows])?;
            for split in [SplitK::Parallel, SplitK::Serial] {
                let plan = Gemm::new(&a, a.t()).kernel(kernel).split_k(split(asked)).plan(&d)?;
                assert_eq!(plan.split_k(), if run > 1 { split(run) } else { SplitK::NONE });
                assert_eq!(plan.to_string().contains(&format!("K in {run} ")), run > 1, "{plan}");

                let Schedule { steps, specs, .. } = &plan.compiled().schedule;
                let products = steps.iter().filter(|x| matches!(specs[x.spec], Spec::Multiply(_)));
                assert_eq!(products.map(|step| step.words[Word::Slices]).sum::<u32>().max(1), run);
            }
        }
    }
    Ok(())
}

#[test]
fn a_plan_binds_the_split_that_was_asked_for_or_the_one_that_runs() -> Result<()> {
    let device = Device::options().family(Family::Cpu).open()?;
    let a = Tensor::<f32>::zeros(&device, [2, 999])?;
    let mut d = Tensor::<f32>::zeros(&device, [2, 2])?;
    let gemm = |split| Gemm::new(&a, a.t()).split_k(split);
    let plan = gemm(SplitK::Parallel(5000)).plan(&d)?;
    assert!((2..999).contains(&plan.split_k().slices()), "{plan}");
    plan.bind(gemm(SplitK::Parallel(5000)), &mut d)?;
    plan.bind(gemm(plan.split_k()), &mut d)?;
    assert!(plan.bind(gemm(SplitK::NONE), &mut d).is_err());
    Ok(())
}

#[test]
fn a_factor_that_a_batch_shares_is_copied_once() {
    let mut problem = problem(full(F16), [1000, 8, 4096, 4095], MAJORS[0], None);
    problem.b.layout.strides[0] = 0;
    let caps = Caps::typical_cuda(90);
    let schedule = select(&problem, &caps, None, None).unwrap().schedule(&problem, &caps).unwrap();
    let copies =
        schedule.steps.iter().filter(|step| step.operand(Role::A).unwrap().slot == Slot::B);
    assert_eq!((copies.count(), schedule.workspaces[1]), (1, 32 << 20));
}

#[test]
fn the_smaller_complex_factor_is_the_one_that_is_expanded() {
    for extents in [[1, 1, 8192, 8192], [1, 8192, 1, 8192]] {
        let schedule = schedule(CF32, extents, &Caps::typical_cuda(90));
        assert!(schedule.workspaces.iter().sum::<usize>() < 1 << 20, "{:?}", schedule.workspaces);
    }
}

#[test]
fn a_complex_row_of_real_sums_is_counted_in_31_bits() {
    let schedule = schedule(CF32, [1, 1, i32::MAX as usize, 0], &Caps::typical_cuda(80));
    assert!(schedule.steps.iter().all(|step| {
        step.words.get([Word::M, Word::N, Word::K]).iter().all(|&x| x <= i32::MAX as usize)
    }));
}

#[test]
fn stream_k_is_one_kernel_on_cuda_and_two_dispatches_on_wgpu() -> Result<()> {
    for (card, kernel, dispatches) in [
        ("h100", "sm90_128x192x64_128x192_5_c2x1", 1),
        ("a100", "sm80_128x256x64_64x64_3", 1),
        ("nvidia-vulkan", "wgsl-coop_256x128x32_64x64_1", 2),
    ] {
        let device = Device::options().stand_in(card).open()?;
        let plan = |m, n| {
            let [a, b, d] =
                [[m, 2304], [n, 2304], [m, n]].map(|x| Tensor::zeros_of(&device, F16, x));
            Gemm::new(&a?, b?.t()).kernel(kernel.parse()?).split_k(SplitK::Stream).plan(&d?)
        };
        let streamed = plan(2304, 2304)?;
        let steps = streamed.compiled().schedule.steps.iter();
        let own = steps.filter(|step| step.operand(Role::D).unwrap().slot != Slot::Flags);
        assert_eq!((streamed.split_k(), own.count()), (SplitK::Stream, dispatches), "{card}");
        // These tiles make whole waves on all three.
        let whole = plan(256 * 66 * 9, 768 * 2)?;
        assert_eq!((whole.split_k(), whole.workspace_bytes()), (SplitK::NONE, 0), "{card}");
    }
    Ok(())
}

#[test]
fn a_narrow_copy_has_lines_that_tma_need_not_fill() {
    for (arch, n, pitch) in [(90, 35, 64), (90, 19, 32), (90, 77, 80), (80, 35, 40)] {
        let (caps, k) = (Caps::typical_cuda(arch), 4096);
        let problem = problem(full(F16), [1, 8192, n, k], MAJORS[1], None);
        let kernel = select(&problem, &caps, None, None).unwrap().kernel;
        let schedule = Schedule::product(&problem, kernel, SplitK::NONE, &caps).unwrap();
        assert_eq!(schedule.workspace_bytes(), F16.bytes(k * pitch), "sm_{arch}, N = {n}");
    }
}
