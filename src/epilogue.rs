//! What follows the product: one expression over the sum, some tensors and some scalars.

use crate::{
    expr::{Activation, Expr, Leaf, Operator},
    numeric::ElementType::{self, F32, F64, I32},
    operand::Operand,
};

/// The values of `alpha` and `beta`. They are launch arguments, so no plan depends on them.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Scales {
    pub alpha: f64,
    pub beta: f64,
}

/// What a [`Leaf::Scalar`] stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Scalar {
    Alpha(ElementType),
    Beta(ElementType),
    /// 1 if alpha and beta both fit an `i32` exactly.
    ScalesAreWhole,
}

impl Scalar {
    pub fn ty(self) -> ElementType {
        match self {
            Self::Alpha(ty) | Self::Beta(ty) => ty,
            Self::ScalesAreWhole => I32,
        }
    }

    pub fn value(self, Scales { alpha, beta }: Scales) -> f64 {
        match self {
            Self::Alpha(ty) => ty.round(alpha),
            Self::Beta(ty) => ty.round(beta),
            Self::ScalesAreWhole => [alpha, beta].iter().all(|&x| I32.round(x) == x).into(),
        }
    }
}

/// A tensor that the epilogue reads, broadcast to D's extents. It may be D itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Input {
    pub operand: Operand,
    /// With beta = 0 this input is not read, and counts as zero.
    pub guarded: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Epilogue {
    /// Its type is the output's, widened.
    pub expr: Expr,
    pub inputs: Vec<Input>,
    pub scalars: Vec<Scalar>,
}

/// The parts of `activation(alpha·acc + beta·C + bias)` that a product has.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Terms {
    pub c: Option<Operand>,
    pub bias: Option<Operand>,
    pub activation: Option<Activation>,
}

impl Epilogue {
    /// Stores the sum as it is.
    pub fn identity(accumulator: ElementType) -> Self {
        Self { expr: Expr::leaf(Leaf::Accumulator, accumulator), inputs: vec![], scalars: vec![] }
    }

    /// Computes in `f64` if any type involved is that, else in `f32`. As `f32` cannot hold every
    /// `i32`, integers go to an `i32` output in integer arithmetic whenever the scales are whole.
    pub fn linear(accumulator: ElementType, output: ElementType, terms: Terms) -> Self {
        let inputs = [(terms.c, true), (terms.bias, false)]
            .into_iter()
            .filter_map(|(operand, guarded)| Some(Input { operand: operand?, guarded }))
            .collect();
        let mut epilogue = Self { inputs, ..Self::identity(accumulator) };

        let types = epilogue.inputs.iter().map(|input| input.operand.ty);
        let types = types.chain([accumulator, output]);
        let float = if types.clone().any(|ty| ty == F64) { F64 } else { F32 };
        let integral = output == I32
            && !types.clone().any(ElementType::is_float)
            && matches!(terms.activation, None | Some(Activation::Relu));

        let mut expr = epilogue.combine(float, terms.activation).stored_as(output);
        if integral {
            let exact = epilogue.combine(I32, terms.activation);
            let whole = epilogue.scalar(Scalar::ScalesAreWhole);
            expr = Expr::apply(Operator::Select, [whole, exact, expr]);
        }
        Self { expr, ..epilogue }
    }

    /// This epilogue, applied after `partial`, the sum over earlier K, is added to the accumulator.
    pub fn continuing(&self, partial: Operand) -> Self {
        let leaves = [Leaf::Accumulator, Leaf::Input(self.inputs.len())];
        let sum = Expr::apply(Operator::Add, leaves.map(|leaf| Expr::leaf(leaf, partial.ty)));
        let mut epilogue = self.clone();
        epilogue.expr = self.expr.substitute(Leaf::Accumulator, &sum);
        epilogue.inputs.push(Input { operand: partial, guarded: false });
        epilogue
    }

    pub fn map_inputs(&self, change: impl Fn(Operand) -> Operand) -> Self {
        let mut epilogue = self.clone();
        for input in &mut epilogue.inputs {
            input.operand = change(input.operand);
        }
        epilogue
    }

    fn scalar(&mut self, scalar: Scalar) -> Expr {
        self.scalars.push(scalar);
        Expr::leaf(Leaf::Scalar(self.scalars.len() - 1), scalar.ty())
    }

    /// `activation(alpha·expr + beta·C + bias)`, computed in `ty`.
    fn combine(&mut self, ty: ElementType, activation: Option<Activation>) -> Expr {
        let alpha = self.scalar(Scalar::Alpha(ty));
        let mut sum = Expr::apply(Operator::Mul, [alpha, self.expr.clone().cast(ty)]);
        for (index, input) in self.inputs.clone().into_iter().enumerate() {
            let mut term = Expr::leaf(Leaf::Input(index), input.operand.ty).cast(ty);
            if input.guarded {
                term = Expr::apply(Operator::Mul, [self.scalar(Scalar::Beta(ty)), term]);
            }
            sum = Expr::apply(Operator::Add, [sum, term]);
        }
        activation.into_iter().fold(sum, |x, f| Expr::apply(Operator::Activation(f), [x]))
    }
}
