//! What a convolution or a pooling may give, for one element, straight from its definition.

use super::{Range, dot};

/// The numbers along one spatial axis.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Side {
    pub pixels: usize,
    pub taps: usize,
    pub stride: usize,
    pub dilation: usize,
    /// Before the image, and after it.
    pub padding: [usize; 2],
    /// The further outputs of a transposed convolution.
    pub extra: usize,
}

impl Side {
    pub const fn new(pixels: usize, taps: usize, stride: usize, padding: usize) -> Self {
        Self { pixels, taps, stride, dilation: 1, padding: [padding; 2], extra: 0 }
    }
}

/// All tensors are packed, with their channels last.
#[derive(Clone, Debug)]
pub(crate) struct Convolution {
    pub images: usize,
    /// Outermost first.
    pub sides: Vec<Side>,
    pub groups: usize,
    /// Those of a group: in the image, and in the result.
    pub channels: [usize; 2],
    pub transposed: bool,
}

impl Convolution {
    /// `None` if there are none.
    pub fn outputs(&self, side: &Side) -> Option<usize> {
        let (reach, padding) =
            ((side.taps - 1) * side.dilation + 1, side.padding[0] + side.padding[1]);
        match self.transposed {
            true => (side.pixels.checked_sub(1)? * side.stride + reach)
                .checked_sub(padding + 1)
                .map(|x| x + 1 + side.extra),
            false => Some((side.pixels + padding).checked_sub(reach)? / side.stride + 1),
        }
    }

    /// Those of the result, the image and the filters.
    pub fn shapes(&self) -> [Vec<usize>; 3] {
        let ([from, to], groups) = (self.channels, self.groups);
        let shape = |first, side: &dyn Fn(&Side) -> usize, last| {
            [first].into_iter().chain(self.sides.iter().map(side)).chain([last]).collect()
        };
        let [first, last] = if self.transposed { [from, to] } else { [to, from] };
        [
            shape(self.images, &|side| self.outputs(side).unwrap_or(0), groups * to),
            shape(self.images, &|side| side.pixels, groups * from),
            shape(groups * first, &|side| side.taps, last),
        ]
    }

    /// For each tap, the pixel that it brings to the n-th of the result, if any. Both count through the batch.
    pub fn window(&self, mut output: usize) -> Vec<Option<usize>> {
        let (mut pixels, mut pitch) = (vec![Some(0)], 1);
        for side in self.sides.iter().rev() {
            let outputs = self.outputs(side).unwrap_or(1);
            let (at, before) = (output % outputs, side.padding[0]);
            let pixel = |tap: usize| match self.transposed {
                true => (at + before)
                    .checked_sub(tap * side.dilation)
                    .filter(|x| x % side.stride == 0)
                    .map(|x| x / side.stride),
                false => (at * side.stride + tap * side.dilation).checked_sub(before),
            };
            let line = |tap| {
                let own = pixel(tap).filter(|&pixel| pixel < side.pixels);
                pixels.iter().map(move |inner| Some(own? * pitch + (*inner)?))
            };
            pixels = (0..side.taps).flat_map(line).collect();
            (output, pitch) = (output / outputs, pitch * side.pixels);
        }
        pixels.into_iter().map(|pixel| Some(output * pitch + pixel?)).collect()
    }

    /// The sum for one `filter` over a [window](Self::window), and that of its terms' sizes. `pixel`
    /// gives all the channels of one.
    pub fn sum<'a>(
        &self,
        window: &[Option<usize>],
        pixel: impl Fn(usize) -> &'a [f64],
        filters: &[f64],
        filter: usize,
    ) -> [f64; 2] {
        let ([from, to], taps) = (self.channels, window.len());
        let first = filter / to * from;
        let inside = window.iter().enumerate().filter_map(|(tap, at)| Some((tap, pixel((*at)?))));
        inside.fold([0.0; 2], |sums, (tap, pixel)| {
            let weight = |channel| filters[((first + channel) * taps + tap) * to + filter % to];
            match self.transposed {
                true => {
                    dot(sums, &pixel[first..][..from], &(0..from).map(weight).collect::<Vec<_>>())
                }
                false => {
                    dot(sums, &pixel[first..][..from], &filters[(filter * taps + tap) * from..])
                }
            }
        })
    }

    /// What `f32` may make of that [sum](Self::sum), in any order.
    pub fn allowed(&self, [sum, size]: [f64; 2]) -> Range {
        let terms: usize = self.sides.iter().map(|side| side.taps).product();
        Range::around(sum, (terms * self.channels[0] + 8) as f64 * f64::from(f32::EPSILON) * size)
    }
}
