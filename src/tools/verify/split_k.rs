//! Products whose K is divided among blocks, under epilogues that only the complete sum can pass.

use super::{
    Depth,
    altered::Limits,
    case::Case,
    data::Data,
    forms::{C, Form},
    group::{Group, Topic},
    sweep::{Size, Storage::*, Sweep},
    variants::{Variant, rotate, smallest, types},
};
use crate::{
    api::device::Device,
    base::numeric::ElementType::{CF32, F16, F32, I8},
    codegen::formula::Activation,
    ops::gemm::{Family, Precision, SplitK},
};

pub(super) fn groups(device: &Device, family: Family, depth: Depth) -> Vec<Group> {
    let mut types = types(device, family);
    types.retain(|(x, _)| {
        matches!(x.a, F16 | I8 | CF32) && x.precision != Precision::F16Accumulation
    });
    let picks = depth.of(family, types).into_iter().map(|(x, kernels)| (smallest(&kernels), x));
    let mut groups = vec![];
    for (index, mut variant) in rotate(device, family as usize, picks).into_iter().enumerate() {
        let output = variant.factors.a;
        let activation = (!output.is_complex()).then_some(Activation::Relu);
        variant.form = Form { output, c: C::InPlace, bias: Some(F32), activation };
        // On wgpu a serial split is three more kernels, and one family shows that they join up.
        let ways = if (depth, family) == (Depth::Sample, Family::WgslCoop) { 1 } else { 2 };
        for split in [SplitK::Parallel, SplitK::Serial].into_iter().take(ways) {
            let group = |cases| Group::new(Topic::SplitK, Some(variant.kernel), cases);
            groups.push(group(whole(&variant, split)));
            if depth == Depth::Whole && index == 0 {
                let (limits, cases) = in_pieces(device, &variant, split);
                groups.push(Group { limits: Some(limits), ..group(cases) });
            }
        }
    }
    groups
}

fn whole(variant: &Variant, split: fn(u32) -> SplitK) -> Vec<Case> {
    let mut sweep = Sweep::new(variant);
    let corner = |k| [Size(0, 5), Size(0, 3), k];
    let blocks = |k| [Size(1, 1), Size(2, -1), k];
    let mut add = |name, sizes, storage, data, slices, change: fn(&mut Case)| {
        let case = sweep.add(name, sizes, storage, data);
        (case.split, case.own_workspace) = (Some(split(slices)), slices % 2 == 1);
        change(case);
    };
    add("slices of one tile", corner(Size(2, 0)), Packed, Data::Whole, 2, |_| ());
    add("a last slice of one step", blocks(Size(4, 1)), Padded, Data::Whole, 3, |_| ());
    add("slices that do not divide K", blocks(Size(7, -1)), Padded, Data::Whole, 4, |_| ());
    add("more slices than tiles", corner(Size(2, 1)), Padded, Data::Whole, 1001, |_| ());
    add("nine slices", corner(Size(9, 0)), Padded, Data::Whole, 9, |_| ());
    add("many slices", corner(Size(75, -1)), Packed, Data::Whole, 38, |_| ());
    add("a batch", blocks(Size(3, 0)), Batched, Data::Whole, 3, |_| ());
    add("an interleaved batch", corner(Size(4, 0)), Interleaved, Data::Whole, 2, |_| ());
    add("one B for a batch", corner(Size(3, 1)), Batched, Data::Whole, 2, |x| x.b.strides[0] = 0);
    add("alpha = 0 over poison", corner(Size(3, 0)), Padded, Data::Whole, 3, |x| x.alpha = 0.0);
    add("beta = 0 over poison", corner(Size(3, 0)), Padded, Data::Whole, 3, |x| x.beta = 0.0);
    add("random data, thrice", blocks(Size(9, 1)), Packed, Data::Random, 5, |x| x.runs = 3);
    add("sums too wide for D", corner(Size(8, 0)), Packed, Data::Large, 4, |_| ());
    sweep.finish()
}

/// Limits that cut every axis, as well as the slices do K.
fn in_pieces(device: &Device, variant: &Variant, split: fn(u32) -> SplitK) -> (Limits, Vec<Case>) {
    let mut sweep = Sweep::new(variant);
    let sizes = [Size(2, 1), Size(1, 1), Size(12, 0)];
    let case = sweep.add("slices of pieces", sizes, Batched, Data::Whole);
    (case.split, case.own_workspace, case.runs) = (Some(split(2)), true, 2);
    let [m, n, k] = variant.kernel.block.map(u64::from);
    let submission_work =
        device.backend().caps().work(variant.factors.accumulator(), 4, m * n, 2 * k);
    (Limits { grid: 2, submission_work, ..Limits::NONE }, sweep.finish())
}
