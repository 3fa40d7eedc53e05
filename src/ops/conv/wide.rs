//! Windows whose taps along a line are taken as one wide pixel, which makes vectors of a few channels.

use super::{Convolving, Taps, axes::with_channels};
use crate::{
    base::{caps::Caps, error::Result, numeric::Rounding, operand::Operand},
    codegen::epilogue::Epilogue,
    ops::Schedule,
    schedule::window::Axis,
};

impl Convolving {
    /// The same over `image`, whose pixels are adjacent and start with the first that is read.
    fn widened(&self, image: Operand) -> Self {
        let (x, [n, z, y, _, channels]) = (self.window.axes[0], image.extents());
        let [batch, slice, line, ..] = image.layout.axis_strides();
        let (extents, pitch) = ([n, z, y, x.outputs, x.taps * channels], x.stride * channels);
        let image = image.restrided(0, extents, [batch, slice, line, pitch, 1]);
        let mut window = self.window;
        window.axes[0] = Axis::identity(x.outputs);
        Self { image, window, ..self.clone() }
    }

    /// With wide pixels, if the image has them where it lies. So it does when a first layer cuts it
    /// into patches.
    pub(super) fn with_wide_pixels(&self) -> Option<Self> {
        let Taps::Filter(mut filters) = self.taps else { return None };
        let (x, vector) = (self.window.axes[0], self.image.ty.per_vector() as usize);
        let (extents @ [.., channels], strides) =
            (self.image.extents(), self.image.layout.axis_strides());
        let is_adjacent = strides[3..] == [channels, 1] && x.dilation == 1 && !x.is_padded();
        if filters.groups > 1 || channels.is_multiple_of(vector) || !is_adjacent {
            return None;
        }
        let wide =
            self.widened(self.image.restrided(x.origin as usize * channels, extents, strides));
        let [count, depth, height, ..] = filters.first.extents();
        let shape = [count, depth, height, 1, x.taps * channels];
        filters.first.layout = filters.first.layout.reshape(shape.into()).ok()?;
        let is_better = wide.image.layout.has_vector_rows(vector);
        is_better.then_some(Self { taps: Taps::Filter(filters), ..wide })
    }

    /// If a copy of the image should have wide pixels: its channels, so that each starts a vector.
    pub(super) fn channels_to_widen(&self) -> Option<usize> {
        let (x, vector) = (self.window.axes[0], self.image.ty.per_vector() as usize);
        let is_aligned = |channels: &usize| (channels * x.stride).is_multiple_of(vector);
        let pays = self.pads_taps && x.taps > 1 && x.dilation == 1;
        (self.image.extents()[4]..=vector).find(is_aligned).filter(|_| pays)
    }

    /// The extents of that copy, with each line as one pixel. It includes the padding of its lines.
    pub(super) fn lines(&self, channels: usize) -> [usize; 5] {
        let (x, [n, z, y, ..]) = (self.window.axes[0], self.image.extents());
        [n, z, y, 1, ((x.outputs - 1) * x.stride + x.taps).saturating_mul(channels)]
    }
}

impl Schedule {
    /// Copies the image to `lines`, and gives the convolution of their wide pixels.
    pub(super) fn widen(
        &mut self,
        conv: &Convolving,
        lines: Operand,
        channels: usize,
        caps: &Caps,
    ) -> Result<Convolving> {
        let ([n, z, y, _, length], [batch, slice, line, ..]) =
            (lines.extents(), lines.layout.axis_strides());
        let (x, width) = (conv.window.axes[0], length / channels);
        let [start, end] = [0, x.extent]
            .map(|pixel| (pixel as isize - x.origin).clamp(0, width as isize) as usize);
        let rows = lines.as_matrices(1).expect("a workspace's lines are evenly spaced");
        for (first, count) in [(0, start), (end, width - end)].into_iter().filter(|x| x.1 > 0) {
            let padding = rows.window([0, 0, first * channels], [1, usize::MAX, count * channels]);
            let zeros = Epilogue::converting(lines.ty.widened(), lines.ty, Rounding::default());
            self.append(Self::apply(None, padding, &zeros, caps)?);
        }
        let strides = [batch, slice, line, channels, 1];
        let own = [x.origin.max(0) as usize, end - start, 1];
        let from = conv.image.picked([own, [0, y, 1], [0, z, 1], [0, n, 1]]);
        self.copy_pixels(
            from,
            lines.restrided(start * channels, with_channels(from, channels), strides),
            caps,
        )?;
        Ok(conv.widened(lines.restrided(0, [n, z, y, width, channels], strides)))
    }
}
