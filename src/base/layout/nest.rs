//! Batches of more than one axis, such as sequences × heads.
//!
//! Planning sees one batch, as long as all those axes together, whose stride is their strides'
//! greatest common divisor. So alignment and broadcasting are judged as for any other layout, and
//! only the way from a matrix's number to its place differs.

use super::{BATCH, Layout};

/// The three leading axes of a layout. Unless it was [made](Layout::nested) to have them, one of the
/// first two has more than one element.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Nest {
    pub(super) extents: [usize; 3],
    pub(super) strides: [usize; 3],
}

impl Nest {
    /// How many matrices one step along each axis passes.
    fn units(&self) -> [usize; 3] {
        let [_, middle, inner] = self.extents;
        [middle.saturating_mul(inner), inner, 1].map(|unit| unit.max(1))
    }

    /// How far matrix `index` lies from the first, saturating.
    pub(super) fn distance(&self, index: usize) -> usize {
        let [outer, middle, _] = self.units();
        let digits = [index / outer, index % outer / middle, index % middle];
        (0..3).map(|i| digits[i].saturating_mul(self.strides[i])).fold(0, usize::saturating_add)
    }

    /// The longest pieces of at most `most` matrices that the batch can be cut into, so that each is
    /// a box of these axes.
    pub fn piece(&self, most: usize) -> usize {
        let units = self.units();
        let axis = units.iter().position(|&unit| unit <= most).unwrap_or(2);
        let is_outermost = self.extents[..axis].iter().all(|&extent| extent == 1);
        let fits = |steps: &usize| is_outermost || self.extents[axis].is_multiple_of(*steps);
        (1..=most / units[axis]).rfind(fits).unwrap_or(1) * units[axis]
    }

    /// The extents of a [piece](Self::piece) of `count` matrices.
    pub(super) fn extents_of(&self, count: usize) -> [usize; 3] {
        let (units, mut extents) = (self.units(), self.extents);
        let axis = units.iter().position(|&unit| count.is_multiple_of(unit)).unwrap_or(2);
        extents[..axis].fill(1);
        extents[axis] = count / units[axis];
        extents
    }

    /// The stride of one axis that gives the same places, if there is such.
    fn stride(&self) -> Option<usize> {
        let moving = || (0..3).filter(|&i| self.extents[i] > 1);
        let stride = moving().next_back().map_or(0, |i| self.strides[i]);
        let units = self.units();
        moving().all(|i| Some(self.strides[i]) == units[i].checked_mul(stride)).then_some(stride)
    }
}

impl Layout {
    /// With a batch of one axis, if that gives the same places.
    pub(crate) fn flattened(self) -> Self {
        match self.nest {
            Some(nest) if nest.stride().is_none() && !self.is_empty() => self,
            _ => Self { nest: None, ..self },
        }
    }

    /// With a batch that kernels take to have several axes, even if it has one.
    pub(crate) fn nested(self) -> Self {
        let own =
            Nest { extents: [1, 1, self.extents[BATCH]], strides: [0, 0, self.strides[BATCH]] };
        Self { nest: self.nest.or(Some(own)), ..self }
    }

    /// Matrix `b` lies `b/w[0]·w[2] + b/w[1]·w[3] + b·w[4]` batch strides from the first, in wrapping
    /// arithmetic: each term makes up for the axis that starts over there.
    #[cfg(any(test, feature = "wgpu", feature = "cuda-unpinned"))]
    pub(crate) fn nest_words(&self) -> [u32; 5] {
        let Some(nest) = self.nest else { return [1, 1, 0, 0, 1] };
        let [outer, middle, _] = nest.units().map(|unit| unit as u32);
        let steps = nest.strides.map(|stride| (stride / self.strides[BATCH].max(1)) as u32);
        let carry = |i: usize| {
            steps[i].wrapping_sub((nest.extents[i + 1] as u32).wrapping_mul(steps[i + 1]))
        };
        [outer, middle, carry(0), carry(1), steps[2]]
    }

    /// How many batch strides its matrices spread over.
    pub(crate) fn batch_places(&self) -> usize {
        self.reach(BATCH).checked_div(self.strides[BATCH]).unwrap_or(0).saturating_add(1)
    }
}

pub(crate) fn common_divisor(x: usize, y: usize) -> usize {
    if y == 0 { x } else { common_divisor(y, x % y) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pieces_and_kernels_find_the_places_of_the_whole() {
        let mut random = fastrand::Rng::with_seed(3);
        for _ in 0..5_000 {
            let [a, b, c] = [(); 3].map(|()| random.usize(1..6));
            let strides = [(); 5].map(|()| 2 * random.usize(0..13));
            let layout = Layout::strided([a, b, c, 1, 1], strides).with_offset(5);
            let places: Vec<_> = layout.indices().collect();
            let expected = (0..a * b * c)
                .map(|i| 5 + i / c / b * strides[0] + i / c % b * strides[1] + i % c * strides[2]);
            assert!(expected.eq(places.clone()) && layout.flattened().indices().eq(places.clone()));

            let w = layout.nest_words();
            for (i, place) in (0..).zip(&places) {
                let terms = [(i / w[0], w[2]), (i / w[1], w[3]), (i, w[4])];
                let step = terms.iter().fold(0u32, |x, t| x.wrapping_add(t.0.wrapping_mul(t.1)));
                assert_eq!(5 + step as usize * layout.strides[BATCH], *place, "{layout:?}");
            }

            let Some(nest) = layout.nest else { continue };
            let piece = nest.piece(random.usize(1..=a * b * c));
            let window = |first| layout.window([first, 0, 0], [piece, 1, 1]).indices();
            assert!((0..a * b * c).step_by(piece).flat_map(window).eq(places), "{layout:?}");
        }
    }
}
