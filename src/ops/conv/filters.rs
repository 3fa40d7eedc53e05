//! A convolution's filters, and their way into the second factor of its product.

use super::axes::merging;
use crate::{
    base::{
        caps::Caps,
        error::Result,
        layout::{Layout, ROW},
        numeric::Rounding,
        operand::Operand,
    },
    ops::{Schedule, gemm::Precision},
};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Filters {
    /// Those of the first group.
    pub first: Operand,
    pub groups: usize,
    /// How far each group's lie from the last one's.
    pub pitch: usize,
    pub precision: Precision,
}

impl Filters {
    /// Groups share the first axis of `all`. If it is `transposed`, that counts the image's channels,
    /// and the last counts a group's filters.
    pub fn new(all: Operand, groups: usize, transposed: bool, precision: Precision) -> Self {
        let (mut extents, mut strides) = (all.extents(), all.layout.axis_strides());
        extents[0] /= groups;
        let pitch = extents[0] * strides[0];
        if transposed {
            extents.swap(0, 4);
            strides.swap(0, 4);
        }
        Self { first: all.restrided(0, extents, strides), groups, pitch, precision }
    }

    /// Those that one filter reads.
    pub(super) fn channels(&self) -> usize {
        self.first.extents()[4]
    }

    /// A matrix for each group, with a row for each filter, if their strides allow that.
    pub(super) fn as_matrices(&self) -> Option<Operand> {
        let [count, z, y, x, channels] = self.first.extents();
        let extents = [count, z * y * x * channels];
        let [_, row, column] = self.first.layout.reshape(extents.into()).ok()?.strides;
        Some(self.first.restrided(0, [self.groups, count, extents[1]], [self.pitch, row, column]))
    }
}

impl Schedule {
    /// Copies `filters` to such matrices in a workspace. Any further `channels` are zeros.
    pub(super) fn repack(
        &mut self,
        filters: &Filters,
        channels: usize,
        workspace: usize,
        caps: &Caps,
    ) -> Result<Operand> {
        let Filters { first, groups, pitch, .. } = *filters;
        let ([count, depth, y, x, own], [filter, slice, line, tap, channel]) =
            (first.extents(), first.layout.axis_strides());
        let layout = Layout::row_major([groups, count, depth * y * x * channels]);
        let packed = self.workspace(workspace, Operand { layout, ..first });
        let [matrix, row] = [0, ROW].map(|axis| packed.layout.strides[axis]);
        // With the groups, there would be one axis too many for one copy.
        for z in 0..depth {
            let from = first.restrided(
                z * slice,
                [groups, count, y, x, own],
                [pitch, filter, line, tap, channel],
            );
            let to = packed.restrided(
                z * y * x * channels,
                [groups, count, y, x, channels],
                [matrix, row, x * channels, channels, 1],
            );
            self.copy_pixels(from, to, caps)?;
        }
        Ok(packed)
    }

    /// Between tensors of five axes. Any further channels of `to` become zeros.
    pub(super) fn copy_pixels(&mut self, from: Operand, to: Operand, caps: &Caps) -> Result<()> {
        let merged = merging([from, to].into_iter());
        Self::copy(Some(merged(from)), merged(to), Rounding::default(), caps)
            .map(|copy| self.append(copy))
    }
}
