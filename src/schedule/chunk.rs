//! Cutting work into pieces that each fit one dispatch. Extents are `[batch, m, n, k]`.

use crate::base::{
    caps::Caps,
    error::{Result, ensure},
    layout::{BATCH, COLUMN, Layout, ROW},
    numeric::ElementType,
    operand::Operand,
};

/// More pieces than this means strides or sizes far beyond real use.
const MAX_PIECES: usize = 1 << 20;
/// Kernels count rows, columns, K and batches in 32 bits.
pub(crate) const MAX_EXTENT: usize = i32::MAX as usize;
/// A pass counts a matrix's runs in 32 bits.
const PASS_ELEMENTS: usize = 1 << 30;

/// Halves the axis that `too_long` names until it names none. `unit` is the extents of a tile.
pub(crate) fn halve(
    mut operands: impl Iterator<Item = Operand>,
    whole: [usize; 4],
    mut extents: [usize; 4],
    unit: [usize; 4],
    too_long: impl Fn([usize; 4]) -> Option<usize>,
) -> Result<[usize; 4]> {
    let nest = operands.find_map(|operand| operand.layout.nest);
    while let Some(axis) = too_long(extents) {
        ensure!(extents[axis] > 1, NotSupported, "one row is more than this device can bind");
        // Cuts at whole tiles waste no work and keep vectors aligned.
        let half = extents[axis].div_ceil(2);
        extents[axis] = match nest {
            Some(nest) if axis == BATCH => nest.piece(half),
            _ if extents[axis] > unit[axis] => half.next_multiple_of(unit[axis]),
            _ => half.next_power_of_two(),
        };
    }
    check_pieces(whole, extents).map(|()| extents)
}

pub(crate) fn check_pieces(whole: [usize; 4], extents: [usize; 4]) -> Result<()> {
    let pieces = (0..4).map(|axis| whole[axis].div_ceil(extents[axis].max(1)).max(1));
    let pieces = pieces.fold(1, usize::saturating_mul);
    ensure!(
        pieces <= MAX_PIECES,
        NotSupported,
        "this would take {pieces} dispatches on this device, and the limit is {MAX_PIECES}: \
         work in slices"
    );
    Ok(())
}

/// Fails if rows of quantised weights would be cut elsewhere than at multiples of `unit`.
pub(crate) fn check_cut_of_weights(whole: usize, piece: usize, unit: usize) -> Result<()> {
    ensure!(
        piece >= whole || piece.is_multiple_of(unit),
        NotSupported,
        "the columns that meet quantised weights lie too far apart for this device: \
         make their rows contiguous"
    );
    Ok(())
}

/// Where each piece starts. Those of one part of D follow each other, in the order of K.
pub(crate) fn origins(whole: [usize; 4], piece: [usize; 4]) -> impl Iterator<Item = [usize; 4]> {
    let along = move |axis: usize| (0..whole[axis].max(1)).step_by(piece[axis].max(1));
    along(0).flat_map(move |batch| {
        along(1)
            .flat_map(move |m| along(2).flat_map(move |n| along(3).map(move |k| [batch, m, n, k])))
    })
}

/// Packed rows, padded to whole 16-byte vectors. Long ones are padded to whole cache lines, so that
/// no line of a tile straddles two.
pub(crate) fn padded(ty: ElementType, extents @ [_, rows, columns]: [usize; 3]) -> Layout {
    let vector = ty.per_vector() as usize;
    let pitch = columns.next_multiple_of(if columns > 32 * vector { 8 * vector } else { vector });
    Layout::strided(extents, [rows.saturating_mul(pitch), pitch, 1])
}

fn fits_binding(ty: ElementType, span: usize, caps: &Caps) -> bool {
    // A binding starts up to one alignment early, and WGSL indexes its elements in 32 bits.
    let room = caps.binding_bytes.min(caps.buffer_bytes) - u64::from(caps.binding_alignment) - 16;
    ty.bytes(span) as u64 <= room && (caps.wgsl().is_none() || span < 1 << 31)
}

/// Whether one workspace can have so many elements, and a pass can reach them all.
pub(crate) fn fits_workspace(ty: ElementType, span: usize, caps: &Caps) -> bool {
    fits_binding(ty, span, caps) && ty.bytes(span) <= caps.workspace_bytes && span <= PASS_ELEMENTS
}

/// The axis to cut, if a pass over these extents would outgrow its grid or its counters.
pub(crate) fn too_long_for_a_pass([batch, m, n]: [usize; 3], caps: &Caps) -> Option<usize> {
    let longer = if m >= n { ROW } else { COLUMN };
    (batch > caps.grid[1] as usize)
        .then_some(BATCH)
        .or((m.saturating_mul(n) > PASS_ELEMENTS).then_some(longer))
}

/// The axis that reaches furthest, if a binding cannot hold every window of these extents.
pub(crate) fn overflowing_axis(
    operand: Operand,
    extents: [usize; 3],
    caps: &Caps,
) -> Option<usize> {
    let (whole, window) = (operand.layout, operand.layout.window([0; 3], extents));
    let reach = |axis: usize| {
        // Another window may straddle one more group of an interleaved axis than the first.
        let straddles = whole.interleave.is_some_and(|interleave| interleave.axis() == axis)
            && (2..whole.extents[axis]).contains(&extents[axis]);
        window.reach(axis).saturating_add(if straddles { whole.strides[axis] } else { 0 })
    };
    // Kernels find a nested batch's matrices in 31 bits.
    if window.nest.is_some() && window.batch_places() >= 1 << 31 {
        return Some(BATCH);
    }
    let span = (0..3).map(reach).fold(1, usize::saturating_add);
    (0..3).max_by_key(|&axis| reach(axis)).filter(|_| !fits_binding(operand.ty, span, caps))
}
