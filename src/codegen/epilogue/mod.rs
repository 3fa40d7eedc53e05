//! What follows the product: one formula over the sum, some tensors and some scalars.

mod linear;
mod lower;
mod parts;
mod terms;

use num_complex::Complex;
pub(crate) use parts::low_scale;
pub(crate) use terms::{Edition, Function, Literal, Term, Terms};

use super::formula::{Formula, Leaf, Operator};
use crate::base::{
    layout::{COLUMN, ROW},
    numeric::{
        ElementType::{self, I32},
        Rounding,
    },
    operand::Operand,
};

/// The values of a launch's scalars. They are arguments, so no plan depends on them.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Scales {
    pub alpha: Complex<f64>,
    pub beta: Complex<f64>,
    pub literals: Vec<Complex<f64>>,
}

/// What a [`Leaf::Scalar`] stands for: one part of a value, rounded to `ty`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct ScalarInput {
    argument: Argument,
    part: usize,
    pub ty: ElementType,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Argument {
    Alpha,
    Beta,
    /// 1 if alpha and beta both fit an `i32` exactly.
    ScalesAreWhole,
    /// 1 if alpha is 1, and beta is 1 or 0.
    ScalesAreIdle,
    Literal(usize),
    /// The row or column of the whole at which a window starts.
    Origin {
        axis: usize,
        first: usize,
    },
}

impl ScalarInput {
    pub fn value(self, Scales { alpha, beta, literals }: &Scales) -> f64 {
        let Complex { re, im } = match self.argument {
            Argument::Alpha => *alpha,
            Argument::Beta => *beta,
            Argument::Literal(index) => literals[index],
            Argument::Origin { first, .. } => (first as f64).into(),
            Argument::ScalesAreIdle => {
                return (*alpha == Complex::ONE && [Complex::ONE, Complex::ZERO].contains(beta))
                    .into();
            }
            Argument::ScalesAreWhole => {
                return [alpha.re, beta.re].iter().all(|&x| I32.round(x) == x).into();
            }
        };
        self.ty.round([re, im][self.part])
    }
}

/// A tensor that the epilogue reads or saves to, broadcast to D's extents. It may be D itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Input {
    pub operand: Operand,
    /// With beta = 0 this input is not read, and counts as zero.
    pub guarded: bool,
    pub written: bool,
}

impl Input {
    pub fn is_read(self, scales: &Scales) -> bool {
        !(self.guarded && scales.beta == 0.0.into())
    }
}

impl From<Operand> for Input {
    fn from(operand: Operand) -> Self {
        Self { operand, guarded: false, written: false }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Epilogue {
    /// The type of the sum, widened.
    pub accumulator: ElementType,
    /// It has an output for each part of D's type, widened.
    pub formula: Formula,
    pub inputs: Vec<Input>,
    pub scalars: Vec<ScalarInput>,
}

impl Epilogue {
    fn empty(accumulator: ElementType) -> Self {
        let accumulator = accumulator.widened();
        Self { accumulator, formula: Formula::default(), inputs: vec![], scalars: vec![] }
    }

    /// Stores the sum as `output`, which may lose its imaginary part or give it a zero one.
    pub fn converting(accumulator: ElementType, output: ElementType, rounding: Rounding) -> Self {
        let mut formula = Formula::default();
        for part in 0..output.parts() {
            let leaf = if part < accumulator.parts() {
                Leaf::Accumulator(part)
            } else {
                Leaf::Constant(0)
            };
            let value = formula.leaf(leaf, accumulator);
            let value = formula.stored_as(value, output.real(), rounding);
            formula.outputs.push(value);
        }
        Self { formula, ..Self::empty(accumulator) }
    }

    /// Stores the sum as it is.
    pub fn identity(accumulator: ElementType) -> Self {
        Self::converting(accumulator, accumulator, Rounding::NearestEven)
    }

    /// Stores the first literal, whatever the sum.
    pub fn filling(output: ElementType) -> Self {
        let mut epilogue = Self::empty(output);
        for part in 0..output.parts() {
            let ty = output.real().widened();
            epilogue.scalars.push(ScalarInput { argument: Argument::Literal(0), part, ty });
            let value = epilogue.formula.leaf(Leaf::Scalar(part), ty);
            epilogue.formula.outputs.push(value);
        }
        epilogue
    }

    /// Each part of the output is this part of a complex sum, negated or not.
    pub fn rearranging(accumulator: ElementType, parts: [(usize, bool); 2]) -> Self {
        let mut formula = Formula::default();
        for (part, negated) in parts {
            let value = formula.leaf(Leaf::Accumulator(part), accumulator);
            let value = if negated { formula.apply(Operator::Neg, [value]) } else { value };
            formula.outputs.push(value);
        }
        Self { formula, ..Self::empty(accumulator) }
    }

    /// This epilogue, applied after `partial`, the sum over earlier K, is added to the accumulator.
    pub fn continuing(&self, partial: Operand) -> Self {
        let index = self.inputs.len();
        let formula = self.formula.map_leaves(|formula, leaf, value| {
            let Leaf::Accumulator(part) = leaf else { return value };
            let earlier = formula.leaf(Leaf::Input { index, part }, partial.ty);
            formula.apply(Operator::Add, [value, earlier])
        });
        let inputs = [&self.inputs[..], &[partial.into()]].concat();
        Self { formula, inputs, ..self.clone() }
    }

    /// The type of its result's parts.
    pub fn result(&self) -> ElementType {
        self.formula.ty(self.formula.outputs[0])
    }

    pub fn operands(&self) -> impl Iterator<Item = Operand> + Clone {
        self.inputs.iter().map(|input| input.operand)
    }

    /// For evaluating it more than once: only the last time may change its tensors.
    pub fn without_saves(&self) -> Self {
        let mut epilogue = self.clone();
        epilogue.formula.saves.clear();
        epilogue.inputs.iter_mut().for_each(|input| input.written = false);
        epilogue
    }

    /// For the transpose of D.
    pub fn t(&self) -> Self {
        let mut epilogue = self.map_inputs(Operand::t);
        epilogue.formula.transpose();
        epilogue.origins().for_each(|(axis, _)| *axis = ROW + COLUMN - *axis);
        epilogue
    }

    /// For the part of D at `origin` with at most these extents.
    pub fn window(&self, origin: [usize; 3], extents: [usize; 3]) -> Self {
        let mut epilogue = self.map_inputs(|input| input.window(origin, extents));
        epilogue.origins().for_each(|(axis, first)| *first += origin[*axis]);
        epilogue
    }

    fn origins(&mut self) -> impl Iterator<Item = (&mut usize, &mut usize)> {
        self.scalars.iter_mut().filter_map(|scalar| match &mut scalar.argument {
            Argument::Origin { axis, first } => Some((axis, first)),
            _ => None,
        })
    }

    pub fn map_inputs(&self, change: impl Fn(Operand) -> Operand) -> Self {
        let mut epilogue = self.clone();
        for input in &mut epilogue.inputs {
            input.operand = change(input.operand);
        }
        epilogue
    }
}
