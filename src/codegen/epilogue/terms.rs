//! An epilogue as the caller wrote it, before it has types.

use crate::{
    base::{
        numeric::{ElementType, Rounding},
        operand::Operand,
    },
    codegen::formula::Activation,
};

/// `expression(activation(alpha·sum + beta·C + bias))`, with the parts that a product has.
#[derive(Clone, Debug, Default)]
pub(crate) struct Terms {
    /// Whether alpha was given. It is 1 otherwise.
    pub scaled: bool,
    pub c: Option<Operand>,
    pub bias: Option<Operand>,
    pub activation: Option<Activation>,
    /// The last term, if there is one, is the result.
    pub expression: Vec<Term>,
    pub rounding: Rounding,
    pub edition: Edition,
}

/// Whose formula to make of the terms. A precompiled kernel is found by its formula, step for step.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Edition {
    /// That of release 0.1.0: an expression's steps are in the order of their making, a scale of 1
    /// is multiplied in like any other, and `min` and `max` pass over a NaN on the right.
    First,
    #[default]
    Current,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Term {
    Accumulator,
    Tensor(Operand),
    /// The n-th of [`Scales::literals`](super::Scales::literals).
    Literal(usize, Literal),
    /// Of earlier terms. The last one is repeated to make three.
    Apply(Function, [usize; 3]),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Literal {
    Integer,
    Float,
    Complex,
}

/// What [`Expr`](crate::Expr)'s methods of the same names do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Function {
    Add,
    Sub,
    Mul,
    Div,
    Neg,
    Abs,
    Min,
    Max,
    Less,
    LessEqual,
    Equal,
    NotEqual,
    Select,
    Exp,
    Sqrt,
    Activation(Activation),
    Cast(ElementType),
    Re,
    Im,
    Conj,
}

impl Terms {
    pub fn operands_mut(&mut self) -> impl Iterator<Item = &mut Operand> {
        let loaded = self.expression.iter_mut().filter_map(|term| match term {
            Term::Tensor(operand) => Some(operand),
            _ => None,
        });
        self.c.iter_mut().chain(&mut self.bias).chain(loaded)
    }

    /// C and the bias.
    pub(super) fn addends(&self) -> impl Iterator<Item = Operand> + Clone {
        self.c.into_iter().chain(self.bias)
    }

    /// The types of its tensors and casts.
    pub(super) fn types(&self) -> impl Iterator<Item = ElementType> + Clone {
        let named = self.expression.iter().filter_map(|term| match *term {
            Term::Tensor(Operand { ty, .. }) | Term::Apply(Function::Cast(ty), _) => Some(ty),
            _ => None,
        });
        self.addends().map(|operand| operand.ty).chain(named)
    }
}
