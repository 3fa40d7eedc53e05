//! The formulas that fit a factor into a narrower float: scaled, in two parts, or both.
//!
//! A line's scale is the square of a power of two, its root. Any two roots have a product in `f32`,
//! so a sum is scaled back with no overflow on the way.

use super::{Epilogue, Input};
use crate::{
    base::{
        numeric::ElementType::{self, F16, F32, I32},
        operand::Operand,
    },
    codegen::formula::{Formula, Leaf, Operator::*, Save, Value},
};

const SIGN: u32 = 1 << 31;
const EXPONENT: u32 = 0xff << 23;
/// The significant bits of `f16` and of TF32.
const PART_BITS: u32 = 11;

/// What a low part is multiplied by. In `f16` it would otherwise be the first to underflow.
pub(crate) fn low_scale(ty: ElementType) -> u32 {
    if ty == F16 { 1 << PART_BITS } else { 1 }
}

impl Epilogue {
    /// Of a line's greatest magnitude: the root that brings it to between 2¹² and 2¹⁴. Its inverse is
    /// saved. With an infinity or a NaN, no sum of the line is finite, and the rest must only not
    /// overflow.
    pub fn root_of_scale(inverses: Operand) -> Self {
        let mut formula = Formula::default();
        let greatest = formula.leaf(Leaf::Accumulator(0), F32);
        let [zero, one, divisor] = [0, 1, 64].map(|value| formula.constant(value));
        let highest = formula.masked(2f32.powi(127).to_bits(), greatest);
        let greatest = formula.finite_or(greatest, highest);
        let root = formula.apply(Sqrt, [greatest]);
        let root = formula.apply(Div, [root, divisor]);
        let root = formula.masked(EXPONENT, root);
        let is_any = formula.apply(Less, [zero, root]);
        let root = formula.apply(Select, [is_any, root, one]);
        let value = formula.inverse_of_power(root);
        formula.saves.push(Save { index: 0, part: 0, value });
        formula.outputs.push(root);
        Self {
            formula,
            inputs: vec![Input { written: true, ..inverses.into() }],
            ..Self::empty(F32)
        }
    }

    /// An element divided by the scale whose roots have these `inverses`. With `low`, that takes what rounding
    /// it to 11 bits leaves over.
    pub fn narrowing(from: ElementType, inverses: Option<Operand>, low: Option<Operand>) -> Self {
        let (mut formula, mut inputs) =
            (Formula::default(), Vec::from_iter(inverses.map(Input::from)));
        let x = formula.leaf(Leaf::Accumulator(0), from);
        let mut x = formula.cast(x, F32);
        if inverses.is_some() {
            let inverse = formula.leaf(Leaf::Input { index: 0, part: 0 }, F32);
            x = formula.times_square(x, inverse);
        }
        if let Some(low) = low {
            let (high, scale) = (formula.high_part(x), formula.constant(low_scale(low.ty) as i32));
            let high = if low.ty == F16 { formula.apply(Round(F16), [high]) } else { high };
            let rest = formula.apply(Sub, [x, high]);
            let value = formula.apply(Mul, [rest, scale]);
            formula.saves.push(Save { index: inputs.len(), part: 0, value });
            inputs.push(Input { written: true, ..low.into() });
            x = high;
        }
        formula.outputs.push(x);
        Self { formula, inputs, ..Self::empty(from) }
    }

    /// This epilogue, applied to the sum of factors that were scaled with these roots.
    pub fn scaling_back(&self, [of_a, of_b]: [Operand; 2]) -> Self {
        let index = self.inputs.len();
        let formula = self.formula.map_leaves(|formula, leaf, sum| {
            let Leaf::Accumulator(part) = leaf else { return sum };
            let a = formula.leaf(Leaf::Input { index, part: 0 }, F32);
            let b = formula.leaf(Leaf::Input { index: index + 1, part }, F32);
            let (root, zero) = (formula.apply(Mul, [a, b]), formula.constant(0));
            let scaled = formula.times_square(sum, root);
            // With alpha = 0 the roots are never worked out.
            let is_zero = formula.apply(Equal, [sum, zero]);
            formula.apply(Select, [is_zero, sum, scaled])
        });
        let inputs = [&self.inputs[..], &[of_a.into(), of_b.into()]].concat();
        Self { formula, inputs, ..self.clone() }
    }
}

impl Formula {
    fn constant(&mut self, value: i32) -> Value {
        self.leaf(Leaf::Constant(value), F32)
    }

    fn masked(&mut self, mask: u32, x: Value) -> Value {
        let mask = self.leaf(Leaf::Constant(mask as i32), I32);
        self.apply(Masked, [mask, x])
    }

    /// A shader's compiler may assume that all is finite, so this tests the bits. Those of 1 and of 2
    /// make up the exponent between them.
    fn finite_or(&mut self, x: Value, otherwise: Value) -> Value {
        let halves = [1f32, 2.0].map(|half| self.masked(half.to_bits(), x));
        let (both, three) = (self.apply(Add, halves), self.constant(3));
        let is_finite = self.apply(Less, [both, three]);
        self.apply(Select, [is_finite, x, otherwise])
    }

    fn times_square(&mut self, x: Value, root: Value) -> Value {
        let once = self.apply(Mul, [x, root]);
        self.apply(Mul, [once, root])
    }

    /// Exactly, though WGSL's division is not.
    fn inverse_of_power(&mut self, power: Value) -> Value {
        let (three, twice) = (self.constant(3), self.apply(Add, [power, power]));
        let more = self.apply(Div, [three, twice]);
        self.masked(EXPONENT, more)
    }

    /// The nearest finite number of 11 bits. For what is not finite it is ±1: that then lies in the
    /// low part, which meets only high ones, and no zero turns an infinity into NaN.
    fn high_part(&mut self, x: Value) -> Value {
        let sign = self.masked(SIGN | 1f32.to_bits(), x);
        let x = self.finite_or(x, sign);
        let (power, places) = (self.masked(SIGN | EXPONENT, x), self.constant(1 << PART_BITS));
        let half = self.apply(Div, [power, places]);
        let raised = self.apply(Add, [x, half]);
        let raised = self.finite_or(raised, x);
        self.masked(u32::MAX << (f32::MANTISSA_DIGITS - PART_BITS), raised)
    }
}
