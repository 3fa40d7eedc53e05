//! The rows of an im2col matrix, written out for one task and one piece of K at a time.

use std::ops::Range;

use bytemuck::Pod;

use crate::{
    backend::cpu::{
        matrix::{Matrix, with_stored},
        memory::Aligned,
    },
    base::error::Result,
    codegen::interface::Word,
    schedule::{Words, window::Window},
};

/// How much of K is written out at once.
pub(super) const DEPTH: usize = 512;

#[derive(Clone, Copy)]
pub(super) struct Im2col<'a> {
    table: Matrix<'a>,
    window: Window,
    /// The row and the column of the whole at which the dispatch starts.
    first: [usize; 2],
}

/// Adjacent columns whose elements are adjacent in the image too.
#[derive(Clone, Copy)]
struct Run {
    column: usize,
    len: usize,
    /// The way from a window's corner to its first: along each axis, and in elements.
    offset: [isize; 4],
    distance: isize,
}

impl<'a> Im2col<'a> {
    pub fn new(table: Matrix<'a>, words: &Words, dimensions: usize) -> Self {
        Self {
            table,
            window: Window::of(words, dimensions),
            first: words.get([Word::FirstRow, Word::FirstK]),
        }
    }

    /// A part of one group's matrix, in `room`.
    pub fn unfold<'r>(
        &self,
        group: usize,
        rows: Range<usize>,
        columns: Range<usize>,
        room: &'r mut Aligned,
    ) -> Result<Matrix<'r>> {
        let (ty, extents) = (self.table.ty(), [rows.len(), columns.len()]);
        with_stored!(ty, S => {
            let to = room.room::<S>(rows.len() * columns.len())?;
            self.unfold_as(group, rows, columns, to);
            Ok(Matrix::of(to, ty, extents, extents[1]))
        })
    }

    fn unfold_as<S: Pod>(
        &self,
        group: usize,
        rows: Range<usize>,
        columns: Range<usize>,
        to: &mut [S],
    ) {
        let (table, window) = (self.table.window([group, 0, 0], [usize::MAX; 2]), &self.window);
        let (image, [row_stride, column_stride]) =
            table.strided::<S>().expect("images are not interleaved");
        let channels = table.extents()[1];
        // Where no tap is padding, runs go on from one tap into the next.
        let [of_taps, merged] = [false, true].map(|merges| {
            let mut runs = Vec::<Run>::new();
            for (column, k) in columns.clone().map(|k| self.first[1] + k).enumerate() {
                let offset = window.offset(k / channels);
                let distance = window
                    .row(offset)
                    .wrapping_mul(row_stride as isize)
                    .wrapping_add((k % channels * column_stride) as isize);
                match runs.last_mut() {
                    Some(last)
                        if last.distance.wrapping_add(last.len as isize) == distance
                            && (merges || last.offset == offset) =>
                    {
                        last.len += 1
                    }
                    _ => runs.push(Run { column, len: 1, offset, distance }),
                }
            }
            runs
        });
        let last_tap = window.offset(window.taps() - 1);
        for (row, to) in rows.zip(to.chunks_mut(columns.len())) {
            let corner = window.corner(self.first[0] + row);
            let start = window.row(corner).wrapping_mul(row_stride as isize);
            let is_inner = window.has(corner, [0; 4]) && window.has(corner, last_tap);
            for run in if is_inner { &merged } else { &of_taps } {
                let to = &mut to[run.column..][..run.len];
                if is_inner || window.has(corner, run.offset) {
                    // SAFETY: these are elements of pixels that the image has, and nothing writes it.
                    to.copy_from_slice(unsafe {
                        std::slice::from_raw_parts(
                            image.offset(start.wrapping_add(run.distance)),
                            run.len,
                        )
                    });
                } else {
                    to.fill(S::zeroed());
                }
            }
        }
    }
}
