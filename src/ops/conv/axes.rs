//! Parts and regroupings of a tensor's five axes.

use crate::base::{
    error::Result,
    layout::{Layout, Shape},
    operand::Operand,
};

/// `[first, …, last]`, with an axis of one element for each dimension that it lacks.
pub(crate) fn five_axes(operand: Operand, shape: Shape) -> Result<Operand> {
    let mut extents = shape.extents;
    extents.swap(0, 5 - shape.len());
    Ok(Operand { layout: operand.layout.reshape(extents.into())?, ..operand })
}

/// Along each of a window's axes: the first element, how many there are, and the step between them.
pub(super) type Picks = [[usize; 3]; 4];

impl Operand {
    pub(super) fn extents(&self) -> [usize; 5] {
        self.layout.shape().extents
    }

    /// Starting where it does, so many elements further on.
    pub(super) fn restrided<const N: usize>(
        self,
        skipped: usize,
        extents: [usize; N],
        strides: [usize; N],
    ) -> Self
    where
        [usize; N]: Into<Shape>,
    {
        Self {
            layout: Layout::strided(extents, strides).with_offset(self.layout.offset + skipped),
            ..self
        }
    }

    pub(super) fn picked(self, picks: Picks) -> Self {
        let (mut extents, mut strides, mut skipped) =
            (self.extents(), self.layout.axis_strides(), 0);
        for (axis, [first, count, step]) in (0..4).rev().zip(picks) {
            skipped += first * strides[axis];
            (extents[axis], strides[axis]) = (count, strides[axis].saturating_mul(step));
        }
        self.restrided(skipped, extents, strides)
    }

    /// As a matrix for each group of channels, with a row for each pixel, if its strides allow that.
    pub(super) fn as_matrices(self, groups: usize) -> Option<Self> {
        let [a, b, c, d, channels] = self.extents();
        let Layout { strides: [_, row, column], .. } =
            self.layout.reshape([a * b * c * d, channels].into()).ok()?;
        let own = channels / groups;
        Some(self.restrided(0, [groups, a * b * c * d, own], [own * column, row, column]))
    }

    /// One matrix, with the n-th column of each of its own as its columns.
    pub(super) fn across_groups(self, column: usize) -> Self {
        let Layout { extents: [groups, rows, _], strides: [group, row, step], .. } = self.layout;
        self.restrided(column * step, [rows, groups], [row, group])
    }
}

/// What gives all of `operands`, which differ only in their last extent, the longest columns that they
/// can have in common. A pass wastes threads on short ones.
pub(super) fn merging(
    operands: impl Iterator<Item = Operand> + Clone,
) -> impl Fn(Operand) -> Operand {
    let merged = |operand: Operand, kept: usize| {
        let mut extents = operand.extents();
        extents[3] = extents[kept..4].iter().product();
        extents[kept..3].fill(1);
        operand.layout.reshape(extents.into()).ok().map(|layout| Operand { layout, ..operand })
    };
    let kept = (0..3).find(|&kept| operands.clone().all(|operand| merged(operand, kept).is_some()));
    move |operand| kept.and_then(|kept| merged(operand, kept)).unwrap_or(operand).flattened()
}

pub(super) fn with_channels(image: Operand, channels: usize) -> [usize; 5] {
    image.layout.shape().with_columns(channels).extents
}

/// A matrix with a row for each pixel.
pub(super) fn as_rows([pixels @ .., channels]: [usize; 5]) -> Layout {
    Layout::row_major([pixels.into_iter().fold(1, usize::saturating_mul), channels])
}
