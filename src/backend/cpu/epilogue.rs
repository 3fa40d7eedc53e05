//! The way from sums into D. The formula takes each step on a whole tile of values at once.

use bytemuck::Pod;

use super::{
    matrix::Matrix,
    memory::{Aligned, Locked},
    operators::{self, Register},
    simd::{LANES, Simd, transpose, vectorized},
};
use crate::{
    base::{
        error::Result,
        layout::ROW,
        numeric::ElementType::{self, F64},
    },
    codegen::{
        formula::{Formula, Instruction, Leaf, Operator, Save},
        interface::{Interface, Named, Role},
    },
};

/// A tile's columns where an operand lies across D's rows.
const ACROSS: usize = 32;

/// What is added up to give the sums: `count` matrices, each so many rows `below` the last. Past
/// their edges are zeros.
#[derive(Clone, Copy)]
pub(super) struct Addends<'a> {
    pub matrix: Matrix<'a>,
    /// The place in `matrix` of the window's first element.
    pub origin: [usize; 3],
    pub count: usize,
    pub below: usize,
}

pub(super) struct Epilogue<'a> {
    simd: Simd,
    /// The steps that this launch's scalars leave a use for.
    formula: Formula,
    /// Whether each can differ from one row to the next.
    varies: Vec<bool>,
    scalars: &'a [(ElementType, f64)],
    d: Matrix<'a>,
    /// `None` for one that must not be read.
    inputs: Vec<Option<Matrix<'a>>>,
    /// Whether each is read where the results go, and not where they come from.
    scattered: Vec<bool>,
}

impl<'a> Epilogue<'a> {
    pub fn new(simd: Simd, interface: &'a Interface, locked: &'a Locked) -> Self {
        Self::of(simd, &interface.formula, interface, locked)
    }

    /// One of the interface's sources, which it must have.
    pub fn named(simd: Simd, name: Named, interface: &'a Interface, locked: &'a Locked) -> Self {
        let source = interface.sources.iter().find(|source| source.0 == name);
        Self::of(simd, &source.expect("the kernel has this source").1, interface, locked)
    }

    fn of(simd: Simd, formula: &Formula, interface: &'a Interface, locked: &'a Locked) -> Self {
        let input = |role| locked.dispatch.tensor(role).used.then(|| locked.matrix(role));
        let inputs: Vec<_> = interface.inputs().map(|tensor| input(tensor.role)).collect();
        let scalars = &locked.dispatch.params.scalars;
        let formula = formula.simplified(|index| scalars[index].1);
        let mut varies = Vec::<bool>::new();
        for &(_, step) in formula.steps() {
            varies.push(match step {
                Instruction::Leaf(Leaf::Accumulator(_) | Leaf::Position(ROW)) => true,
                Instruction::Leaf(Leaf::Input { index, .. }) => {
                    inputs[index].is_some_and(|input| !input.repeats_one_row())
                }
                Instruction::Leaf(_) => false,
                Instruction::Apply(_, operands) => {
                    operands.iter().flatten().any(|x| varies[x.index()])
                }
            });
        }
        let scattered = (0..inputs.len()).map(|index| interface.is_scattered(index)).collect();
        Self { simd, formula, varies, scalars, d: locked.matrix(Role::D), inputs, scattered }
    }

    /// Stores the window of D at `[batch, row, column]` that has these extents.
    ///
    /// # Safety
    /// No other thread may have a window that overlaps it.
    pub unsafe fn finish(
        &self,
        addends: Addends,
        origin: [usize; 3],
        extents: [usize; 2],
        registers: &mut Aligned,
    ) -> Result<()> {
        // SAFETY: D is held for writing, and the window is the caller's.
        unsafe { self.run(addends, origin, self.d.window(origin, extents), registers) }
    }

    /// The same for so many columns of one row, which go to row `to` of D. With none, it only saves.
    ///
    /// # Safety
    /// As for [`finish`](Self::finish).
    pub unsafe fn finish_row(
        &self,
        addends: Addends,
        origin @ [batch, _, column]: [usize; 3],
        (to, columns): (Option<usize>, usize),
        [spare, registers]: [&mut Aligned; 2],
    ) -> Result<()> {
        let to = match to {
            Some(row) => self.d.window([batch, row, column], [1, columns]),
            None if self.formula.saves.is_empty() => return Ok(()),
            None => Matrix::of_mut::<[f64; 2]>(spare.room(columns)?, self.d.ty(), [1, columns]),
        };
        // SAFETY: as for `finish`, or the row is borrowed for writing.
        unsafe { self.run(addends, origin, to, registers) }
    }

