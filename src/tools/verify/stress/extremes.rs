//! Extents, strides and offsets up to `usize::MAX`. A stand-in's tensors take no memory, so even
//! the largest valid products are scheduled, and each of their dispatches is looked at.

use std::cell::Cell;

use proptest::{prelude::*, sample::select};

use super::runner;
use crate::{
    Device, Dynamic, ElementType, ErrorKind, Gemm, Layout, Result, Rounding, SplitK, Tensor, View,
    base::{caps::Caps, operand::Slot},
    codegen::interface::Word,
    ops::{Schedule, Spec},
    schedule::Step,
    testing::wants_all,
};

/// Small, or next to a power of two where some count may wrap, or anything.
fn number() -> impl Strategy<Value = usize> + Clone {
    let powers = select(&[8, 16, 24, 30, 31, 32, 33, 48, 60, 62, 63, 64][..]);
    let edge = (powers, -2..=2i128).prop_map(|(power, more)| (1 << power) + more);
    let edge = edge.prop_map(|x| usize::try_from(x).unwrap_or(usize::MAX));
    let any_size = (any::<usize>(), 0..usize::BITS).prop_map(|(x, shift)| x >> shift);
    prop_oneof![6 => 1..5usize, 1 => Just(0), 2 => 5..300usize, 2 => edge, 1 => any_size]
}

/// How a matrix of any extents lies in its tensor.
#[derive(Clone, Debug)]
struct Placing {
    /// Without them, it is packed.
    strides: Option<[usize; 3]>,
    turned: bool,
    group: Option<u32>,
    offset: usize,
    /// The columns that a slice leaves out.
    skipped: usize,
}

fn placing() -> impl Strategy<Value = Placing> + Clone {
    let strides = proptest::option::weighted(0.4, [number(), number(), number()]);
    let seldom = || prop_oneof![2 => Just(0), 1 => number()];
    let group = proptest::option::weighted(0.15, 0..32u32);
    (strides, any::<bool>(), group, seldom(), seldom()).prop_map(
        |(strides, turned, group, offset, skipped)| Placing {
            strides,
            turned,
            group,
            offset,
            skipped,
        },
    )
}

impl Placing {
    fn view<'a>(
        &self,
        tensor: &'a Tensor<Dynamic>,
        shape: [usize; 3],
    ) -> Result<View<'a, Dynamic>> {
        let [batch, rows, columns] = if self.turned { [0, 2, 1].map(|i| shape[i]) } else { shape };
        let extents = [batch, rows, columns.saturating_add(self.skipped)];
        let layout = match (self.strides, self.group.map(|shift| 1 << shift)) {
            (None, None) => Layout::row_major(extents),
            (None, Some(size)) => Layout::column_major_interleaved(extents, size)?,
            (Some(strides), size) => {
                Layout::strided(extents, strides).interleaved_columns(size.unwrap_or(1))?
            }
        };
        let view = tensor.view_as(layout.with_offset(self.offset))?.columns(self.skipped..)?;
        // Worked out again in numbers that cannot wrap.
        let Layout { extents, strides, offset, interleave, .. } = view.layout();
        if !extents.contains(&0) && interleave.is_none() {
            let reach = (0..3).map(|axis| (extents[axis] - 1) as u128 * strides[axis] as u128);
            assert!(reach.fold(offset as u128, u128::saturating_add) < tensor.extents()[2] as u128);
        }
        Ok(if self.turned { view.t() } else { view })
    }
}

/// As long as the device allows.
fn longest(device: &Device, ty: ElementType) -> Tensor<Dynamic> {
    let mut lengths = (0..usize::BITS).rev().map(|power| 1usize << power);
    lengths.find_map(|len| Tensor::zeros_of(device, ty, [len]).ok()).unwrap()
}

/// Checks that the kernels' own arithmetic can hold each step, and that it stays within `views`.
fn assert_sound<'a>(
    schedule: &Schedule,
    caps: &Caps,
    views: impl Fn(Slot) -> Option<View<'a, Dynamic>>,
) {
    for Step { grid, tensors, words, .. } in &schedule.steps {
        let most = [caps.grid[0], caps.grid[1], caps.grid[1]];
        assert!((0..3).all(|axis| (1..=most[axis]).contains(&grid[axis])), "a grid of {grid:?}");
        let sizes = words.get([Word::M, Word::N, Word::K]);
        assert!(sizes.iter().all(|&size| size <= i32::MAX as usize), "sizes of {sizes:?}");
        for operand in tensors.iter().map(|(_, input)| input.operand) {
            let (ty, layout) = (operand.ty, operand.layout);
            let room = match operand.slot {
                Slot::Workspace(index) => schedule.workspaces[index],
                Slot::Turns => schedule.turns,
                Slot::Flags => schedule.flags,
                slot => {
                    let view = views(slot).unwrap();
                    view.element_type().bytes(view.rebased().1.end())
                }
            };
            assert!(ty.bytes(layout.end()) <= room, "{operand:?} leaves its {room} bytes");
            assert!(ty.bytes(layout.span()) as u64 <= caps.binding_bytes, "{operand:?}");
            assert!(caps.wgsl().is_none() || layout.span() <= 1 << 31, "{operand:?}");
        }
    }
    let most = caps.workspace_bytes.next_multiple_of(256);
    assert!(schedule.workspaces.iter().all(|&bytes| bytes <= most), "{:?}", schedule.workspaces);
}

