//! The rows that a grouped product's tasks have, and where scattered rows and a triangle go.

use std::sync::Mutex;

use crate::{
    backend::cpu::{
        epilogue::{Addends, Epilogue},
        memory::{Aligned, Locked},
        simd::Simd,
    },
    base::{error::Result, sync::lock},
    codegen::interface::{Named, Role, Word},
    ops::gemm::{Multiply, Triangle},
};

/// Each one's group, first row and rows.
pub(super) struct Bands(Vec<[usize; 3]>);

impl Bands {
    pub fn new(simd: Simd, spec: &Multiply, locked: &Locked) -> Option<Self> {
        let list = spec.irregular.grouped.then(|| locked.matrix(Role::Bands))?;
        let entry = |index| {
            let mut entry = [0u32; 4];
            list.window([0, index, 0], [1, 4]).load(simd, &mut entry, 0);
            entry.map(|word| word as usize)
        };
        let height = spec.kernel.block[0] as usize;
        let band = |[group, row, end, _]: [usize; 4]| [group, row, height.min(end - row)];
        Some(Self((1..=entry(0)[0]).map(entry).map(band).collect()))
    }

    /// Their count, and the most rows of any.
    pub fn extents(&self) -> [usize; 2] {
        [self.0.len(), self.0.iter().map(|band| band[2]).max().unwrap_or(0)]
    }

    pub fn nth(&self, index: usize) -> [usize; 3] {
        self.0[index]
    }
}

pub(super) enum Placing<'a> {
    Scattered {
        indices: Box<Epilogue<'a>>,
        /// The first of D's rows that the dispatch has, and their count.
        own: [usize; 2],
        /// Any two rows may go to one place, so tasks take turns.
        turn: Mutex<()>,
    },
    /// With the column in which the first row meets the diagonal.
    Half(Triangle, isize),
}

impl<'a> Placing<'a> {
    pub fn new(simd: Simd, spec: &'a Multiply, locked: &'a Locked) -> Option<Self> {
        let words = &locked.dispatch.params.words;
        let scattered = || Self::Scattered {
            indices: Epilogue::named(simd, Named::Scattered, &spec.interface, locked).into(),
            own: words.get([Word::FirstRow, Word::OwnRows]),
            turn: Mutex::default(),
        };
        let half = |triangle| Self::Half(triangle, words[Word::Diagonal] as i32 as isize);
        spec.irregular.scatters.then(scattered).or(spec.irregular.triangle.map(half))
    }

    /// Whether any of a window of D is stored.
    pub fn touches(&self, [_, row, column]: [usize; 3], [rows, columns]: [usize; 2]) -> bool {
        let &Self::Half(triangle, diagonal) = self else { return true };
        let corner = column as isize - row as isize - diagonal;
        triangle.has(corner + 1 - rows as isize) || triangle.has(corner + columns as isize - 1)
    }

    /// # Safety
    /// As for [`Epilogue::finish`], of the window at `origin` that the addends fill.
    pub unsafe fn finish(
        &self,
        epilogue: &Epilogue,
        addends: Addends,
        [batch, top, left]: [usize; 3],
        [named, spare, _]: &mut [Aligned; 3],
        registers: &mut Aligned,
    ) -> Result<()> {
        let [rows, columns] = addends.matrix.extents();
        let named = match self {
            // SAFETY: it saves nothing.
            Self::Scattered { indices, .. } => unsafe {
                &*indices.evaluate::<u32>([batch, top, 0], [rows, 1], named, registers)?
            },
            Self::Half(..) => &[],
        };
        let _turn = if let Self::Scattered { turn, .. } = self { Some(lock(turn)) } else { None };
        for row in 0..rows {
            let (to, own) = match *self {
                Self::Scattered { own: [first, count], .. } => {
                    ((named[row] as usize).checked_sub(first).filter(|&to| to < count), 0..columns)
                }
                Self::Half(triangle, diagonal) => {
                    let meeting = (top + row) as isize + diagonal - left as isize;
                    let within = |column: isize| column.clamp(0, columns as isize) as usize;
                    let is_lower = triangle == Triangle::Lower;
                    (
                        Some(top + row),
                        if is_lower { 0..within(meeting + 1) } else { within(meeting)..columns },
                    )
                }
            };
            if !own.is_empty() {
                let addends = Addends { origin: [0, row, own.start], ..addends };
                let origin = [batch, top + row, left + own.start];
                // SAFETY: the row is a part of the caller's window, or it is this task's turn.
                unsafe {
                    epilogue.finish_row(addends, origin, (to, own.len()), [spare, registers])
                }?;
            }
        }
        Ok(())
    }
}