    /// Gives the values of a source in the window at `origin`, in packed rows.
    ///
    /// # Safety
    /// As for [`finish`](Self::finish), if it saves anything.
    pub unsafe fn evaluate<'v, T: Pod>(
        &self,
        origin: [usize; 3],
        extents @ [rows, columns]: [usize; 2],
        room: &'v mut Aligned,
        registers: &mut Aligned,
    ) -> Result<&'v mut [T]> {
        let (values, ty) = (room.room(rows * columns)?, self.formula.ty(self.formula.outputs[0]));
        if !values.is_empty() {
            let none =
                Addends { matrix: Matrix::of::<T>(&[], ty, [0; 2], 0), origin, count: 0, below: 0 };
            // SAFETY: the values are borrowed for writing, and the rest is the caller's promise.
            unsafe { self.run(none, origin, Matrix::of_mut(values, ty, extents), registers) }?;
        }
        Ok(values)
    }

    /// Stores the window at `origin` as all of `to`.
    unsafe fn run(
        &self,
        addends: Addends,
        origin: [usize; 3],
        to: Matrix,
        registers: &mut Aligned,
    ) -> Result<()> {
        let [rows, columns] = to.extents();
        let steps = self.formula.steps();
        let registers = registers.room::<Register>(steps.len() + 3)?;
        let (registers, spare) = registers.split_last_chunk_mut().expect("there are three more");
        let mut operands = self.inputs.iter().flatten().chain([&addends.matrix]);
        let is_across = rows > 1 && operands.any(|matrix| matrix.lies_across());
        let pitch = columns.min(if is_across { ACROSS } else { Register::LEN });
        let height = rows.min(Register::LEN / pitch);
        let len = (height * pitch).next_multiple_of(LANES);

        for column in (0..columns).step_by(pitch) {
            for row in (0..rows).step_by(height) {
                let extents = [height.min(rows - row), pitch.min(columns - column)];
                let tile = Tile { simd: self.simd, corner: [row, column], extents, pitch, len };
                for index in (0..steps.len()).filter(|&index| row == 0 || self.varies[index]) {
                    self.step(&tile, addends, (origin, to), &mut registers[..=index], spare);
                }
                let results = self.formula.outputs.iter().enumerate();
                let results = results.map(|(part, &value)| (tile.of(to, [0; 3]).part(part), value));
                let saves = self.formula.saves.iter().filter_map(|&Save { index, part, value }| {
                    Some((tile.of(self.inputs[index]?, origin).part(part), value))
                });
                for (to, value) in results.chain(saves) {
                    // SAFETY: it is held for writing, this tile is the caller's, and its loads are done.
                    unsafe { to.store::<u32>(self.simd, registers[value.index()].all(), pitch) };
                }
            }
        }
        Ok(())
    }

    /// Fills the last of `registers`.
    fn step(
        &self,
        tile: &Tile,
        addends: Addends,
        (origin, to): ([usize; 3], Matrix),
        registers: &mut [Register],
        spare: &mut [Register; 3],
    ) {
        let Some((own, earlier)) = registers.split_last_mut() else { return };
        let ((ty, step), len) = (self.formula.steps()[earlier.len()], tile.len);
        match step {
            Instruction::Leaf(Leaf::Accumulator(part)) => tile.add(addends, part, own, spare),
            Instruction::Leaf(Leaf::Input { index, part }) => match self.inputs[index] {
                Some(_) if self.scattered[index] => {
                    tile.load(tile.of(to, [0; 3]).part(part), own, &mut spare[0]);
                }
                Some(input) => tile.load(tile.of(input, origin).part(part), own, &mut spare[0]),
                None => own.fill(ty, 0.0, len),
            },
            Instruction::Leaf(Leaf::Scalar(index)) => own.fill(ty, self.scalars[index].1, len),
            Instruction::Leaf(Leaf::Constant(value)) => own.fill(ty, value.into(), len),
            Instruction::Leaf(Leaf::Position(axis)) => {
                let first = origin[axis] + tile.corner[axis - ROW];
                for (row, line) in own.all_mut::<i32>()[..len].chunks_mut(tile.pitch).enumerate() {
                    for (column, index) in line.iter_mut().enumerate() {
                        *index = (first + if axis == ROW { row } else { column }) as i32;
                    }
                }
            }
            Instruction::Apply(operator, operands) => {
                let from = self.formula.operand_type(operands);
                let operands = operands.map(|x| &earlier[x.map_or(0, |x| x.index())]);
                operators::apply(self.simd, operator, [from, ty], operands, own, len);
            }
        }
    }
}

/// A part of a window that fits a register.
struct Tile {
    simd: Simd,
    corner: [usize; 2],
    extents: [usize; 2],
    /// The values from one of its rows to the next.
    pitch: usize,
    /// The values that are worked on. Those outside it may be anything.
    len: usize,
}

impl Tile {
    /// Its part of the window that starts at `origin` in `matrix`.
    fn of<'a>(&self, matrix: Matrix<'a>, [batch, row, column]: [usize; 3]) -> Matrix<'a> {
        matrix.window([batch, row + self.corner[0], column + self.corner[1]], self.extents)
    }

    fn load(&self, matrix: Matrix, to: &mut Register, spare: &mut Register) {
        let extents @ [rows, columns] = matrix.extents();
        if extents != self.extents {
            to.fill(F64, 0.0, self.len);
        }
        if rows == 1 || !matrix.lies_across() {
            return matrix.load::<u32>(self.simd, to.all_mut(), self.pitch);
        }
        matrix.t().load::<u32>(self.simd, spare.all_mut(), rows);
        if matrix.ty() == F64 {
            let (from, to) = (spare.all::<f64>(), to.all_mut());
            for (column, line) in from.chunks(rows).take(columns).enumerate() {
                (0..rows).for_each(|row| to[row * self.pitch + column] = line[row]);
            }
        } else {
            let (from, to) = ((spare.all(), rows), (to.all_mut(), self.pitch));
            vectorized!(self.simd, |isa| transpose(isa, from, to, [columns, rows]));
        }
    }

    /// One part of its sums. The terms are added in order.
    fn add(&self, addends: Addends, part: usize, sums: &mut Register, spare: &mut [Register; 3]) {
        let Addends { matrix, origin: [batch, row, column], count, below } = addends;
        let [term, total, turned] = spare;
        let nth = |n: usize| self.of(matrix, [batch, row + n * below, column]).part(part);
        match count {
            0 => sums.fill(F64, 0.0, self.len),
            _ => self.load(nth(0), sums, turned),
        }
        for n in 1..count {
            self.load(nth(n), term, turned);
            let types = [matrix.ty().widened(); 2];
            operators::apply(self.simd, Operator::Add, types, [sums, term, term], total, self.len);
            *sums = *total;
        }
    }
}
