//! Cutting a product into pieces that each fit one dispatch.

use crate::{
    caps::Caps,
    error::{Result, ensure},
    layout::Layout,
    numeric::ElementType,
    problem::Problem,
};

/// More pieces than this means strides or sizes far beyond real use.
const MAX_PIECES: usize = 1 << 20;
/// The most that one workspace buffer holds.
const WORKSPACE_BYTES: usize = 512 << 20;
const K: usize = 3;

/// The `[batch, m, n, k]` extents of pieces that fit the device's bindings, grid and watchdog.
/// `packed` says which of A and B are repacked, and so need a dense copy that fits too.
pub(super) fn extents(
    problem: &Problem,
    block: [u32; 3],
    packed: [bool; 2],
    caps: &Caps,
) -> Result<[usize; 4]> {
    let whole = problem.extents();
    let unit = [1, block[0], block[1], block[2]].map(|extent| extent as usize);
    let mut extents = whole;
    while let Some(axis) = axis_to_cut(problem, extents, unit, packed, caps) {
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
        "this product would take {pieces} dispatches on this device, and the limit is \
         {MAX_PIECES}: multiply in slices"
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

/// Packed rows, padded to whole 16-byte vectors.
pub(super) fn padded(ty: ElementType, extents @ [_, rows, columns]: [usize; 3]) -> Layout {
    let pitch = columns.next_multiple_of(ty.per_vector() as usize);
    Layout::strided(extents, [rows.saturating_mul(pitch), pitch, 1])
}

fn axis_to_cut(
    problem: &Problem,
    extents: [usize; 4],
    unit: [usize; 4],
    packed: [bool; 2],
    caps: &Caps,
) -> Option<usize> {
    // A binding starts up to one alignment early, and WGSL indexes its elements in 32 bits.
    let room = caps.binding_bytes.min(caps.buffer_bytes) - u64::from(caps.binding_alignment) - 16;
    let fits = |ty: ElementType, span: usize| {
        ty.bytes(span) as u64 <= room && (caps.wgsl().is_none() || span < 1 << 31)
    };
    let tiles: [usize; 4] = std::array::from_fn(|axis| extents[axis].div_ceil(unit[axis]));
    let longest = |axes: &[usize]| {
        axes.iter().copied().filter(|&axis| extents[axis] > 1).max_by_key(|&axis| extents[axis])
    };
    let fits_densely = |ty: ElementType, axes: [usize; 3]| {
        let layout = padded(ty, axes.map(|axis| extents[axis]));
        let span = layout.span().max(padded(ty, layout.t().extents).span());
        fits(ty, span) && ty.bytes(span) <= WORKSPACE_BYTES
    };

    let piece = problem.window([0; 4], extents);
    for (index, operand) in piece.operands().enumerate() {
        let axes = Problem::axes(index);
        if !fits(operand.ty, operand.layout.span()) {
            return (0..3).max_by_key(|&axis| operand.layout.reach(axis)).map(|axis| axes[axis]);
        }
        if packed.get(index) == Some(&true) && !fits_densely(operand.ty, axes) {
            return longest(&axes);
        }
    }
    let carries_sums = extents[K] < problem.extents()[K];
    if carries_sums && !fits_densely(problem.factors().accumulator(), [0, 1, 2]) {
        return longest(&[0, 1, 2]);
    }
    if extents[0] > caps.grid[1] as usize {
        return Some(0);
    }
    if tiles[1].saturating_mul(tiles[2]) > caps.grid[0] as usize {
        return Some(if tiles[1] >= tiles[2] { 1 } else { 2 });
    }
    let blocks = tiles[..K].iter().fold(1u64, |all, &tiles| all.saturating_mul(tiles as u64));
    if caps.work(blocks, (unit[1] * unit[2]) as u64, extents[K] as u64) <= caps.submission_work {
        return None;
    }
    // Cutting K costs a pass over the sums, but cutting D too far leaves processors idle.
    let widest = (0..K).filter(|&axis| tiles[axis] > 1).max_by_key(|&axis| tiles[axis]);
    let fills_device = blocks >= 8 * u64::from(caps.processors);
    if tiles[K] > 1 && !fills_device { Some(K) } else { widest }
}
