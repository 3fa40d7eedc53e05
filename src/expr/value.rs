//! The typed scalar arithmetic of an epilogue.

use std::{f64::consts, fmt, str::FromStr};

use crate::{
    error::{Error, Result, error},
    numeric::{ElementType, round_to_odd},
};

/// A function applied to each element of the result. It prints and parses as `relu`, `gelu`,
/// `gelu-tanh`, `silu`, `sigmoid` or `tanh`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Activation {
    /// `max(x, 0)`, keeping NaN.
    Relu,
    /// `x·Φ(x)`, through the error function.
    Gelu,
    /// GELU's tanh approximation, as in GPT-2.
    GeluTanh,
    /// `x·sigmoid(x)`.
    Silu,
    /// `1 / (1 + exp(−x))`.
    Sigmoid,
    /// The hyperbolic tangent.
    Tanh,
}

impl Activation {
    pub(crate) const ALL: [Self; 6] =
        [Self::Relu, Self::Gelu, Self::GeluTanh, Self::Silu, Self::Sigmoid, Self::Tanh];

    fn name(self) -> &'static str {
        match self {
            Self::Relu => "relu",
            Self::Gelu => "gelu",
            Self::GeluTanh => "gelu-tanh",
            Self::Silu => "silu",
            Self::Sigmoid => "sigmoid",
            Self::Tanh => "tanh",
        }
    }

    pub(crate) fn eval(self, x: f64) -> f64 {
        let sigmoid = |x: f64| 1.0 / (1.0 + (-x).exp());
        // A closed gate gives zero even for an infinite x.
        let gated = |gate: f64| if gate == 0.0 { 0.0 } else { x * gate };
        match self {
            Self::Relu if x < 0.0 => 0.0,
            Self::Relu => x,
            Self::Gelu => gated(0.5 * libm::erfc(-x * consts::FRAC_1_SQRT_2)),
            Self::GeluTanh => {
                let scale = consts::FRAC_2_SQRT_PI * consts::SQRT_2;
                gated(sigmoid(scale * (x + 0.044715 * x * x * x)))
            }
            Self::Silu => gated(sigmoid(x)),
            Self::Sigmoid => sigmoid(x),
            Self::Tanh => x.tanh(),
        }
    }
}

impl fmt::Display for Activation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for Activation {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Self::ALL.into_iter().find(|activation| activation.name() == text).ok_or_else(|| {
            let names = Self::ALL.map(Self::name).join(", ");
            error!(InvalidProblem, "unknown activation {text:?}: the activations are {names}")
        })
    }
}

/// Where a value comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Leaf {
    /// The complete sum over K.
    Accumulator,
    /// This element of the epilogue's n-th tensor.
    Input(usize),
    /// The n-th launch argument.
    Scalar(usize),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Operator {
    Add,
    Mul,
    Activation(Activation),
    /// The second operand if the first is not zero, else the third.
    Select,
    /// Conversion to the expression's own type.
    Cast,
    /// `f64` to `f32`, [rounding to odd](round_to_odd), on the way to a narrower float.
    Narrow,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Node {
    Leaf(Leaf),
    Apply(Operator, Vec<Expr>),
}

/// A tree of `f32`, `f64` and `i32` operations. Each one rounds to its type, or wraps for `i32`,
/// and none is fused with another, so that every backend gets the same sums and products.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Expr {
    ty: ElementType,
    node: Node,
}

impl Expr {
    /// A value stored as `ty`, widened for arithmetic.
    pub fn leaf(leaf: Leaf, ty: ElementType) -> Self {
        Self { ty: ty.widened(), node: Node::Leaf(leaf) }
    }

    /// An operation whose type is that of its last operand.
    pub fn apply<const N: usize>(operator: Operator, operands: [Self; N]) -> Self {
        Self { ty: operands[N - 1].ty, node: Node::Apply(operator, operands.into()) }
    }

    pub fn cast(self, ty: ElementType) -> Self {
        if self.ty == ty { self } else { Self { ty, ..Self::apply(Operator::Cast, [self]) } }
    }

    /// The value from which a store as `ty` rounds, such that the result is rounded only once.
    pub fn stored_as(self, ty: ElementType) -> Self {
        if self.ty == ElementType::F64 && ty.is_float() && ty.bits() < 32 {
            return Self { ty: ElementType::F32, ..Self::apply(Operator::Narrow, [self]) };
        }
        self.cast(ty.widened())
    }

    pub fn ty(&self) -> ElementType {
        self.ty
    }

    /// This expression with `with` wherever `leaf` stood.
    pub fn substitute(&self, leaf: Leaf, with: &Self) -> Self {
        match &self.node {
            Node::Leaf(own) if *own == leaf => with.clone(),
            Node::Leaf(_) => self.clone(),
            Node::Apply(operator, operands) => {
                let operands = operands.iter().map(|e| e.substitute(leaf, with)).collect();
                Self { ty: self.ty, node: Node::Apply(*operator, operands) }
            }
        }
    }

    pub fn eval(&self, leaf: &impl Fn(Leaf) -> f64) -> f64 {
        let (operator, operands) = match &self.node {
            Node::Leaf(own) => return leaf(*own),
            Node::Apply(operator, operands) => (*operator, operands),
        };
        let x = |i: usize| operands[i].eval(leaf);
        let wraps = !self.ty.is_float();
        self.ty.round(match operator {
            Operator::Add if wraps => (x(0) as i32).wrapping_add(x(1) as i32).into(),
            Operator::Mul if wraps => (x(0) as i32).wrapping_mul(x(1) as i32).into(),
            Operator::Add => x(0) + x(1),
            Operator::Mul => x(0) * x(1),
            Operator::Activation(activation) => activation.eval(x(0)),
            Operator::Select => x(if x(0) != 0.0 { 1 } else { 2 }),
            Operator::Cast => x(0),
            Operator::Narrow => round_to_odd(x(0)).into(),
        })
    }

    /// Prints calls such as `add_f32(acc, x0)`, to functions that both languages define.
    pub fn print(&self, leaf: &impl Fn(Leaf) -> String) -> String {
        let (operator, operands) = match &self.node {
            Node::Leaf(own) => return leaf(*own),
            Node::Apply(operator, operands) => (operator, operands),
        };
        let name = match operator {
            Operator::Add => "add".into(),
            Operator::Mul => "mul".into(),
            Operator::Activation(activation) => activation.name().replace('-', "_"),
            Operator::Select => "select".into(),
            Operator::Narrow => "narrow".into(),
            Operator::Cast => format!("{}_to", operands[0].ty),
        };
        let operands: Vec<_> = operands.iter().map(|operand| operand.print(leaf)).collect();
        format!("{name}_{}({})", self.ty, operands.join(", "))
    }
}
