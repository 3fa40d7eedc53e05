//! The typed, real arithmetic of an epilogue.

mod activation;
mod print;

pub use activation::Activation;

use crate::base::{
    layout::{COLUMN, ROW},
    numeric::{
        ElementType::{self, F32, F64, I32},
        Rounding,
    },
};

/// In [`Formula::weight`]: a load, and a function such as `exp`.
const LOAD_WEIGHT: u32 = 6;
const FUNCTION_WEIGHT: u32 = 12;

/// Where a value comes from. Part 0 of an element is real, and part 1 imaginary.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Leaf {
    /// A part of the complete sum over K.
    Accumulator(usize),
    /// A part of this element of the epilogue's n-th tensor.
    Input {
        index: usize,
        part: usize,
    },
    /// The n-th launch argument.
    Scalar(usize),
    Constant(i32),
    /// The element's index along [`ROW`] or [`COLUMN`], within its dispatch.
    Position(usize),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Operator {
    Add,
    Sub,
    Mul,
    Div,
    Neg,
    Abs,
    Exp,
    Sqrt,
    Ln,
    Sin,
    Cos,
    Pow,
    /// Drops a float's fraction.
    Trunc,
    /// The bits of an `f32` that the first operand, an `i32`, has set.
    Masked,
    Activation(Activation),
    /// The comparisons give an `i32` 1 or 0.
    Less,
    LessEqual,
    Equal,
    /// The second operand if the first is not zero, else the third.
    Select,
    /// To another arithmetic type.
    Cast(ElementType),
    /// To `f32`, [rounding to odd](crate::base::numeric::round_to_odd), on the way to a narrower float.
    Narrow,
    /// Toward zero, to a value of this float type.
    Chop(ElementType),
    /// What storing as this narrow type, and loading again, would give.
    Round(ElementType),
}

/// One of a [`Formula`]'s steps.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Value(u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Instruction {
    Leaf(Leaf),
    Apply(Operator, [Option<Value>; 3]),
}

/// `value` goes to a part of this element of the epilogue's n-th tensor.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Save {
    pub index: usize,
    pub part: usize,
    pub value: Value,
}

/// Steps in `f32`, `f64` and `i32`, each on the results of earlier ones. Each rounds to its type, or
/// wraps for `i32`, and none is fused with another, so every backend gets the same sums and products.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Formula {
    steps: Vec<(ElementType, Instruction)>,
    /// The parts of the result.
    pub outputs: Vec<Value>,
    /// What it stores beside the result, after all its loads.
    pub saves: Vec<Save>,
    /// The weight that [`Self::discount`] has taken off.
    discounted: u32,
}

impl Formula {
    /// A value stored as `ty`, widened for arithmetic.
    pub fn leaf(&mut self, leaf: Leaf, ty: ElementType) -> Value {
        self.push(ty.real().widened(), Instruction::Leaf(leaf))
    }

    pub fn apply<const N: usize>(&mut self, operator: Operator, operands: [Value; N]) -> Value {
        let ty = match operator {
            Operator::Less | Operator::LessEqual | Operator::Equal => I32,
            Operator::Cast(ty) => ty,
            Operator::Narrow | Operator::Chop(_) => F32,
            _ => self.ty(operands[N - 1]),
        };
        self.push(
            ty,
            Instruction::Apply(operator, std::array::from_fn(|i| operands.get(i).copied())),
        )
    }

    /// Equal steps are taken once.
    fn push(&mut self, ty: ElementType, step: Instruction) -> Value {
        let index = self.steps.iter().position(|known| *known == (ty, step)).unwrap_or_else(|| {
            self.steps.push((ty, step));
            self.steps.len() - 1
        });
        Value(index as u32)
    }

    pub fn ty(&self, value: Value) -> ElementType {
        self.steps[value.index()].0
    }

    /// Roughly the instructions that it takes for each element.
    pub fn weight(&self) -> u32 {
        let weight = |&(_, step): &(ElementType, Instruction)| match step {
            Instruction::Leaf(Leaf::Input { .. }) => LOAD_WEIGHT,
            Instruction::Leaf(_) => 0,
            Instruction::Apply(Operator::Activation(Activation::Relu), _) => 1,
            Instruction::Apply(
                Operator::Activation(_) | Operator::Exp | Operator::Div | Operator::Sqrt,
                _,
            ) => FUNCTION_WEIGHT,
            Instruction::Apply(operator, _) if operator.is_rare() => 2 * FUNCTION_WEIGHT,
            Instruction::Apply(..) => 1,
        };
        self.steps.iter().map(weight).sum::<u32>() + LOAD_WEIGHT * self.saves.len() as u32
            - self.discounted
    }

    /// Leaves out of the weight whatever has been added since it was `weight`.
    pub fn discount(&mut self, weight: u32) {
        self.discounted += self.weight() - weight;
    }

    pub fn is_scalar(&self, value: Value) -> bool {
        matches!(self.steps[value.index()].1, Instruction::Leaf(Leaf::Scalar(_)))
    }

    /// Whether, loads apart, it weighs less than one function.
    pub fn is_light(&self) -> bool {
        let loads = self.leaves().filter(|leaf| matches!(leaf, Leaf::Input { .. })).count();
        self.weight() < LOAD_WEIGHT * loads as u32 + FUNCTION_WEIGHT
    }

    pub fn uses(&self, ty: ElementType) -> bool {
        self.steps.iter().any(|step| step.0 == ty)
    }

    pub fn leaves(&self) -> impl Iterator<Item = Leaf> {
        self.steps
            .iter()
            .filter_map(|step| if let Instruction::Leaf(leaf) = step.1 { Some(leaf) } else { None })
    }

