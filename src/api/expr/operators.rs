//! Rust's numbers, tensors and operators as expressions.

use std::ops;

use half::{bf16, f16};
use num_complex::Complex;

use super::{Expr, Node, load};
use crate::{
    api::{tensor::Tensor, view::View},
    base::numeric::Scalar,
    codegen::epilogue::{Function, Literal},
};

impl<'a, T> From<&'a Tensor<T>> for Expr<'a> {
    fn from(tensor: &'a Tensor<T>) -> Self {
        load(tensor)
    }
}

impl<'a, T> From<View<'a, T>> for Expr<'a> {
    fn from(view: View<'a, T>) -> Self {
        load(view)
    }
}

macro_rules! literals {
    ($($rust:ty, $kind:ident;)*) => {$(
        impl From<$rust> for Expr<'_> {
            fn from(value: $rust) -> Self {
                Self::leaf(Node::Literal(Scalar::from(value).0, Literal::$kind))
            }
        }
    )*};
}

literals! {
    i32, Integer;
    f16, Float;
    bf16, Float;
    f32, Float;
    f64, Float;
    Complex<f32>, Complex;
    Complex<f64>, Complex;
}

// With `f32` on the left too, the type of `2.0 * acc()` could not be inferred.
macro_rules! operators {
    ($($name:ident $method:ident),*) => {$(
        impl<'a, R: Into<Expr<'a>>> ops::$name<R> for Expr<'a> {
            type Output = Self;
            fn $method(self, right: R) -> Self {
                Self::apply(Function::$name, [self, right.into()])
            }
        }
        operators!($name $method: i32, f64, Complex<f64>);
    )*};
    ($name:ident $method:ident: $($left:ty),*) => {$(
        impl<'a> ops::$name<Expr<'a>> for $left {
            type Output = Expr<'a>;
            fn $method(self, right: Expr<'a>) -> Expr<'a> {
                Expr::from(self).$method(right)
            }
        }
    )*};
}

operators!(Add add, Sub sub, Mul mul, Div div);

impl ops::Neg for Expr<'_> {
    type Output = Self;
    fn neg(self) -> Self {
        Self::apply(Function::Neg, [self])
    }
}
