//! The way from sums into D. The formula takes each step on a whole tile of values at once.

use super::{
    matrix::Matrix,
    memory::{Aligned, Locked},
    operators::{self, Register},
    simd::{LANES, Simd, transpose, vectorized},
};
use crate::{
    base::{
        error::Result,
        numeric::ElementType::{self, F64},
    },
    codegen::{
        formula::{Formula, Instruction, Leaf, Operator},
        interface::{Interface, Role},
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
}

impl<'a> Epilogue<'a> {
    pub fn new(simd: Simd, interface: &'a Interface, locked: &'a Locked) -> Self {
        let input = |role| locked.dispatch.tensor(role).used.then(|| locked.matrix(role));
        let inputs: Vec<_> = interface.inputs().map(|tensor| input(tensor.role)).collect();
        let scalars = &locked.dispatch.params.scalars;
        let formula = interface.formula.simplified(|index| scalars[index].1);
        let mut varies = Vec::<bool>::new();
        for &(_, step) in formula.steps() {
            varies.push(match step {
                Instruction::Leaf(Leaf::Accumulator(_)) => true,
                Instruction::Leaf(Leaf::Input { index, .. }) => {
                    inputs[index].is_some_and(|input| !input.repeats_one_row())
                }
                Instruction::Leaf(_) => false,
                Instruction::Apply(_, operands) => {
                    operands.iter().flatten().any(|x| varies[x.index()])
                }
            });
        }
        Self { simd, formula, varies, scalars, d: locked.matrix(Role::D), inputs }
    }

    /// Stores the window of D at `[batch, row, column]` that has these extents.
    ///
    /// # Safety
    /// No other thread may have a window that overlaps it.
    pub unsafe fn finish(
        &self,
        addends: Addends,
        origin: [usize; 3],
        [rows, columns]: [usize; 2],
        registers: &mut Aligned,
    ) -> Result<()> {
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
                    self.step(&tile, addends, origin, &mut registers[..=index], spare);
                }
                for (part, output) in self.formula.outputs.iter().enumerate() {
                    let (d, results) =
                        (tile.of(self.d, origin).part(part), &registers[output.index()]);
                    // SAFETY: D is held for writing, this tile is the caller's, and its loads are done.
                    unsafe { d.store::<u32>(self.simd, results.all(), pitch) };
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
        origin: [usize; 3],
        registers: &mut [Register],
        spare: &mut [Register; 3],
    ) {
        let Some((own, earlier)) = registers.split_last_mut() else { return };
        let ((ty, step), len) = (self.formula.steps()[earlier.len()], tile.len);
        match step {
            Instruction::Leaf(Leaf::Accumulator(part)) => tile.add(addends, part, own, spare),
            Instruction::Leaf(Leaf::Input { index, part }) => match self.inputs[index] {
                Some(input) => tile.load(tile.of(input, origin).part(part), own, &mut spare[0]),
                None => own.fill(ty, 0.0, len),
            },
            Instruction::Leaf(Leaf::Scalar(index)) => own.fill(ty, self.scalars[index].1, len),
            Instruction::Leaf(Leaf::Constant(value)) => own.fill(ty, value.into(), len),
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