    pub fn operators(&self) -> impl Iterator<Item = Operator> {
        self.steps.iter().filter_map(|step| match step.1 {
            Instruction::Apply(operator, _) => Some(operator),
            Instruction::Leaf(_) => None,
        })
    }

    pub fn cast(&mut self, value: Value, ty: ElementType) -> Value {
        if self.ty(value) == ty { value } else { self.apply(Operator::Cast(ty), [value]) }
    }

    /// What a store as the real type `ty` must be given, so that `value` is rounded only once.
    pub fn stored_as(&mut self, mut value: Value, ty: ElementType, rounding: Rounding) -> Value {
        let (from, narrow) = (self.ty(value), ty.is_float() && ty.bits() < 32);
        if narrow && from != F32 {
            value = self.apply(Operator::Narrow, [value]);
        }
        if rounding == Rounding::TowardZero && ty != from && ty != F64 {
            if ty.is_float() {
                value = self.apply(Operator::Chop(ty), [value]);
            } else if from.is_float() {
                value = self.apply(Operator::Trunc, [value]);
            }
        }
        self.cast(value, ty.widened())
    }

    /// This formula with each leaf passed through `change`.
    pub fn map_leaves(&self, change: impl Fn(&mut Self, Leaf, Value) -> Value) -> Self {
        let (mut new, mut moved) = (Self::default(), Vec::<Value>::new());
        for &(ty, step) in &self.steps {
            let value = new.push(ty, step.map(|operand| moved[operand.index()]));
            moved.push(if let Instruction::Leaf(leaf) = step {
                change(&mut new, leaf, value)
            } else {
                value
            });
        }
        Self { discounted: self.discounted, ..self.moved_to(new.steps, &moved) }
    }

    /// This formula with so many tensors and scalars ahead of its own.
    pub fn behind(mut self, inputs: usize, scalars: usize) -> Self {
        self.saves.iter_mut().for_each(|save| save.index += inputs);
        self.leaves_mut().for_each(|leaf| match leaf {
            Leaf::Input { index, .. } => *index += inputs,
            Leaf::Scalar(index) => *index += scalars,
            _ => {}
        });
        self
    }

    /// Swaps rows and columns.
    pub fn transpose(&mut self) {
        for leaf in self.leaves_mut() {
            if let Leaf::Position(axis) = leaf {
                *axis = ROW + COLUMN - *axis;
            }
        }
    }

    fn leaves_mut(&mut self) -> impl Iterator<Item = &mut Leaf> {
        self.steps.iter_mut().filter_map(|step| match &mut step.1 {
            Instruction::Leaf(leaf) => Some(leaf),
            Instruction::Apply(..) => None,
        })
    }

    /// Its outputs and saves on other steps, among which each of its own has `moved`.
    fn moved_to(&self, steps: Vec<(ElementType, Instruction)>, moved: &[Value]) -> Self {
        let outputs = self.outputs.iter().map(|x| moved[x.index()]).collect();
        let saves = self.saves.iter().map(|&x| Save { value: moved[x.value.index()], ..x });
        Self { steps, outputs, saves: saves.collect(), discounted: 0 }
    }

    /// This formula without the branches that its scalars rule out, or its scaling by a leading
    /// scalar of 1. `scalar` gives the n-th.
    pub fn simplified(&self, scalar: impl Fn(usize) -> f64) -> Self {
        let known = |value: Option<Value>| match self.steps[value?.index()].1 {
            Instruction::Leaf(Leaf::Scalar(index)) => Some(scalar(index)),
            _ => None,
        };
        // The operand that a step merely passes on.
        let taken = |step| match step {
            Instruction::Apply(Operator::Select, [flag, then, otherwise]) => {
                if known(flag)? != 0.0 { then } else { otherwise }
            }
            Instruction::Apply(Operator::Mul, [x, y, _]) if known(x) == Some(1.0) => y,
            _ => None,
        };
        let mut is_used = vec![false; self.steps.len()];
        let saved = self.saves.iter().map(|save| &save.value);
        self.outputs.iter().chain(saved).for_each(|value| is_used[value.index()] = true);
        for (index, &(_, step)) in self.steps.iter().enumerate().rev() {
            if let (true, Instruction::Apply(_, operands)) = (is_used[index], step) {
                let needed = taken(step).map_or(operands, |branch| [Some(branch); 3]);
                needed.into_iter().flatten().for_each(|operand| is_used[operand.index()] = true);
            }
        }
        let (mut steps, mut moved) = (vec![], Vec::<Value>::new());
        for (&(ty, step), is_used) in self.steps.iter().zip(is_used) {
            moved.push(taken(step).map_or(Value(steps.len() as u32), |x| moved[x.index()]));
            if is_used && taken(step).is_none() {
                steps.push((ty, step.map(|operand| moved[operand.index()])));
            }
        }
        self.moved_to(steps, &moved)
    }

    /// Each with the type of its result.
    pub fn steps(&self) -> &[(ElementType, Instruction)] {
        &self.steps
    }

    /// The last one's, as a selection's first is its condition.
    pub fn operand_type(&self, operands: [Option<Value>; 3]) -> ElementType {
        operands.into_iter().flatten().last().map_or(I32, |last| self.ty(last))
    }
}

impl Instruction {
    /// The same on other operands.
    fn map(self, change: impl Fn(Value) -> Value) -> Self {
        match self {
            Self::Leaf(_) => self,
            Self::Apply(operator, operands) => {
                Self::Apply(operator, operands.map(|x| x.map(&change)))
            }
        }
    }
}

impl Value {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

impl Operator {
    /// Whether it is one of the long functions, which a shader gets only if it calls one.
    pub fn is_rare(self) -> bool {
        matches!(self, Self::Ln | Self::Sin | Self::Cos | Self::Pow)
    }
}
