//! A factor that is never written out: a row for each output pixel of a convolution, which holds the
//! channels under each of its window's taps.

use crate::{
    base::{
        layout::{COLUMN, Layout, common_divisor},
        operand::Operand,
    },
    codegen::interface::Word,
    schedule::window::Window,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Im2col {
    /// The image, as a matrix for each group of channels. Each pixel is one of its rows.
    pub table: Operand,
    pub window: Window,
    /// The columns for each tap: its channels, and then any zeros.
    pub depth: usize,
    /// The row and the column of the whole at which a piece starts.
    pub first: [usize; 2],
}

impl Im2col {
    /// `image` is `[images, depth, height, width, channels]`, and not empty.
    pub fn new(image: Operand, groups: usize, mut window: Window) -> Self {
        let [.., channels] = image.layout.shape().extents;
        let [pitches @ .., channel] = image.layout.axis_strides();
        let row = pitches.into_iter().fold(0, common_divisor);
        for (axis, pitch) in window.axes.iter_mut().zip(pitches.into_iter().rev()) {
            axis.pitch = pitch / row.max(1);
        }
        let reaches = window.axes.map(|axis| (axis.extent - 1).saturating_mul(axis.pitch));
        let (rows, own) = (reaches.into_iter().fold(1, usize::saturating_add), channels / groups);
        let layout = Layout::strided([groups, rows, own], [own * channel, row, channel]);
        let table = Operand { layout: layout.with_offset(image.layout.offset), ..image };
        Self { table, window, depth: own, first: [0; 2] }
    }

    pub fn is_padded(&self) -> bool {
        self.depth > self.table.layout.extents[COLUMN]
    }

    /// Whether each tap's columns are whole, aligned vectors of 16 bytes.
    pub fn has_vectors(&self) -> bool {
        let mut layout = self.table.layout;
        layout.extents[COLUMN] = self.depth;
        layout.has_vector_rows(self.table.ty.per_vector() as usize)
    }

    /// That of the part of a product from `[batch, m, n, k]` on.
    pub fn piece(self, [batch, m, _, k]: [usize; 4], extents: [usize; 4]) -> Self {
        let table = self.table.window([batch, 0, 0], [extents[0], usize::MAX, usize::MAX]);
        Self { table, first: [self.first[0] + m, self.first[1] + k], ..self }
    }

    pub fn words(self) -> impl Iterator<Item = (Word, u32)> {
        let [row, k] = self.first;
        let own = [(Word::Channels, self.depth), (Word::FirstRow, row), (Word::FirstK, k)];
        self.window.words().chain(own.map(|(word, value)| (word, value as u32)))
    }
}
