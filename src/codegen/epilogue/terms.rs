//! An epilogue as the caller wrote it, before it has types.

use crate::{
    base::{
        error::{Result, ensure},
        layout::Shape,
        numeric::{ElementType, Rounding},
        operand::{Operand, Slot},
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
    /// Whether sums and the bias come in pairs, of which the first is activated, and multiplies the
    /// second. There is then no C.
    pub gated: bool,
    /// Whether the batch is of groups, which all save to one matrix.
    pub grouped: bool,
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
    /// The element's index along an axis.
    Position(usize),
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
    Rsqrt,
    Ln,
    Sin,
    Cos,
    Pow,
    Activation(Activation),
    Cast(ElementType),
    Re,
    Im,
    Conj,
    /// Its second operand is a [`Term::Tensor`].
    Save,
}

impl Terms {
    /// Broadcasts what it reads to a result of `shape`, which what it saves to must have.
    pub fn fit(&mut self, shape: Shape) -> Result<()> {
        for &term in &self.expression {
            if let Term::Apply(Function::Save, [_, to, _]) = term
                && let Term::Tensor(to) = self.expression[to]
            {
                let (own, [.., rows, columns]) = (to.layout.shape(), shape.extents);
                let shape = if self.grouped { [rows, columns].into() } else { shape };
                ensure!(
                    own == shape,
                    InvalidProblem,
                    "a {shape} value cannot be saved in a {own} view"
                );
                to.check_output("a view that is saved to")?;
            }
        }
        let [.., columns] = shape.extents;
        let paired = self.bias.take_if(|_| self.gated);
        self.operands_mut().try_for_each(|x| x.broadcast(shape).map(|fitted| *x = fitted))?;
        if let Some(bias) = paired {
            let is_plain = bias.layout.interleave.is_none();
            ensure!(is_plain, NotSupported, "the bias of a gated product cannot be interleaved");
            self.bias = Some(bias.broadcast(shape.with_columns(columns.saturating_mul(2)))?);
        }
        Ok(())
    }

    pub fn fitted(mut self, shape: Shape) -> Result<Self> {
        self.fit(shape).map(|()| self)
    }

    pub fn operands_mut(&mut self) -> impl Iterator<Item = &mut Operand> {
        let loaded = self.expression.iter_mut().filter_map(|term| match term {
            Term::Tensor(operand) => Some(operand),
            _ => None,
        });
        self.c.iter_mut().chain(&mut self.bias).chain(loaded)
    }

    /// Whether any of its tensors is the output, by that name or as another view of its memory.
    pub fn reads_output(&self) -> bool {
        let mut all = self.addends().map(Term::Tensor).chain(self.expression.iter().copied());
        all.any(|term| matches!(term, Term::Tensor(operand) if operand.slot == Slot::D))
    }

    /// C and the bias.
    pub(super) fn addends(&self) -> impl Iterator<Item = Operand> + Clone {
        self.c.into_iter().chain(self.bias)
    }

    /// The types of its tensors and casts.
    pub fn types(&self) -> impl Iterator<Item = ElementType> + Clone {
        let named = self.expression.iter().filter_map(|term| match *term {
            Term::Tensor(Operand { ty, .. }) | Term::Apply(Function::Cast(ty), _) => Some(ty),
            _ => None,
        });
        self.addends().map(|operand| operand.ty).chain(named)
    }
}
