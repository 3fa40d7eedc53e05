//! Products whose operands come in groups of rows or of columns.

use fastrand::Rng;

use super::{
    Depth,
    case::{Addend, Case},
    group::{Group, Topic},
    variants::{smallest, types},
};
use crate::{
    api::device::Device,
    base::{
        layout::Layout,
        numeric::ElementType::{B1, CF32, F16, F32, I4, I8},
    },
    ops::gemm::{Factors, Family, Kernel, Precision},
};

pub(super) const SIZES: [usize; 3] = [2, 32, 64];

pub(super) fn groups(device: &Device, family: Family, depth: Depth) -> Vec<Group> {
    let mut types = types(device, family);
    types.retain(|(x, _)| {
        matches!(x.a, F16 | I8 | I4 | B1 | CF32) && x.precision == Precision::Full
    });
    let group = |(factors, kernels): (Factors, Vec<Kernel>)| {
        let mut random = Rng::with_seed(family as u64);
        let cases = SIZES.into_iter().flat_map(|size| [size; 4]);
        let cases = cases.map(|size| case(factors, size, &mut random));
        Group::new(Topic::Interleaved, Some(smallest(&kernels)), cases)
    };
    depth.of(family, types).into_iter().map(group).collect()
}

/// A view that starts within a group, of a matrix with groups of `size` columns.
pub(super) fn columns(
    extents @ [batch, m, n]: [usize; 3],
    size: usize,
    random: &mut Rng,
) -> Layout {
    let origin = [0, random.usize(..3), random.usize(..size + 2)];
    let whole = [batch, m + origin[1] + 1, n + origin[2] + 1];
    let layout = Layout::column_major_interleaved(whole, size).unwrap_or(Layout::row_major(whole));
    layout.with_offset(random.usize(..40)).window(origin, extents)
}

/// The same with groups of rows.
pub(super) fn rows([batch, m, n]: [usize; 3], size: usize, random: &mut Rng) -> Layout {
    columns([batch, n, m], size, random).t()
}

/// Every extent is odd and over a group, so that all cases need the same kernel.
fn case(factors: Factors, size: usize, random: &mut Rng) -> Case {
    let [m, n, k] = [(); 3].map(|()| random.usize(65..100) | 1);
    let (batch, ty) = (random.usize(1..=2), factors.a);
    let mut either = |extents| (if random.bool() { rows } else { columns })(extents, size, random);
    let (c, bias) = (either([batch, m, n]), either([1, m, n]));
    let plain = Case::new("interleaved views", ty, [batch, m, n, k]);
    let output = if ty == B1 { I4 } else { ty };
    // Narrow integers must not all saturate.
    let room = if ty.is_float() { 32.0 } else { output.integer_range().1 as f64 / 4.0 };
    let case = Case {
        factors,
        a: columns([batch, m, k], size, random),
        b: rows([batch, k, n], size, random),
        d: columns([batch, m, n], size, random),
        output,
        c: Some(Addend::Separate(output, c)),
        bias: Some((F32, bias)),
        alpha: (room / plain.data.typical_sum(factors, k)).log2().round().exp2(),
        term_size: room,
        seed: random.u64(..),
        ..plain
    };
    if random.bool() { case.transposed() } else { case }
}
