//! Where a product must be cut to fit a device. Extents are `[batch, m, n, k]`.

use super::{
    Indexing, Kernel, Problem, Split, irregular::most_bands, order::TileOrder, staging::Staging,
};
use crate::{
    base::{
        caps::Caps,
        error::{Result, ensure},
        layout::ROW,
        numeric::ElementType,
    },
    schedule::chunk::{self, MAX_EXTENT, halve, overflowing_axis, padded},
};

const K: usize = 3;
/// The most of D that waits to be reduced, where a kernel cannot do that itself: about a cache.
const UNREDUCED_BYTES: usize = 32 << 20;

/// What a kernel needs for a piece, beside its operands.
pub(super) struct Demands {
    pub kernel: Kernel,
    /// The extents of its tile.
    pub unit: [usize; 4],
    pub stagings: [Option<Staging>; 2],
    pub split: Split,
    pub slices: usize,
    /// If D is reduced: how many columns the kernel folds into one result, if it does so itself.
    pub fold_width: Option<usize>,
}

/// Pieces of at most `extents` that fit the device's bindings, grid and watchdog.
pub(super) fn pieces(
    problem: &Problem,
    extents: [usize; 4],
    demands: &Demands,
    caps: &Caps,
) -> Result<[usize; 4]> {
    let too_long = |extents| axis_to_cut(problem, extents, demands, caps);
    let piece = halve(problem.operands(), problem.extents(), extents, demands.unit, too_long)?;
    ensure!(
        !problem.is_batch_invariant || piece[K] == extents[K],
        NotSupported,
        "the factors' elements lie too far apart along K for a batch-invariant product on this \
         device: make them contiguous along K"
    );
    if problem.weights.is_some() {
        chunk::check_cut_of_weights(problem.extents()[K], piece[K], demands.unit[K])?;
    }
    Ok(piece)
}

