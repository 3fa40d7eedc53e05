//! The window that slides over an image in a convolution or a pooling.

use std::ops::Range;

use super::Words;
use crate::codegen::interface::{Measure, Word};

/// Along one axis, tap t of output i reads the pixel `origin + i·stride + t·dilation`. Those outside
/// the image's extent are padding.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Axis {
    pub extent: usize,
    pub outputs: usize,
    pub taps: usize,
    pub stride: usize,
    /// It is negative in a transposed convolution.
    pub dilation: isize,
    pub origin: isize,
    /// From one pixel to the next, in rows of the table that kernels take an image as.
    pub pitch: usize,
}

impl Axis {
    /// Each output reads its own pixel.
    pub fn identity(extent: usize) -> Self {
        Self { extent, outputs: extent, taps: 1, stride: 1, dilation: 1, origin: 0, pitch: 0 }
    }

    /// The lowest and the highest pixel that an output reads.
    pub fn reach(&self, output: usize) -> [isize; 2] {
        let first = self.origin + (output * self.stride) as isize;
        let last = first + self.taps.saturating_sub(1) as isize * self.dilation;
        [first.min(last), first.max(last)]
    }

    pub fn is_padded(&self) -> bool {
        self.reach(0)[0] < 0 || self.reach(self.outputs - 1)[1] >= self.extent as isize
    }

    /// TMA's bounding box: how far the first output's lowest pixel lies from the image's first, and
    /// the last output's from its last.
    pub fn corners(&self) -> [isize; 2] {
        [self.reach(0)[0], self.reach(self.outputs - 1)[0] + 1 - self.extent as isize]
    }

    /// The most pixels that so many adjacent outputs spread over.
    pub fn spread(&self, outputs: usize) -> usize {
        let own = self.reach(outputs - 1)[1].abs_diff(self.reach(0)[0]) + 1;
        if outputs < self.outputs { own.min(self.extent) } else { self.extent }
    }

    /// The axis of some outputs, over only the pixels that those read, and where those start. It
    /// keeps one pixel even if they read none.
    pub fn part(&self, outputs: Range<usize>) -> (Self, usize) {
        let extent = self.spread(outputs.len());
        let first = self.reach(outputs.start)[0].clamp(0, (self.extent - extent) as isize);
        let origin = self.origin + (outputs.start * self.stride) as isize - first;
        (Self { extent, outputs: outputs.len(), origin, ..*self }, first as usize)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Window {
    /// Width, height, depth, and the batch of images. Outputs and taps are numbered in that order.
    pub axes: [Axis; 4],
    /// How many of the first three are used.
    pub dimensions: usize,
}

impl Window {
    pub fn taps(&self) -> usize {
        self.axes.iter().map(|axis| axis.taps).product()
    }

    /// Where an output's first tap lies along each axis.
    pub fn corner(&self, output: usize) -> [isize; 4] {
        let digits = digits(output, self.axes.map(|axis| axis.outputs));
        std::array::from_fn(|i| self.axes[i].origin + (digits[i] * self.axes[i].stride) as isize)
    }

    /// How far a tap lies from the first.
    pub fn offset(&self, tap: usize) -> [isize; 4] {
        let digits = digits(tap, self.axes.map(|axis| axis.taps));
        std::array::from_fn(|i| digits[i] as isize * self.axes[i].dilation)
    }

    /// The table's row for a place, or the rows between two.
    #[inline]
    pub fn row(&self, place: [isize; 4]) -> isize {
        (0..4)
            .map(|i| place[i].wrapping_mul(self.axes[i].pitch as isize))
            .fold(0, isize::wrapping_add)
    }

    /// Whether the image has the pixel at `offset` from `corner`.
    #[inline]
    pub fn has(&self, corner: [isize; 4], offset: [isize; 4]) -> bool {
        (0..3).all(|i| ((corner[i] + offset[i]) as usize) < self.axes[i].extent)
    }

    /// Negative ones wrap, as kernels' arithmetic does.
    pub fn words(self) -> impl Iterator<Item = (Word, u32)> {
        (0..).zip(self.axes).flat_map(|(lane, x)| {
            let values =
                [x.extent, x.outputs, x.taps, x.stride, x.dilation as _, x.origin as _, x.pitch];
            Measure::ALL
                .into_iter()
                .zip(values)
                .map(move |(of, x)| (Word::Axes(of, lane), x as u32))
        })
    }

    /// The reverse.
    pub fn of(words: &Words, dimensions: usize) -> Self {
        let axis = |lane| {
            let [extent, outputs, taps, stride, dilation, origin, pitch] =
                words.get(Measure::ALL.map(|of| Word::Axes(of, lane)));
            let [dilation, origin] = [dilation, origin].map(|bits| bits as i32 as isize);
            Axis { extent, outputs, taps, stride, dilation, origin, pitch }
        };
        Self { axes: [0, 1, 2, 3].map(axis), dimensions }
    }
}

/// Those of `index` in a mixed radix, the fastest first.
pub(crate) fn digits(mut index: usize, radices: [usize; 4]) -> [usize; 4] {
    radices.map(|radix| {
        let digit = index % radix;
        index /= radix;
        digit
    })
}
