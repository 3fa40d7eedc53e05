//! `activation(alpha·sum + beta·C + bias)`.
//!
//! The scales are launch arguments, so one kernel serves every value, and none given. Where even a
//! multiplication by 1 would change a result, the formula has a way round it too, and selects.

use super::{
    Argument, Function, Terms,
    lower::{Builder, Number},
};
use crate::{
    base::{
        error::Result,
        numeric::{
            ElementType::{self, BF16, F32, I32},
            Rounding,
        },
        operand::Operand,
    },
    codegen::formula::{Activation, Operator},
};

/// If three `i32` add up to less than this in `f32`, their exact sum does not wrap.
const SAFE_SUM: i32 = i32::MAX - 4095;

impl Builder {
    /// `alpha·sum + beta·C + bias`, with scales of type `ty` that have `parts`.
    pub fn linear(&mut self, sum: Number, terms: &Terms, ty: ElementType, parts: usize) -> Number {
        let alpha = self.scalar(Argument::Alpha, ty, parts);
        let mut result = self.scaled(alpha, sum);
        if let Some(c) = terms.c {
            let (beta, c) = (self.scalar(Argument::Beta, ty, parts), self.input(c, true));
            let scaled = self.scaled(beta, c);
            result = self.partwise(Operator::Add, result, scaled);
        }
        if let Some(bias) = terms.bias {
            let bias = self.input(bias, false);
            result = self.partwise(Operator::Add, result, bias);
        }
        result
    }

    pub fn activated(&mut self, x: Number, terms: &Terms) -> Result<Number> {
        terms.activation.map_or(Ok(x), |f| self.call(Function::Activation(f), [x; 3]))
    }

    /// `activation(alpha·first + bias)·(alpha·second + bias)`, of a pair of sums and of the bias.
    pub fn gated(&mut self, pair: Number, terms: &Terms) -> Result<Number> {
        let [first, second] = [(0, pair.re), (1, pair.im.unwrap_or(pair.re))].map(|(part, sum)| {
            let bias =
                terms.bias.map(|x| Operand { layout: x.layout.alternate_columns(part), ..x });
            self.linear(sum.into(), &Terms { bias, ..Terms::default() }, self.float, 1)
        });
        let gate = self.activated(first, terms)?;
        Ok(self.multiply(gate, second))
    }

    /// A real scale leaves out its products with 0, which would make NaN of an infinite part.
    fn scaled(&mut self, scale: Number, x: Number) -> Number {
        let product = self.multiply(scale, x);
        let Some(im) = scale.im else { return product };
        let by_parts = |this: &mut Self| {
            let (zero, plain) = (this.constant(0, im), this.multiply(scale.re.into(), x));
            let is_real = this.apply(Operator::Equal, [im, zero]);
            this.choose(is_real, plain, product)
        };
        self.correction(by_parts).unwrap_or(product)
    }

    /// `stored`, but in integer arithmetic if all is integer and the scales allow: `f32` cannot hold
    /// every `i32`. `linear` is what `stored` was before its activation.
    pub fn kept_exact(
        &mut self,
        [sum, linear, stored]: [Number; 3],
        terms: &Terms,
        output: ElementType,
    ) -> Result<Number> {
        let is_integer = self.epilogue.accumulator == I32
            && terms.addends().all(|addend| !addend.ty.is_float())
            && terms.expression.is_empty()
            && matches!(terms.activation, None | Some(Activation::Relu));
        if is_integer && output == I32 {
            let exact = self.linear(sum, terms, I32, 1);
            let exact = self.activated(exact, terms)?;
            let whole = self.scalar(Argument::ScalesAreWhole, I32, 1).re;
            return Ok(self.choose(whole, exact, stored));
        }
        // Any other type is too narrow or too wide to show a lone sum's trip through `f32`.
        let adds = terms.addends().next().is_some();
        let chops = output.real() == F32 && terms.rounding == Rounding::TowardZero;
        if !(is_integer && self.float == F32 && (adds || chops || output == BF16)) {
            return Ok(stored);
        }
        let unscaled = |this: &mut Self| {
            let (mut exact, mut suits) = (sum, this.scalar(Argument::ScalesAreIdle, I32, 1).re);
            for (addend, guarded) in [(terms.c, true), (terms.bias, false)] {
                let Some(addend) = addend.map(|x| this.input(x, guarded)) else { continue };
                exact = this.partwise(Operator::Add, exact, addend);
            }
            if adds {
                let size = this.apply(Operator::Abs, [linear.re]);
                let limit = this.constant(SAFE_SUM, size);
                let is_safe = this.apply(Operator::Less, [size, limit]);
                suits = this.apply(Operator::Mul, [suits, is_safe]);
            }
            let exact = this.activated(exact, terms)?;
            let exact = this.store(exact, output, terms.rounding)?;
            Ok(this.choose(suits, exact, stored))
        };
        self.correction(unscaled).unwrap_or(Ok(stored))
    }
}
