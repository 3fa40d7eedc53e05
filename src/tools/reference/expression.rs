//! What each operation of an epilogue expression may give, by interval arithmetic.
//!
//! Exact operands of an exact operation give one value. Whatever overflows or has no value gives
//! [`Range::ANY`], as WGSL promises nothing there.

use num_complex::Complex;

use super::{Range, activation, format::rounded};
use crate::{
    base::numeric::{ElementType, Rounding},
    codegen::formula::Activation,
};

/// The operators and methods of [`Expr`](crate::Expr).
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Operation {
    Neg,
    Abs,
    Exp,
    Sqrt,
    Re,
    Im,
    Conj,
    Activate(Activation),
    Cast(ElementType),
    Add,
    Sub,
    Mul,
    Div,
    Min,
    Max,
    Less,
    LessEqual,
    Greater,
    GreaterEqual,
    Equal,
    NotEqual,
    Clamp,
    Select,
}

use Operation::*;

impl Operation {
    pub fn arity(self) -> usize {
        match self {
            Neg | Abs | Exp | Sqrt | Re | Im | Conj | Activate(_) | Cast(_) => 1,
            Clamp | Select => 3,
            _ => 2,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Number {
    Integer(Range),
    Real(Range),
    Complex([Range; 2]),
}

const ZERO: Range = Range(0.0, 0.0);

impl Number {
    /// The real and imaginary parts.
    pub fn parts(self) -> [Range; 2] {
        match self {
            Self::Integer(x) | Self::Real(x) => [x, ZERO],
            Self::Complex(parts) => parts,
        }
    }

    pub fn is_complex(self) -> bool {
        matches!(self, Self::Complex(_))
    }

    fn is_integer(self) -> bool {
        matches!(self, Self::Integer(_))
    }
}

/// How a device computes one expression.
#[derive(Clone, Copy)]
pub(crate) struct Arithmetic {
    /// `f32` or `f64`.
    pub float: ElementType,
    /// Whether quotients and square roots are correctly rounded, which WGSL does not promise.
    pub ieee: bool,
}

impl Arithmetic {
    /// `value`, of type `ty`, as it enters the expression.
    pub fn load(self, ty: ElementType, value: Complex<f64>) -> Number {
        let parts = [value.re, value.im].map(Range::exactly);
        self.number(!ty.is_float(), ty.is_complex(), parts)
    }

    /// `x` as `ty` holds it, unless it is complex and `ty` is not.
    pub fn store(self, x: Number, ty: ElementType, rounding: Rounding) -> Option<Number> {
        let round = |part: Range| match part {
            Range::ANY => part,
            _ => part.map(|x| rounded(ty.real(), x, rounding)),
        };
        let stored = self.number(!ty.is_float(), ty.is_complex(), x.parts().map(round));
        (ty.is_complex() || !x.is_complex()).then_some(stored)
    }

    /// `None` if the operation is not defined for complex operands, and has one.
    pub fn apply(self, operation: Operation, operands: &[Number]) -> Option<Number> {
        let [x, y, z] = [0, 1, 2].map(|i| operands[i.min(operands.len() - 1)]);
        let values = if operation == Select { &operands[1..] } else { operands };
        let complex = values.iter().any(|x| x.is_complex());
        let keeps_integers = match operation {
            Activate(activation) => activation == Activation::Relu,
            other => !matches!(other, Div | Exp | Sqrt),
        };
        let integer = keeps_integers && values.iter().all(|x| x.is_integer());
        let [p, q, r] = [x, y, z].map(|x| self.number(integer, complex, x.parts()).parts());
        let times = |x, y| self.settle(integer, product(x, y, integer));

        let parts = match operation {
            Cast(ty) => return self.store(x, ty, Rounding::NearestEven),
            Clamp => return self.apply(Min, &[self.apply(Max, &[x, y])?, z]),
            Re | Im => {
                return Some(self.number(integer, false, [p[usize::from(operation == Im)], ZERO]));
            }
            Neg => p.map(Range::negated),
            Conj => [p[0], p[1].negated()],
            Add => [0, 1].map(|i| sum(p[i], q[i])),
            Sub => [0, 1].map(|i| sum(p[i], q[i].negated())),
            Mul => [
                sum(times(p[0], q[0]), times(p[1], q[1]).negated()),
                sum(times(p[0], q[1]), times(p[1], q[0])),
            ],
            Div if y.is_complex() => self.complex_quotient(p, q),
            Div => p.map(|part| self.quotient(part, q[0])),
            Select if !x.is_complex() => match x.parts()[0] {
                ZERO => r,
                flag if flag.contains(0.0) => [0, 1].map(|i| q[i].hull(r[i])),
                _ => q,
            },
            _ if operands.iter().any(|x| x.is_complex()) => return None,
            Less | LessEqual | Greater | GreaterEqual | Equal | NotEqual => {
                return Some(Number::Integer(compare(operation, p[0], q[0])));
            }
            _ if p[0] == Range::ANY || q[0] == Range::ANY => [Range::ANY, ZERO],
            _ => [self.real_function(operation, p[0], q[0]), ZERO],
        };
        Some(self.number(integer, complex, parts))
    }

    fn real_function(self, operation: Operation, x: Range, y: Range) -> Range {
        let [epsilon, least, _] = activation::limits(self.float);
        match operation {
            // WGSL may compare a subnormal as zero, and still pass it on.
            Min | Max if !self.ieee && x.hull(y).size() < least => x.hull(y),
            Activate(Activation::Relu) if !self.ieee && x.size() < least => x,
            Min => Range(x.0.min(y.0), x.1.min(y.1)),
            Max => Range(x.0.max(y.0), x.1.max(y.1)),
            Abs => Range(x.0.max(-x.1).max(0.0), x.size()),
            // WGSL allows 3 + 2·|x| last places.
            Exp => x.map(f64::exp).widened(|y| (4.0 + 2.0 * x.size()) * epsilon * y + least),
            Sqrt if x.0 >= 0.0 => self.inexact(x.map(f64::sqrt), 5.0),
            Activate(activation) => activation::allowed(activation, x, self.float),
            _ => Range::ANY,
        }
    }

    fn quotient(self, x: Range, y: Range) -> Range {
        if y.contains(0.0) { Range::ANY } else { self.inexact(corners(x, y, |x, y| x / y), 3.0) }
    }

    /// Good to a few last places of the larger part.
    fn complex_quotient(self, x: [Range; 2], y: [Range; 2]) -> [Range; 2] {
        let times = |x, y| product(x, y, false);
        let norm = sum(times(y[0], y[0]), times(y[1], y[1]));
        let re = sum(times(x[0], y[0]), times(x[1], y[1]));
        let im = sum(times(x[1], y[0]), times(x[0], y[1]).negated());
        let parts = [re, im].map(|part| self.quotient(part, norm));
        let error = 16.0 * activation::limits(self.float)[0] * (parts[0].size() + parts[1].size());
        parts.map(|part| part.widened(|_| error))
    }

    /// A result that WGSL lets be off by this many last places.
    fn inexact(self, x: Range, places: f64) -> Range {
        let epsilon = if self.ieee { 0.0 } else { activation::limits(self.float)[0] };
        x.widened(|x| places * epsilon * x.abs())
    }

    fn number(self, integer: bool, complex: bool, parts: [Range; 2]) -> Number {
        match parts.map(|part| self.settle(integer, part)) {
            parts if complex => Number::Complex(parts),
            [x, _] if integer => Number::Integer(x),
            [x, _] => Number::Real(x),
        }
    }

    /// An exact result, wrapped or rounded.
    fn settle(self, integer: bool, x: Range) -> Range {
        let [_, least, greatest] = activation::limits(self.float);
        let within = |x: Range, greatest: f64| x.0.abs() <= greatest && x.1.abs() <= greatest;
        if integer && x.is_exact() {
            return Range::exactly((x.0 as i64 as i32).into());
        } else if integer {
            return if within(x, i32::MAX.into()) { x } else { Range::ANY };
        }
        match x.map(|x| rounded(self.float, x, Rounding::NearestEven)) {
            x if !within(x, greatest) => Range::ANY,
            x if x.0.abs() < least || x.1.abs() < least => x.hull(ZERO),
            x => x,
        }
    }
}

fn sum(x: Range, y: Range) -> Range {
    Range(x.0 + y.0, x.1 + y.1)
}

fn product(x: Range, y: Range, integer: bool) -> Range {
    if integer && x.is_exact() && y.is_exact() {
        Range::exactly((x.0 as i32).wrapping_mul(y.0 as i32).into())
    } else {
        corners(x, y, |x, y| x * y)
    }
}

/// The range of a function that is monotonic in each operand.
fn corners(x: Range, y: Range, f: fn(f64, f64) -> f64) -> Range {
    if x == Range::ANY || y == Range::ANY {
        return Range::ANY;
    }
    let others = [f(x.0, y.1), f(x.1, y.0), f(x.1, y.1)].map(Range::exactly);
    others.into_iter().fold(Range::exactly(f(x.0, y.0)), Range::hull)
}

fn compare(operation: Operation, x: Range, y: Range) -> Range {
    let (same, apart) = (x.is_exact() && x == y, x.1 < y.0 || y.1 < x.0);
    let (surely, possibly) = match operation {
        Less => (x.1 < y.0, x.0 < y.1),
        LessEqual => (x.1 <= y.0, x.0 <= y.1),
        Greater => (x.0 > y.1, x.1 > y.0),
        GreaterEqual => (x.0 >= y.1, x.1 >= y.0),
        Equal => (same, !apart),
        _ => (apart, !same),
    };
    Range(surely.into(), possibly.into())
}
