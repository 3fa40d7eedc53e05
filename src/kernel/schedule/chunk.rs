//! Cutting work into pieces that each fit one dispatch. Extents are `[batch, m, n, k]`.

use super::staging::Staging;
use crate::{
    caps::Caps,
    error::{Result, ensure},
    kernel::{Kernel, Split},
    layout::Layout,
    numeric::ElementType,
    operand::Operand,
    problem::{MAX_EXTENT, Problem},
};

/// More pieces than this means strides or sizes far beyond real use.
const MAX_PIECES: usize = 1 << 20;
/// A pass counts a matrix's runs in 32 bits.
const PASS_ELEMENTS: usize = 1 << 30;
const K: usize = 3;

/// What a kernel needs for a piece, beside its operands.
pub(super) struct Demands {
    pub kernel: Kernel,
    /// The extents of its tile.
    pub unit: [usize; 4],
    pub stagings: [Option<Staging>; 2],
    pub split: Split,
    pub slices: usize,
}

/// Pieces of at most `extents` that fit the device's bindings, grid and watchdog.
pub(super) fn of_product(
    problem: &Problem,
    extents: [usize; 4],
    demands: &Demands,
    caps: &Caps,
) -> Result<[usize; 4]> {
    let too_long = |extents| axis_to_cut(problem, extents, demands, caps);
    halve(problem.extents(), extents, demands.unit, too_long)
}

pub(super) fn of_copy(from: Option<Operand>, to: Operand, caps: &Caps) -> Result<[usize; 4]> {
    let [batch, m, n] = to.layout.extents;
    halve([batch, m, n, 1], [batch, m, n, 1], [1, 128, 128, 1], |[batch, m, n, _]| {
        let mut operands = from.into_iter().chain([to]);
        (operands.find_map(|operand| overflowing_axis(operand, [batch, m, n], caps)))
            .or((batch > caps.grid[1] as usize).then_some(0))
            .or((m.saturating_mul(n) > PASS_ELEMENTS).then_some(if m >= n { 1 } else { 2 }))
    })
}

fn halve(
    whole: [usize; 4],
    mut extents: [usize; 4],
    unit: [usize; 4],
    too_long: impl Fn([usize; 4]) -> Option<usize>,
) -> Result<[usize; 4]> {
    while let Some(axis) = too_long(extents) {
        // Cuts at whole tiles waste no work and keep vectors aligned.
        let half = extents[axis].div_ceil(2);
        extents[axis] = if extents[axis] > unit[axis] {
            half.next_multiple_of(unit[axis])
        } else {
            half.next_power_of_two()
        };
    }
    let pieces = (0..4).map(|axis| whole[axis].div_ceil(extents[axis].max(1)).max(1));
    let pieces = pieces.fold(1, usize::saturating_mul);
    ensure!(
        pieces <= MAX_PIECES,
        NotSupported,
        "this would take {pieces} dispatches on this device, and the limit is {MAX_PIECES}: \
         work in slices"
    );
    Ok(extents)
}

/// Where each piece starts. Those of one part of D follow each other, in the order of K.
pub(super) fn origins(whole: [usize; 4], piece: [usize; 4]) -> impl Iterator<Item = [usize; 4]> {
    let along = move |axis: usize| (0..whole[axis].max(1)).step_by(piece[axis].max(1));
    along(0).flat_map(move |batch| {
        along(1)
            .flat_map(move |m| along(2).flat_map(move |n| along(K).map(move |k| [batch, m, n, k])))
    })
}

/// Packed rows, padded to whole 16-byte vectors. Long ones are padded to whole cache lines, so that
/// no line of a tile straddles two.
pub(super) fn padded(ty: ElementType, extents @ [_, rows, columns]: [usize; 3]) -> Layout {
    let vector = ty.per_vector() as usize;
    let pitch = columns.next_multiple_of(if columns > 32 * vector { 8 * vector } else { vector });
    Layout::strided(extents, [rows.saturating_mul(pitch), pitch, 1])
}

fn fits_binding(ty: ElementType, span: usize, caps: &Caps) -> bool {
    // A binding starts up to one alignment early, and WGSL indexes its elements in 32 bits.
    let room = caps.binding_bytes.min(caps.buffer_bytes) - u64::from(caps.binding_alignment) - 16;
    ty.bytes(span) as u64 <= room && (caps.wgsl().is_none() || span < 1 << 31)
}

