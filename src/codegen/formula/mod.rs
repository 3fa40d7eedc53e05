//! The typed, real arithmetic of an epilogue.

mod activation;

pub use activation::Activation;

use crate::base::numeric::{
    ElementType::{self, F32, F64, I32},
    Rounding,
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
    /// Drops a float's fraction.
    Trunc,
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

/// Steps in `f32`, `f64` and `i32`, each on the results of earlier ones. Each rounds to its type, or
/// wraps for `i32`, and none is fused with another, so every backend gets the same sums and products.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Formula {
    steps: Vec<(ElementType, Instruction)>,
    /// The parts of the result.
    pub outputs: Vec<Value>,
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
            Instruction::Apply(..) => 1,
        };
        self.steps.iter().map(weight).sum::<u32>() - self.discounted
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

    pub fn rounds_to(&self, ty: ElementType) -> bool {
        self.steps
            .iter()
            .any(|step| matches!(step.1, Instruction::Apply(Operator::Round(to), _) if to == ty))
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
        let outputs = self.outputs.iter().map(|x| moved[x.index()]).collect();
        Self { outputs, discounted: self.discounted, ..new }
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
        self.outputs.iter().for_each(|output| is_used[output.index()] = true);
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
        Self {
            steps,
            outputs: self.outputs.iter().map(|x| moved[x.index()]).collect(),
            discounted: 0,
        }
    }

    /// Each with the type of its result.
    pub fn steps(&self) -> &[(ElementType, Instruction)] {
        &self.steps
    }

    /// Each step, as a call such as `add_f32(v0, v1)` to a function that both languages define.
    pub fn print(
        &self,
        leaf: impl Fn(Leaf, ElementType) -> String,
    ) -> impl Iterator<Item = (Value, String)> {
        let print = move |&(ty, step): &(ElementType, Instruction)| match step {
            Instruction::Leaf(own) => leaf(own, ty),
            Instruction::Apply(operator, operands) => {
                let function = operator.function(self.operand_type(operands));
                let operands: Vec<_> = operands.iter().flatten().map(Value::to_string).collect();
                format!("{function}({})", operands.join(", "))
            }
        };
        (0..).map(Value).zip(self.steps.iter().map(print))
    }

    /// The result's real part as nested calls, for a message: `relu(add(x, y))`.
    #[cfg(feature = "cuda-unpinned")]
    pub fn describe(&self, leaf: impl Fn(Leaf) -> String) -> String {
        // A step that is used twice doubles the text.
        const LONGEST: usize = 300;
        let mut texts = Vec::<String>::new();
        for &(_, step) in &self.steps {
            texts.push(match step {
                Instruction::Leaf(own) => leaf(own),
                Instruction::Apply(operator, operands) => {
                    let name = operator.name(self.operand_type(operands));
                    let operands = operands.iter().flatten().map(|x| &*texts[x.index()]);
                    let operands = operands.collect::<Vec<_>>().join(", ");
                    format!("{name}({})", if operands.len() > LONGEST { ".." } else { &operands })
                }
            });
        }
        self.outputs.first().map_or_else(String::new, |x| texts.swap_remove(x.0 as usize))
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

impl std::fmt::Display for Value {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "v{}", self.0)
    }
}

impl Operator {
    fn function(self, from: ElementType) -> String {
        match self {
            Self::Cast(_) | Self::Chop(_) | Self::Round(_) => self.name(from),
            _ => format!("{}_{from}", self.name(from)),
        }
    }

    /// Only a conversion's has types in it.
    fn name(self, from: ElementType) -> String {
        let name = match self {
            Self::Add => "add",
            Self::Sub => "sub",
            Self::Mul => "mul",
            Self::Div => "div",
            Self::Neg => "neg",
            Self::Abs => "abs",
            Self::Exp => "exp",
            Self::Sqrt => "sqrt",
            Self::Trunc => "trunc",
            Self::Activation(activation) => activation.name(),
            Self::Less => "less",
            Self::LessEqual => "less_equal",
            Self::Equal => "equal",
            Self::Select => "select",
            Self::Narrow => "narrow",
            Self::Cast(to) => return format!("{from}_to_{to}"),
            Self::Chop(to) => return format!("chop_{from}_to_{to}"),
            Self::Round(to) => return format!("round_to_{to}"),
        };
        name.replace('-', "_")
    }
}
