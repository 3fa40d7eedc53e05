//! Whether a layout can be written to.

use super::{Footprint, Layout};

impl Layout {
    /// Whether two elements share a place. The layout must fit in its storage.
    pub(crate) fn overlaps_itself(&self) -> bool {
        if self.is_empty() {
            return false;
        }
        // Each is an extent and a stride. An interleaved axis has two, rounded out to whole groups.
        let mut digits = [(1, 0); 4];
        (0..3).for_each(|axis| digits[axis] = (self.extents[axis], self.strides[axis]));
        if let Some(interleave) = self.interleave {
            let groups = &mut digits[interleave.axis()].0;
            *groups = (*groups + interleave.phase()).div_ceil(interleave.size());
            digits[3] = (interleave.size(), interleave.step());
        }
        digits.sort_by_key(|&(_, stride)| stride);
        let mut inner = 0usize;
        let nested = digits.iter().all(|&(extent, stride)| {
            let clears_inner_digits = extent == 1 || stride > inner;
            inner = inner.saturating_add((extent - 1).saturating_mul(stride));
            clears_inner_digits
        });
        let broadcasts = digits.iter().any(|&(extent, stride)| extent > 1 && stride == 0);
        if nested || broadcasts || self.len() > self.span() {
            return !nested;
        }
        // Of two elements in one place, one can be shifted to the start of the first axis along
        // which they differ. Places rise along an interleaved axis, so it is never the only one.
        let mut extents = self.extents;
        (0..3).filter(|&axis| self.interleave_of(axis).is_none()).any(|axis| {
            let others = self.window(std::array::from_fn(|i| usize::from(i == axis)), extents);
            extents[axis] = 1;
            let [first, others] = [self.window([0; 3], extents), others].map(|layout| Footprint {
                layout,
                bits: 1,
                origin: 0,
            });
            first.meets(&others)
        })
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn overlap_and_span_agree_with_enumeration() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..40_000 {
            let extents = [(); 3].map(|()| random.usize(0..6));
            let plain = Layout::strided(extents, [(); 3].map(|()| random.usize(0..24)));
            let layout = plain.interleaved_columns(1 << random.u32(..3)).unwrap_or(plain);
            let layout = layout.window([0, 0, random.usize(..=extents[2] / 2)], extents);
            let places: HashSet<usize> = layout.indices().collect();
            assert_eq!(layout.overlaps_itself(), places.len() < layout.len(), "{layout:?}");
            assert_eq!(layout.end(), places.iter().max().map_or(0, |last| last + 1));
        }
    }
}
