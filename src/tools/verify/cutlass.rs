//! The sizes, scales and splits of CUTLASS 2.0's own tests, on whole numbers, so exactly.

use super::{
    Depth,
    case::{Addend, Case},
    data::Data,
    group::{Group, Topic},
    variants::{smallest, types},
};
use crate::{
    api::device::Device,
    base::layout::Layout,
    ops::gemm::{Factors, Family, Kernel, Precision, SplitK},
};

const PARALLEL_SIZES: [[usize; 3]; 5] =
    [[8, 8, 2048], [8, 8, 2056], [264, 72, 520], [264, 520, 120], [264, 520, 264]];

/// A group for each type, on the family's kernels in turn.
pub(super) fn groups(device: &Device, family: Family, depth: Depth) -> Vec<Group> {
    let group = |(turn, (factors, kernels)): (usize, (Factors, Vec<Kernel>))| {
        let whole = depth == Depth::Whole;
        let kernel = if whole { kernels[turn % kernels.len()] } else { smallest(&kernels) };
        let mut cases = [gemm(kernel, factors), parallel(kernel, factors)].concat();
        if whole {
            cases.extend(interleaved(kernel, factors));
        } else {
            // The split-K topic has the splits, which each need other kernels.
            cases.retain(|case| case.split.is_none());
        }
        Group::new(Topic::Cutlass, Some(kernel), cases)
    };
    depth.of(family, types(device, family)).into_iter().enumerate().map(group).collect()
}

/// CUTLASS's alignment, in elements.
fn alignment(kernel: Kernel, factors: Factors) -> usize {
    if kernel.family.repacks() { factors.a.per_vector() as usize } else { 1 }
}

/// `alpha·A·B + 2·C`, with K contiguous in both factors.
fn case(name: &'static str, kernel: Kernel, factors: Factors, [m, n, k]: [usize; 3]) -> Case {
    // Padding keeps a single column from looking like another layout, which has another kernel.
    let pad = alignment(kernel, factors);
    let rows = |rows, columns: usize| Layout::strided([rows, columns], [columns + pad, 1]);
    let plain = Case::new(name, factors.a, [1, m, n, k]);
    Case {
        factors,
        a: rows(m, k),
        b: rows(n, k).t(),
        d: rows(m, n),
        c: Some(Addend::Separate(plain.output, rows(m, n))),
        beta: 2.0,
        data: if factors.precision == Precision::F16Accumulation {
            Data::Unit
        } else {
            Data::Whole
        },
        seed: (m + n + k) as u64,
        ..plain
    }
}

fn crossings([m, n, k]: [&[usize]; 3]) -> Vec<[usize; 3]> {
    m.iter().flat_map(|&m| n.iter().flat_map(move |&n| k.iter().map(move |&k| [m, n, k]))).collect()
}

fn gemm(kernel: Kernel, factors: Factors) -> Vec<Case> {
    let (a, staged) = (alignment(kernel, factors), (kernel.block[2] * kernel.stages) as usize);
    let splits = [None, Some(SplitK::Serial(2)), Some(SplitK::Serial(3))];
    let sizes = crossings([&[a, 512 - 3 * a], &[a, 512 - 2 * a], &[a, staged - a]]);
    let split = |sizes| splits.map(|split| Case { split, ..case("GEMM", kernel, factors, sizes) });
    sizes.into_iter().flat_map(split).collect()
}

fn parallel(kernel: Kernel, factors: Factors) -> Vec<Case> {
    let split = |sizes| {
        [1, 2, 4, 5, 7].map(|slices| Case {
            alpha: 0.5,
            split: Some(SplitK::Parallel(slices)),
            ..case("parallel split-K", kernel, factors, sizes)
        })
    };
    PARALLEL_SIZES.into_iter().flat_map(split).collect()
}

/// CUTLASS interleaves only 8- and 4-bit integers, into their own type. Other types keep a plain D.
fn interleaved(kernel: Kernel, factors: Factors) -> Vec<Case> {
    let size = if factors.a.bits() <= 4 { 64 } else { 32 };
    let columns = |shape: [usize; 2]| Layout::column_major_interleaved(shape, size).ok();
    let case = |sizes @ [m, n, k]: [usize; 3]| {
        let (a, b, d) = (columns([m, k])?, columns([n, k])?.t(), columns([m, n])?);
        let plain = Case { a, b, ..case("interleaved", kernel, factors, sizes) };
        let (output, c) = (factors.a, Some(Addend::Separate(factors.a, d)));
        let narrow = Case { d, output, c, data: Data::Unit, term_size: 2.0, ..plain };
        Some(if output.is_signed() && !output.is_float() { narrow } else { plain })
    };
    crossings([&[size, 256 + size, 512 + size]; 3]).into_iter().filter_map(case).collect()
}