/// The axis that reaches furthest, if a binding cannot hold every window of these extents.
fn overflowing_axis(operand: Operand, extents: [usize; 3], caps: &Caps) -> Option<usize> {
    let (whole, window) = (operand.layout, operand.layout.window([0; 3], extents));
    let reach = |axis: usize| {
        // Another window may straddle one more group of an interleaved axis than the first.
        let straddles = whole.interleave.is_some_and(|interleave| interleave.axis() == axis)
            && (2..whole.extents[axis]).contains(&extents[axis]);
        window.reach(axis).saturating_add(if straddles { whole.strides[axis] } else { 0 })
    };
    let span = (0..3).map(reach).fold(1, usize::saturating_add);
    (0..3).max_by_key(|&axis| reach(axis)).filter(|_| !fits_binding(operand.ty, span, caps))
}

fn axis_to_cut(
    problem: &Problem,
    extents: [usize; 4],
    &Demands { kernel, unit, stagings, split, slices }: &Demands,
    caps: &Caps,
) -> Option<usize> {
    let tiles: [usize; 4] = std::array::from_fn(|axis| extents[axis].div_ceil(unit[axis]));
    let longest = |axes: &[usize]| {
        axes.iter().copied().filter(|&axis| extents[axis] > 1).max_by_key(|&axis| extents[axis])
    };
    let fits_workspace = |ty: ElementType, axes: [usize; 3], batch: usize, copies: usize| {
        let layout = padded(ty, [batch, extents[axes[1]], extents[axes[2]]]);
        let transposed = if axes[2] == K { padded(ty, layout.t().extents).span() } else { 0 };
        let span = layout.span().max(transposed).checked_next_multiple_of(ty.per_vector() as usize);
        let span = span.unwrap_or(usize::MAX).saturating_mul(copies);
        fits_binding(ty, span, caps)
            && ty.bytes(span) <= caps.workspace_bytes
            && span <= PASS_ELEMENTS
    };

    for (index, operand) in problem.operands().enumerate() {
        let axes = Problem::axes(index);
        if let Some(axis) = overflowing_axis(operand, axes.map(|axis| extents[axis]), caps) {
            return Some(axes[axis]);
        }
        let staging = stagings.get(index).copied().flatten();
        // A factor that the whole batch shares is copied once.
        let (batch, own) =
            if operand.layout.strides[0] == 0 { (1, &axes[1..]) } else { (extents[0], &axes[..]) };
        if staging.is_some_and(|staging| !fits_workspace(staging.ty, axes, batch, staging.rows)) {
            return longest(own);
        }
    }
    let slices = slices.min(tiles[K]).max(1);
    let copies = if split == Split::Parallel { slices } else { 1 };
    let keeps_sums = slices > 1 || extents[K] < problem.extents()[K];
    if keeps_sums && !fits_workspace(problem.factors().accumulator(), [0, 1, 2], extents[0], copies)
    {
        return longest(&[0, 1, 2]).or(Some(K));
    }
    // The batch has its own axis of the grid in every pass, and in all products but the tiny ones.
    let is_tiny = kernel.family.is_tiny();
    let has_passes = slices > 1 || stagings != [None; 2];
    if extents[0] > caps.grid[1] as usize && (has_passes || !is_tiny) {
        return Some(0);
    }
    if extents[2] > MAX_EXTENT / problem.a.ty.parts() {
        return Some(2);
    }
    let per_block = u64::from(kernel.tiles_per_block());
    let count = |axes: &[usize]| axes.iter().fold(1u64, |all, &x| all.saturating_mul(x as u64));
    if count(&tiles[1..K]).div_ceil(per_block) > caps.grid[0].into() {
        return Some(if tiles[1] >= tiles[2] { 1 } else { 2 });
    }
    if is_tiny && count(&tiles[..K]).div_ceil(per_block) > caps.grid[0].into() {
        return Some(0);
    }
    // Persistent blocks and tiny kernels count their tiles in 32 bits.
    let all = count(&tiles[..K]).saturating_mul(slices as u64);
    if all > i32::MAX as u64 {
        return longest(&[0, 1, 2]);
    }
    let blocks = all.div_ceil(per_block);
    let depth = extents[K].div_ceil(slices) * problem.a.ty.parts();
    let sum = problem.factors().accumulator();
    if caps.work(sum, blocks, kernel.work_per_k(), depth as u64) <= caps.submission_work {
        return None;
    }
    // Cutting K costs a pass over the sums, but cutting D too far leaves processors idle.
    let widest = (0..K).filter(|&axis| tiles[axis] > 1).max_by_key(|&axis| tiles[axis]);
    let fills_device = blocks >= 8 * u64::from(caps.processors);
    let deep = (tiles[K] > 1).then_some(K);
    if fills_device { widest.or(deep) } else { deep.or(widest) }
}