/// The sum over the steps that `count` of their batch times the first `axes` of M, N and K.
fn work(schedule: &Schedule, axes: usize, counts: impl Fn(&Spec) -> bool) -> u128 {
    let of = |step: &Step| {
        let sizes = [Word::Batches, Word::M, Word::N, Word::K].map(|word| step.words[word]);
        sizes[..=axes].iter().map(|&size| u128::from(size)).product::<u128>()
    };
    schedule.steps.iter().filter(|step| counts(&schedule.specs[step.spec])).map(of).sum()
}

/// Runs `test` on views of `[batch, m, n, k]` as A, B, D and C. It may refuse most, but not all.
fn for_any_views(test: impl Fn(&Device, [View<'_, Dynamic>; 4], u32) -> Result<()>) {
    use ElementType::*;
    let cases = if wants_all("WARPTILE_STRESS") { 100_000 } else { 1500 };
    let devices = ["h100", "t4", "nvidia-vulkan", "webgpu"];
    let devices = devices.map(|card| Device::options().stand_in(card).open().unwrap());
    let types = select(&[F16, F32, I8, I4, B1, E4M3, CF32, CF64][..]);
    let draws = (
        0..devices.len(),
        [types.clone(), types],
        [(); 4].map(|()| number()),
        [(); 4].map(|()| placing()),
        prop_oneof![Just(0), 1..5u32, any::<u32>()],
    );
    let accepted = Cell::new(0);
    let outcome = runner(0, cases).run(&draws, |(device, types, [batch, m, n, k], places, x)| {
        let tensors = types.map(|ty| longest(&devices[device], ty));
        let shapes = [[batch, m, k], [batch, k, n], [batch, m, n], [batch, m, n]];
        let views = [0, 1, 2, 3].map(|i| places[i].view(&tensors[i / 2], shapes[i]));
        let [a, b, d, c] = views;
        match (|| test(&devices[device], [a?, b?, d?, c?], x))() {
            Ok(()) => accepted.set(accepted.get() + 1),
            Err(why) => prop_assert!(why.kind() != ErrorKind::Internal, "{why}"),
        }
        Ok(())
    });
    outcome.unwrap_or_else(|why| panic!("{why}"));
    assert!(accepted.get() > cases / 20, "only {} cases were valid", accepted.get());
}

#[test]
fn a_product_is_refused_or_is_done_once_within_its_views() {
    for_any_views(|device, [a, b, d, c], slices| {
        let gemm = Gemm::new(a, b).c(c);
        let gemm = match slices {
            0 => gemm,
            even if even % 2 == 0 => gemm.split_k(SplitK::Parallel(slices)),
            _ => gemm.split_k(SplitK::Serial(slices)),
        };
        let (problem, caps) = (gemm.problem(d)?, device.backend().caps());
        let schedule =
            device.runtime.select(&problem, gemm.constraints)?.schedule(&problem, caps)?;
        assert_sound(&schedule, caps, |slot| gemm.view(slot, d));
        let parts = a.element_type().parts() as u128;
        let whole = problem.extents().iter().fold(1, |all: u128, &x| all.saturating_mul(x as u128));
        let done = work(&schedule, 3, |spec| matches!(spec, Spec::Multiply(_)));
        assert_eq!(done, whole * parts * parts);
        Ok(())
    });
}

#[test]
fn a_copy_is_refused_or_stays_within_its_views() {
    for_any_views(|device, [a, _, d, c], _| {
        let (caps, to) = (device.backend().caps(), d.operand(Slot::D, d)?);
        to.check_output("D")?;
        // A has another type, and sometimes broadcasts.
        let from = a.broadcast(d.layout().extents()).or(c.broadcast(d.layout().extents()))?;
        let source = from.operand(Slot::A, d)?;
        let schedule = Schedule::copy(Some(source), to, Rounding::NearestEven, caps)?;
        assert_sound(&schedule, caps, |slot| Some(if slot == Slot::D { d } else { from }));
        // Within a type, narrow elements may move as words.
        if source.ty != to.ty {
            assert_eq!(work(&schedule, 2, |_| true), to.layout.len() as u128);
        }
        Ok(())
    });
}

#[test]
fn a_copy_of_a_factor_that_no_usize_can_count_is_refused() -> Result<()> {
    let device = Device::options().stand_in("h100").open()?;
    let ([batch, m, n, k], x) =
        ([1 << 16, 2, 1 << 30, 1 << 24], longest(&device, ElementType::F16));
    let (a, d) = (Layout::row_major([batch, m, k]), Layout::row_major([batch, m, n]));
    let b = Layout::strided([batch, k, n], [1, 5, 1]);
    let refusal = Gemm::new(x.view_as(a)?, x.view_as(b)?).plan(x.view_as(d)?).unwrap_err();
    assert!(refusal.to_string().contains("work in slices"), "{refusal}");
    Ok(())
}
