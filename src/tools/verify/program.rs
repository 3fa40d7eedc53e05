//! An epilogue expression as data: to draw at random, to evaluate on the host and to build.

use std::fmt;

use fastrand::Rng;
use num_complex::Complex;

use crate::{
    api::{
        expr::{Expr, acc, load, previous},
        storage::Dynamic,
        view::View,
    },
    base::{
        error::{Result, error},
        numeric::ElementType::{self, I32},
    },
    tools::reference::expression::{
        Arithmetic, Number,
        Operation::{self, *},
    },
};

/// No float in a drawn program is larger, so that none drowns the others in their sum.
const LARGEST: f64 = 512.0;

#[derive(Clone, Debug)]
pub(super) enum Node {
    Accumulator,
    Previous,
    Tensor(usize),
    Literal(ElementType, Complex<f64>),
    /// Of earlier steps.
    Apply(Operation, Vec<usize>),
}

/// Its last step is the result.
pub(super) struct Program {
    arithmetic: Arithmetic,
    steps: Vec<Node>,
    /// What each step may be, at each element of D.
    values: Vec<Vec<Number>>,
}

impl Program {
    pub fn new(arithmetic: Arithmetic) -> Self {
        Self { arithmetic, steps: vec![], values: vec![] }
    }

    /// Adds a step that brings in `values` of type `ty`, one for each element of D.
    pub fn input(
        &mut self,
        step: Node,
        ty: ElementType,
        values: impl Iterator<Item = Complex<f64>>,
    ) {
        self.steps.push(step);
        self.values.push(values.map(|value| self.arithmetic.load(ty, value)).collect());
    }

    /// Adds an operation, and returns its step.
    pub fn apply(&mut self, operation: Operation, operands: Vec<usize>) -> Result<usize> {
        let values = self.evaluate(operation, &operands, self.arithmetic);
        self.values.push(values.ok_or_else(|| error!(Internal, "{operation:?} is not defined"))?);
        self.steps.push(Node::Apply(operation, operands));
        Ok(self.steps.len() - 1)
    }

    /// Applies each operation to random earlier steps. Adding up all the results keeps a later
    /// operation from hiding an earlier one's mistake.
    pub fn draw(&mut self, operations: &[Operation], random: &mut Rng) -> Result<()> {
        let mut results = vec![];
        for &operation in operations {
            let pick =
                |_| (0..operation.arity()).map(|_| random.usize(..self.steps.len())).collect();
            let operands = (0..2000).map(pick).find(|x: &Vec<_>| self.is_telling(operation, x));
            let operands =
                operands.ok_or_else(|| error!(Internal, "nothing suits {operation:?}"))?;
            results.push(self.apply(operation, operands)?);
        }
        random.shuffle(&mut results);
        let mut add =
            |total, &step| self.apply(if random.bool() { Add } else { Sub }, vec![total, step]);
        results.iter().try_fold(0, &mut add).map(drop)
    }

    /// Whether the results vary, and on any device are known closely at nearly every element.
    fn is_telling(&self, operation: Operation, operands: &[usize]) -> bool {
        let anywhere = Arithmetic { ieee: false, ..self.arithmetic };
        let Some(values) = self.evaluate(operation, operands, anywhere) else { return false };
        let wraps = self.values[..].iter().all(|x| matches!(x[0], Number::Integer(_)));
        let is_close = |x: &&Number| x.parts().iter().all(|x| x.1 - x.0 <= 1e-3);
        let is_small = |x: &Number| wraps || x.parts().iter().all(|x| x.size() <= LARGEST);
        let takes_complex = operands.iter().any(|&step| self.values[step][0].is_complex());
        values.iter().filter(is_close).count() * 100 >= values.len() * 99
            && values.iter().all(is_small)
            && values.iter().any(|value| *value != values[0])
            && (takes_complex || !matches!(operation, Re | Im | Conj))
    }

    fn evaluate(
        &self,
        operation: Operation,
        operands: &[usize],
        arithmetic: Arithmetic,
    ) -> Option<Vec<Number>> {
        let element = |i: usize| {
            let operands: Vec<_> = operands.iter().map(|&step| self.values[step][i]).collect();
            arithmetic.apply(operation, &operands)
        };
        (0..self.values[0].len()).map(element).collect()
    }

    pub fn results(&self) -> &[Number] {
        &self.values[self.values.len() - 1]
    }

    /// The same steps through the public API.
    pub fn build<'a>(&self, tensors: &[View<'a, Dynamic>]) -> Expr<'a> {
        let mut built: Vec<Expr<'a>> = vec![];
        for step in &self.steps {
            built.push(match *step {
                Node::Accumulator => acc(),
                Node::Previous => previous(),
                Node::Tensor(index) => load(tensors[index]),
                Node::Literal(I32, value) => (value.re as i32).into(),
                Node::Literal(ty, value) if ty.is_complex() => value.into(),
                Node::Literal(_, value) => value.re.into(),
                Node::Apply(operation, ref of) => {
                    call(operation, [0, 1, 2].map(|i| built[of[i.min(of.len() - 1)]].clone()))
                }
            });
        }
        built.pop().unwrap_or_else(acc)
    }
}

fn call(operation: Operation, [x, y, z]: [Expr<'_>; 3]) -> Expr<'_> {
    match operation {
        Neg => -x,
        Abs => x.abs(),
        Exp => x.exp(),
        Sqrt => x.sqrt(),
        Re => x.re(),
        Im => x.im(),
        Conj => x.conj(),
        Activate(activation) => x.activation(activation),
        Cast(ty) => x.cast(ty),
        Add => x + y,
        Sub => x - y,
        Mul => x * y,
        Div => x / y,
        Min => x.min(y),
        Max => x.max(y),
        Less => x.less(y),
        LessEqual => x.less_equal(y),
        Greater => x.greater(y),
        GreaterEqual => x.greater_equal(y),
        Equal => x.equal(y),
        NotEqual => x.not_equal(y),
        Clamp => x.clamp(y, z),
        Select => x.select(y, z),
    }
}

impl fmt::Display for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.steps.iter().enumerate().try_for_each(|(index, step)| match step {
            Node::Literal(ty, value) => write!(f, "{index}: {ty} {value}; "),
            Node::Apply(operation, operands) => write!(f, "{index}: {operation:?}{operands:?}; "),
            _ => write!(f, "{index}: {step:?}; "),
        })
    }
}