fn axis_to_cut(
    problem: &Problem,
    extents: [usize; 4],
    &Demands { kernel, unit, stagings, split, slices, fold_width }: &Demands,
    caps: &Caps,
) -> Option<usize> {
    let mut tiles: [usize; 4] = std::array::from_fn(|axis| extents[axis].div_ceil(unit[axis]));
    let is_grouped = problem.irregular.groups.is_some();
    let matrices = if is_grouped { 1 } else { extents[0] };
    if is_grouped {
        [tiles[0], tiles[1]] = [1, most_bands([extents[0], extents[1]], unit[1])];
    }
    // Groups have bands of their own, so fewer rows are not always fewer tiles.
    let of_bands =
        if is_grouped && extents[1] <= extents[0].saturating_mul(unit[1]) && extents[0] > 1 {
            0
        } else {
            1
        };
    let may_cut = |&axis: &usize| extents[axis] > 1 && !(axis == K && problem.is_batch_invariant);
    let longest =
        |axes: &[usize]| axes.iter().copied().filter(may_cut).max_by_key(|&axis| extents[axis]);
    let fits_workspace = |ty: ElementType, operand: usize, batch: usize, copies: usize| {
        let [_, rows, columns] = problem.share(operand, extents);
        let staging = stagings.get(operand).copied().flatten();
        let [rows, columns] =
            staging.map_or([rows, columns], |x| [x.rows_read(rows), x.columns(columns)]);
        let layout = padded(ty, [batch, rows, columns]);
        let transposed = if operand < 2 { padded(ty, layout.t().extents).span() } else { 0 };
        let span = layout.span().max(transposed).checked_next_multiple_of(ty.per_vector() as usize);
        let span = span.unwrap_or(usize::MAX).saturating_mul(copies);
        chunk::fits_workspace(ty, span, caps)
    };

    for (index, operand) in problem.operands().enumerate() {
        let axes = Problem::axes(index);
        if let Some(axis) = overflowing_axis(operand, problem.reach(index, extents), caps) {
            let axis = axes[if problem.is_encoded(index) { axis.min(ROW) } else { axis }];
            return Some(axis).filter(may_cut).or(longest(&axes)).or(Some(axis));
        }
        let staging = stagings.get(index).copied().flatten();
        // A factor that the whole batch shares is copied once.
        let (batch, own) =
            if operand.layout.strides[0] == 0 { (1, &axes[1..]) } else { (extents[0], &axes[..]) };
        if staging.is_some_and(|staging| !fits_workspace(staging.ty, index, batch, staging.rows)) {
            return longest(own);
        }
    }
    for Indexing { indices, .. } in
        problem.irregular.gather.into_iter().chain(problem.irregular.scatter)
    {
        if let Some(axis) = overflowing_axis(indices, [extents[0], extents[1], 1], caps) {
            return Some(axis);
        }
    }
    let slices = slices.min(tiles[K]).max(1);
    let copies = if split == Split::Parallel { slices } else { 1 };
    let keeps_sums = slices > 1 || extents[K] < problem.extents()[K];
    if keeps_sums && !fits_workspace(problem.epilogue.accumulator, 2, matrices, copies) {
        return longest(&[0, 1, 2][usize::from(is_grouped)..]).or(Some(K));
    }
    if problem.reduction.is_some() {
        let ([batch, m, n, _], ty) = (extents, problem.d.ty);
        let per_piece = fold_width.map_or(1, |width| n.div_ceil(width));
        let results = per_piece.saturating_mul(problem.extents()[2].div_ceil(n.max(1)));
        if !chunk::fits_workspace(ty, padded(ty, [batch, m, results]).span(), caps) && batch * m > 1
        {
            return longest(&[0, 1]);
        }
        let unreduced = ty.bytes(padded(ty, [batch, m, n]).span());
        if fold_width.is_none() && (unreduced > UNREDUCED_BYTES || !fits_workspace(ty, 2, batch, 1))
        {
            return longest(&[0, 1, 2]);
        }
    }
    // The batch has its own axis of the grid in every pass, and in all products but the packed ones.
    let is_packed = kernel.family.recipe().order(problem.factors().uniform()) == TileOrder::Packed;
    let has_passes = slices > 1 || stagings != [None; 2];
    if matrices > caps.grid[1] as usize && (has_passes || !is_packed) {
        return Some(0);
    }
    if extents[2] > MAX_EXTENT / problem.sums_per_element() {
        return Some(2);
    }
    let per_block = u64::from(kernel.tiles_per_block());
    let count = |axes: &[usize]| axes.iter().fold(1u64, |all, &x| all.saturating_mul(x as u64));
    if count(&tiles[1..K]).div_ceil(per_block) > caps.grid[0].into() {
        return Some(if tiles[1] >= tiles[2] { of_bands } else { 2 });
    }
    if is_packed && count(&tiles[..K]).div_ceil(per_block) > caps.grid[0].into() {
        return Some(0);
    }
    // Persistent and packed orders count their tiles in 32 bits.
    let all = count(&tiles[..K]).saturating_mul(slices as u64);
    if all > i32::MAX as u64 {
        return longest(&[0, 1, 2]);
    }
    let blocks = all.div_ceil(per_block);
    let depth = extents[K].div_ceil(slices) * (kernel.block[2] as usize / unit[K]);
    let sum = problem.factors().accumulator();
    if caps.work(sum, blocks, kernel.work_per_k(), depth as u64) <= caps.submission_work {
        return None;
    }
    // Cutting K costs a pass over the sums, but cutting D too far leaves processors idle.
    let widest = (0..K).filter(|&axis| tiles[axis] > 1).max_by_key(|&axis| tiles[axis]);
    let widest = widest.map(|axis| if axis == 1 { of_bands } else { axis });
    let fills_device = blocks >= 8 * u64::from(caps.processors);
    let deep = (tiles[K] > 1).then_some(K).filter(may_cut);
    if fills_device { widest.or(deep) } else { deep.or(widest) }
}
