//! An expression as a list of terms.

use warptile::{Activation, Complex, ElementType, Expr, Result, acc, column, load, previous, row};

use crate::{Array, array::Written, ensure, error};

/// A step of an [`Expression`]. Its operands are the numbers of earlier steps.
#[derive(Clone)]
pub enum Term {
    /// An array's element.
    Load(Array),
    /// Its operand, which is stored in the array on the way.
    Save(usize, Array),
    /// A number that keeps integers as they are.
    Integer(i32),
    /// A number that makes its result a float.
    Real(f64),
    /// A number that makes its result complex.
    Complex(Complex<f64>),
    /// Its operand, rounded to the type.
    Cast(usize, ElementType),
    /// The function of this name: a method or an operator of [`Expr`], an activation, or one of
    /// [`acc`], [`previous`], [`row`] and [`column()`].
    Apply(String, Vec<usize>),
}

/// Terms, of which the last is the value. With none, it is [`acc`].
#[derive(Clone, Default)]
pub struct Expression(pub Vec<Term>);

impl Expression {
    /// Whether it uses what its output held before.
    pub fn reads_output(&self) -> bool {
        self.0.iter().any(|term| matches!(term, Term::Apply(name, _) if name == "previous"))
    }

    pub(crate) fn arrays_mut(&mut self) -> impl Iterator<Item = &mut Array> {
        self.0.iter_mut().filter_map(|term| match term {
            Term::Load(array) | Term::Save(_, array) => Some(array),
            _ => None,
        })
    }

    /// What it saves to, for [`build`](Self::build).
    pub(crate) fn written(&self) -> Vec<Written> {
        let saved =
            |term: &Term| if let Term::Save(_, to) = term { Some(to.to_write()) } else { None };
        self.0.iter().filter_map(saved).collect()
    }

    pub(crate) fn build<'a>(&'a self, written: &'a mut [Written]) -> Result<Expr<'a>> {
        let (mut written, mut values) = (written.iter_mut(), Vec::<Expr>::new());
        for term in &self.0 {
            let value = |&index: &usize| {
                let found = values.get(index).cloned();
                found
                    .ok_or_else(|| error!(InvalidProblem, "term {index} is used before it is made"))
            };
            values.push(match term {
                Term::Load(array) => load(array.view()),
                Term::Save(x, _) => {
                    value(x)?.save(written.next().expect("one for each").view_mut())
                }
                Term::Integer(number) => (*number).into(),
                Term::Real(number) => (*number).into(),
                Term::Complex(number) => (*number).into(),
                Term::Cast(x, ty) => value(x)?.cast(*ty),
                Term::Apply(name, of) => apply(name, of.iter().map(value).collect::<Result<_>>()?)?,
            });
        }
        Ok(values.pop().unwrap_or_else(acc))
    }
}

fn apply<'a>(name: &str, operands: Vec<Expr<'a>>) -> Result<Expr<'a>> {
    fn take<'a, const N: usize>(name: &str, operands: Vec<Expr<'a>>) -> Result<[Expr<'a>; N]> {
        let given = operands.len();
        ensure!(given == N, InvalidProblem, "{name} takes {N} operands, not {given}");
        Ok(operands.try_into().expect("they were counted"))
    }
    macro_rules! functions {
        ($([$($name:ident)*] $call:tt;)*) => {
            match name {
                $($(stringify!($name) => functions!($name $call),)*)*
                _ => match name.parse::<Activation>() {
                    Ok(activation) => take(name, operands).map(|[x]| x.activation(activation)),
                    Err(_) => Err(error!(InvalidProblem, "an expression has no function {name:?}")),
                },
            }
        };
        ($name:ident ()) => { take(name, operands).map(|[]| $name()) };
        ($name:ident ($x:ident $($rest:ident)*)) => {
            take(name, operands).map(|[$x, $($rest),*]| $x.$name($($rest),*))
        };
    }
    use std::ops::{Add, Div, Mul, Neg, Sub};
    functions! {
        [acc previous row column] ();
        [neg abs exp sqrt rsqrt ln sin cos re im conj] (x);
        [add sub mul div pow min max less less_equal greater greater_equal equal not_equal] (x y);
        [select] (x y z);
    }
}
