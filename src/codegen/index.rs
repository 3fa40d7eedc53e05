//! Unsigned index arithmetic. It prints the same in WGSL and in CUDA C++.

use std::{fmt, ops};

/// An expression over named `u32` variables. Building one folds constants and identities.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Index {
    Constant(u32),
    Variable(&'static str),
    Binary(Op, Box<[Index; 2]>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Op {
    Add,
    Sub,
    Mul,
    Div,
    Rem,
    Xor,
    And,
    Min,
}

impl Op {
    fn apply(self, left: u32, right: u32) -> u32 {
        match self {
            Op::Add => left + right,
            Op::Sub => left - right,
            Op::Mul => left * right,
            Op::Div => left / right,
            Op::Rem => left % right,
            Op::Xor => left ^ right,
            Op::And => left & right,
            Op::Min => left.min(right),
        }
    }
}

impl Index {
    fn binary(op: Op, left: Self, right: Self) -> Self {
        use Index::Constant;
        match (op, &left, &right) {
            (_, &Constant(left), &Constant(right)) => Constant(op.apply(left, right)),
            (Op::Add | Op::Xor, Constant(0), _) => right,
            (Op::Add | Op::Xor, _, Constant(0)) | (Op::Mul | Op::Div, _, Constant(1)) => left,
            (Op::Mul | Op::And, _, Constant(0)) | (Op::Rem, _, Constant(1)) => Constant(0),
            _ => Self::Binary(op, Box::new([left, right])),
        }
    }

    pub fn min(self, other: impl Into<Self>) -> Self {
        Self::binary(Op::Min, self, other.into())
    }

    /// The value, given one for every variable.
    #[cfg(any(test, feature = "cli"))]
    pub fn eval(&self, variables: &[(&str, u32)]) -> u32 {
        match self {
            Self::Constant(value) => *value,
            Self::Variable(name) => variables.iter().find(|(n, _)| n == name).expect(name).1,
            Self::Binary(op, sides) => op.apply(sides[0].eval(variables), sides[1].eval(variables)),
        }
    }
}

impl From<u32> for Index {
    fn from(value: u32) -> Self {
        Self::Constant(value)
    }
}

impl From<&'static str> for Index {
    fn from(name: &'static str) -> Self {
        Self::Variable(name)
    }
}

impl std::iter::Sum for Index {
    fn sum<I: Iterator<Item = Self>>(terms: I) -> Self {
        terms.fold(Self::Constant(0), ops::Add::add)
    }
}

macro_rules! operators {
    ($($trait:ident $method:ident $op:ident,)*) => {$(
        impl<R: Into<Index>> ops::$trait<R> for Index {
            type Output = Self;
            fn $method(self, right: R) -> Self {
                Self::binary(Op::$op, self, right.into())
            }
        }
    )*};
}

operators! {
    Add add Add, Sub sub Sub, Mul mul Mul, Div div Div, Rem rem Rem,
    BitXor bitxor Xor, BitAnd bitand And,
}

impl fmt::Display for Index {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (op, [left, right]) = match self {
            Self::Constant(value) => return write!(f, "{value}u"),
            Self::Variable(name) => return f.write_str(name),
            Self::Binary(op, sides) => (*op, &**sides),
        };
        // WGSL gives bitwise operators no precedence, so their operands always get parentheses.
        let (symbol, bare_left, bare_right) = match op {
            Op::Min => return write!(f, "min({left}, {right})"),
            Op::Add => ("+", 1, 1),
            Op::Sub => ("-", 1, 2),
            Op::Mul => ("*", 2, 3),
            Op::Div => ("/", 2, 3),
            Op::Rem => ("%", 2, 3),
            Op::Xor => ("^", 3, 3),
            Op::And => ("&", 3, 3),
        };
        let side = |side: &Self, bare: u8| {
            let binding = match side {
                Self::Binary(Op::Xor | Op::And, _) => 0,
                Self::Binary(Op::Add | Op::Sub, _) => 1,
                Self::Binary(Op::Mul | Op::Div | Op::Rem, _) => 2,
                _ => 3,
            };
            if binding >= bare { side.to_string() } else { format!("({side})") }
        };
        write!(f, "{} {symbol} {}", side(left, bare_left), side(right, bare_right))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn prints_only_the_parentheses_that_both_languages_need() {
        let t = || Index::from("t");
        assert_eq!(
            (t() / 1 % 4 * 8 + Index::from(0) + t() / 4).to_string(),
            "t % 4u * 8u + t / 4u"
        );
        assert_eq!(((t() + 1) * (t() / 2)).to_string(), "(t + 1u) * (t / 2u)");
        assert_eq!((t() - (t() + 1)).to_string(), "t - (t + 1u)");
        assert_eq!(((t() ^ ((t() / 8) & 112)) + 1).to_string(), "(t ^ ((t / 8u) & 112u)) + 1u");
    }
}
