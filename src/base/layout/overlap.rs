//! Whether a layout can be written to.

use super::{AXES, Footprint, Layout};

impl Layout {
    /// Whether two elements share a place. The layout must fit in its storage.
    pub(crate) fn overlaps_itself(&self) -> bool {
        if self.is_empty() {
            return false;
        }
        // Each is an extent and a stride. An interleaved axis has two, rounded out to whole groups.
        let (extents, strides) = (self.shape().extents, self.axis_strides());
        let mut digits = [(1, 0); AXES + 1];
        (0..AXES).for_each(|axis| digits[axis] = (extents[axis], strides[axis]));
        let interleaved = self.interleave.map(|interleave| AXES - 3 + interleave.axis());
        if let Some((interleave, axis)) = self.interleave.zip(interleaved) {
            let groups = &mut digits[axis].0;
            *groups = (*groups + interleave.phase()).div_ceil(interleave.size());
            digits[AXES] = (interleave.size(), interleave.step());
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
        let mut first = *self;
        (0..AXES).filter(|&axis| Some(axis) != interleaved).any(|axis| {
            let parts = [0..1, 1..extents[axis]].map(|part| first.slice(axis, part));
            let [Ok(head), Ok(others)] = parts else { return true };
            first = head;
            let [head, others] =
                [head, others].map(|layout| Footprint { layout, bits: 1, origin: 0 });
            head.meets(&others)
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
            let extents = [2, 2, 5, 5, 5].map(|most| random.usize(0..=most).max(random.usize(..2)));
            let plain = Layout::strided(extents, [(); AXES].map(|()| random.usize(0..40)));
            let layout = plain.interleaved_columns(1 << random.u32(..3)).unwrap_or(plain);
            let layout = layout.slice(4, random.usize(..=extents[4] / 2)..extents[4]).unwrap();
            let places: HashSet<usize> = layout.indices().collect();
            assert_eq!(layout.overlaps_itself(), places.len() < layout.len(), "{layout:?}");
            assert_eq!(layout.end(), places.iter().max().map_or(0, |last| last + 1));
        }
    }
}
