//! A window that slides over each channel of an image by itself: depthwise filters, and pooling.

use super::{Pass, PassKind};
use crate::{
    base::{
        caps::Caps,
        numeric::ElementType::{self, F32},
        operand::Operand,
    },
    codegen::{
        epilogue::Epilogue,
        header::Header,
        interface::{Role, Word},
    },
    ops::Schedule,
    schedule::{Tensors, im2col::Im2col, window::Axis},
};

/// The fewest and the most outputs in a thread's strip.
const PIXELS: u32 = 4;
const MOST_PIXELS: u32 = 7;
/// Up to so many taps along the width, a strip loads each pixel once.
const MOST_SHARED_TAPS: usize = 7;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Pooling {
    Max,
    Mean { counts_padding: bool },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Stencil {
    /// With none, B has a row of weights for each tap.
    pub pooling: Option<Pooling>,
    pub dimensions: usize,
    /// The outputs of a thread's strip.
    pub pixels: u32,
    /// How many taps are taken at once. If several, they are the window's whole width, undilated.
    pub taps: u32,
    /// The window's stride if so, and otherwise 1.
    pub stride: u32,
}

impl Pooling {
    /// The type of its result, for an image of `ty`.
    pub fn accumulator(self, ty: ElementType) -> ElementType {
        if self == Self::Max { ty.widened() } else { F32 }
    }
}

impl Stencil {
    /// How much of [`Caps::submission_work`] so many results take. Each tap is a load as well.
    pub fn work(results: u64, taps: u64, caps: &Caps) -> u64 {
        caps.moving_work(F32, results, 4 * taps)
    }

    /// The most channels that a thread has registers for.
    pub(super) fn longest_run(self) -> u32 {
        if self.pixels > PIXELS { 4 } else { 8 }
    }

    pub(super) fn name(self) -> &'static str {
        match self.pooling {
            None => "depthwise",
            Some(Pooling::Max) => "max_pool",
            Some(Pooling::Mean { counts_padding: true }) => "average_pool",
            Some(Pooling::Mean { counts_padding: false }) => "inner_average_pool",
        }
    }

    pub(super) fn describe(self, source: ElementType, header: &mut Header) {
        header.constant("DIMENSIONS", self.dimensions as u32);
        header.constant("PIXELS", self.pixels);
        header.constant("TAPS", self.taps);
        header.constant("STRIDE", self.stride);
        header.constant("COLUMNS", (self.pixels - 1) * self.stride + self.taps);
        if let Some(pooling) = self.pooling {
            header.flag("MAXIMIZES", pooling == Pooling::Max);
            header.flag("COUNTS_PADDING", pooling == Pooling::Mean { counts_padding: true });
            let least =
                if source.is_float() { f32::NEG_INFINITY.to_bits() } else { i32::MIN as u32 };
            header.constant("LEAST_BITS", least);
        }
    }
}

impl Schedule {
    /// One dispatch, which all of its tensors must fit. `d` has a row for each output pixel, and
    /// `weights` is needed unless it pools.
    pub fn stencil(
        &mut self,
        image: Im2col,
        (pooling, weights): (Option<Pooling>, Option<Operand>),
        d: Operand,
        epilogue: &Epilogue,
        caps: &Caps,
    ) {
        let Axis { outputs, taps, stride, dilation, .. } = image.window.axes[0];
        let shares =
            dilation == 1 && stride <= 2 && (stride + 1..=MOST_SHARED_TAPS).contains(&taps);
        let [taps, stride] = if shares { [taps as u32, stride as u32] } else { [1; 2] };
        // A longer strip loads fewer pixels twice, which pays for a wide window, unless more of it
        // hangs over the edge.
        let lengths = PIXELS..=if taps > 3 && stride == 1 { MOST_PIXELS } else { PIXELS };
        let covered = |pixels: &u32| outputs.next_multiple_of(*pixels as usize);
        let pixels = lengths.rev().min_by_key(covered).unwrap_or(PIXELS);
        let kind = PassKind::Stencil(Stencil {
            pooling,
            pixels,
            dimensions: image.window.dimensions,
            taps,
            stride,
        });

        let mut tensors = Tensors::new(d, caps);
        tensors.vectors = Some(kind.run([image.table.ty, d.ty.real()], caps) as usize);
        tensors.push_runs(Role::A, image.table.into());
        weights.into_iter().for_each(|weights| tensors.push_runs(Role::B, weights.into()));
        tensors.push_output(epilogue);
        let pass =
            Pass { kind, weights: None, interface: tensors.interface(Word::OF_WINDOWS, epilogue) };
        let [_, rows, channels] = d.layout.extents;
        let strips = rows / outputs * outputs.div_ceil(pixels as usize);
        let words = image.words().map(|(word, value)| (word, value as usize));
        let words: Vec<_> = words.chain([(Word::K, image.window.taps())]).collect();
        self.dispatch_pass(pass, tensors, [1, strips, channels], &words, caps);
    }
}
