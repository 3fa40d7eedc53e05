//! Products with stream-K, on so few processors that a handful of tiles makes several waves.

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
    base::numeric::ElementType::{F16, F32},
    codegen::formula::Activation,
    ops::gemm::{Family, Kernel, Precision, SplitK},
};

/// The blocks, or their clusters, in a wave.
const WAVE: u32 = 3;

pub(super) fn groups(device: &Device, family: Family, depth: Depth) -> Vec<Group> {
    if family.streams() || family == Family::Cpu {
        return vec![];
    }
    let mut picks = vec![];
    for (factors, kernels) in types(device, family) {
        let is_usual = (factors.a, factors.precision) == (F16, Precision::Full);
        let clustered = kernels.iter().rfind(|kernel| kernel.cluster != [1; 2]).copied();
        let own = match depth {
            Depth::Whole if is_usual => kernels.clone(),
            Depth::Sample if !picks.is_empty() => vec![],
            _ => [smallest(&kernels)].into_iter().chain(clustered).collect(),
        };
        picks.extend(own.into_iter().map(|kernel| (kernel, factors)));
    }
    let group = |mut variant: Variant| {
        let output = variant.factors.a.default_output();
        let activation = (!output.is_complex()).then_some(Activation::Relu);
        variant.form = Form { output, c: C::InPlace, bias: Some(F32), activation };
        // Only so does `sm90` have stream-K.
        variant.aligned[2] = variant.aligned[2].map(|own| own || family == Family::Sm90);
        let Kernel { cluster: [m, n], .. } = variant.kernel;
        let limits = Some(Limits { processors: Some(WAVE * m * n), ..Limits::NONE });
        Group { limits, ..Group::new(Topic::StreamK, Some(variant.kernel), cases(&variant)) }
    };
    rotate(device, family as usize, picks.into_iter()).into_iter().map(group).collect()
}

fn cases(variant: &Variant) -> Vec<Case> {
    let (mut sweep, mut cluster) =
        (Sweep::new(variant), variant.kernel.cluster.map(|x| x as usize));
    if variant.kernel.transposed {
        cluster.reverse();
    }
    // So many clusters' tiles, of which the last has only an edge.
    let tiles =
        |m: usize, n: usize, k| [Size((m - 1) * cluster[0], 5), Size((n - 1) * cluster[1], 3), k];
    let mut add = |name, sizes, storage, data, change: fn(&mut Case)| {
        let case = sweep.add(name, sizes, storage, data);
        case.split = Some(SplitK::Stream);
        change(case);
    };
    add("a tile over a wave", tiles(2, 2, Size(6, 0)), Packed, Data::Whole, |_| ());
    add("a tile short of two waves", tiles(5, 1, Size(7, 1)), Padded, Data::Whole, |_| ());
    add("a wave before the shared ones", tiles(1, 7, Size(5, -1)), Padded, Data::Whole, |_| ());
    add("less than a wave", tiles(2, 1, Size(9, 0)), Padded, Data::Whole, |_| ());
    add("a last share that is short", tiles(4, 1, Size(2, 0)), Padded, Data::Whole, |_| ());
    add("alpha = 0 over poison", tiles(1, 4, Size(3, 0)), Padded, Data::Whole, |x| x.alpha = 0.0);
    add("a dirty workspace, twice", tiles(1, 5, Size(4, 1)), Packed, Data::Random, |x| {
        (x.own_workspace, x.runs) = (true, 2);
    });
    if variant.kernel.family == Family::Sm90 {
        add("shares that span a batch", tiles(1, 1, Size(5, 0)), Many(8), Data::Whole, |_| ());
    }
    sweep.finish()
}
