//! Copies, conversions and fills.

use fastrand::Rng;
use num_complex::Complex;

use super::{
    Depth,
    conversion::{Conversion, Origin, Values},
    group::{Group, Topic},
    interleaved,
};
use crate::{
    api::device::Device,
    backend::BackendKind,
    base::{
        layout::Layout,
        numeric::{
            ElementType::{self, *},
            Rounding::{self, NearestEven, TowardZero},
        },
    },
};

pub(super) fn groups(device: &Device, depth: Depth) -> Vec<Group> {
    let has_f64 = device.backend().caps().wgsl().is_none_or(|wgsl| wgsl.f64);
    let types: Vec<_> =
        ElementType::ALL.into_iter().filter(|x| has_f64 || x.real() != F64).collect();
    // The CPU compiles nothing, so it can afford everything.
    let is_cpu = device.info().backend == BackendKind::Cpu;
    let (whole, mut random) = (depth == Depth::Whole || is_cpu, Rng::with_seed(5));
    let mut groups = vec![];

    for (turn, ty) in [F16, BF16, E4M3, E5M2].into_iter().enumerate() {
        let mut ways = vec![(ty, F32, NearestEven), (F32, ty, NearestEven), (F32, ty, TowardZero)];
        if has_f64 && (whole || turn == 0) {
            ways.push((F64, ty, NearestEven));
        }
        groups.extend(
            ways.into_iter().map(|(from, to, rounding)| vec![every_value(from, to, rounding)]),
        );
    }
    for (i, &from) in types.iter().enumerate() {
        // Each type is a source and a destination once, and in the full suite twice.
        let others = [(4 + i % 2 * 2, NearestEven), (10, TowardZero)];
        let mut ways: Vec<_> =
            others.map(|(step, how)| (types[(i + step) % types.len()], how)).into();
        if is_cpu && depth == Depth::Whole {
            ways = types.iter().flat_map(|&to| [(to, NearestEven), (to, TowardZero)]).collect();
        } else if !whole {
            ways = vec![ways[i % 2]];
        }
        for (turn, (to, rounding)) in (i / 2..).zip(ways) {
            groups.push(arrangements([from, to], rounding, turn, &mut random));
        }
        if whole || i % 4 == 0 {
            let turns = if whole { 0..2 } else { i..i + 1 };
            groups
                .extend(turns.map(|turn| arrangements([from; 2], NearestEven, turn, &mut random)));
            groups.push(fills(from, &mut random));
        }
    }
    groups.into_iter().map(|cases| Group::new(Topic::Copies, None, cases)).collect()
}

/// All values of a narrow source, or all values and ties of a narrow destination.
fn every_value(from: ElementType, to: ElementType, rounding: Rounding) -> Conversion {
    let (name, values, count) = if from.bits() < to.bits() {
        ("every value", Values::Counting, 1usize << from.bits())
    } else {
        ("every value and tie", Values::Ties, 4 << to.bits())
    };
    let layout = Layout::row_major([count / 64, 64]);
    let source = Origin::Tensor(from, layout, values);
    Conversion { name, source, to: (to, layout), rounding, seed: 0 }
}

/// A batch of padded, row-major matrices, in aligned vectors or at odd places.
fn padded(extents @ [_, m, n]: [usize; 3], aligned: bool, step: usize) -> Layout {
    let (pitch, offset) = if aligned { (n.next_multiple_of(128), 128) } else { (n * step + 2, 67) };
    Layout::strided(extents, [(m + 1) * pitch, pitch, step]).with_offset(offset)
}

/// Layouts that share one kernel. Odd turns transpose, and every third is interleaved.
fn arrangements(
    [from, to]: [ElementType; 2],
    rounding: Rounding,
    turn: usize,
    random: &mut Rng,
) -> Vec<Conversion> {
    let (transposes, aligned, grouped) = (turn % 2 == 1, turn.is_multiple_of(3), turn % 3 == 2);
    let sizes: &[_] = match (aligned, grouped) {
        (true, _) => &[[1, 68, 72], [2, 8, 36], [1, 4, 8]],
        (_, true) => &[[2, 9, 7], [1, 35, 69], [1, 67, 65]],
        _ => &[[1, 65, 67], [3, 7, 5], [1, 130, 3], [2, 2, 259]],
    };
    let conversion = |(index, &extents @ [batch, m, n]): (usize, &[usize; 3])| {
        let step = if aligned { 1 } else { 1 + index % 2 };
        let mut place = |extents| match grouped {
            true => interleaved::columns(extents, interleaved::SIZES[index], random),
            false => padded(extents, aligned, step),
        };
        // A single matrix is broadcast.
        let copies = if index == 3 { 1 } else { batch };
        let source = if transposes { place([copies, n, m]).t() } else { place([copies, m, n]) };
        let layouts = [source, place(extents)].map(|x| if index == 1 { x.t() } else { x });
        Conversion {
            name: if transposes { "transposing" } else { "along rows" },
            source: Origin::Tensor(from, layouts[0], Values::Mixed),
            to: (to, layouts[1]),
            rounding,
            seed: random.u64(..),
        }
    };
    sizes.iter().enumerate().map(conversion).collect()
}

fn fills(ty: ElementType, random: &mut Rng) -> Vec<Conversion> {
    let values = [2.5, -0.0, -1.0 / 3.0, 1e30, 2049.000001, f64::NAN];
    let fill = |(index, value): (usize, f64)| {
        let layout = padded([2, 3 + index, 37], false, 1 + index % 2);
        Conversion {
            name: "filling",
            source: Origin::Fill(Complex::new(value, 0.1)),
            to: (ty, if index % 3 == 2 { layout.t() } else { layout }),
            rounding: NearestEven,
            seed: random.u64(..),
        }
    };
    values.into_iter().enumerate().map(fill).collect()
}
