//! Gives an epilogue its types, and spells complex arithmetic out in real steps.
//!
//! There is one float type: `f64` if anything involved is that wide, else `f32`. Integers stay
//! `i32` until they meet a float.

use super::{Argument, Edition, Epilogue, Function, Input, Literal, ScalarInput, Term, Terms};
use crate::{
    base::{
        error::{Result, ensure},
        numeric::{
            ElementType::{self, F32, F64, I32},
            Rounding,
        },
        operand::{Operand, Slot},
    },
    codegen::formula::{Activation, Leaf, Operator, Save, Value},
};

#[derive(Clone, Copy)]
pub(super) struct Number {
    pub re: Value,
    pub im: Option<Value>,
}

impl From<Value> for Number {
    fn from(re: Value) -> Self {
        Self { re, im: None }
    }
}

impl Number {
    fn from_parts(parts: usize, mut part: impl FnMut(usize) -> Value) -> Self {
        Self { re: part(0), im: (parts == 2).then(|| part(1)) }
    }

    fn map(self, mut change: impl FnMut(Value) -> Value) -> Self {
        Self { re: change(self.re), im: self.im.map(change) }
    }
}

pub(super) struct Builder {
    pub epilogue: Epilogue,
    pub float: ElementType,
    edition: Edition,
}

impl Epilogue {
    pub fn new(accumulator: ElementType, output: ElementType, terms: &Terms) -> Result<Self> {
        let Terms { scaled, c, bias, activation, ref expression, rounding, .. } = *terms;
        let mut builder = Builder::new(accumulator, output, terms);
        let float = builder.float;
        let sum = Number::from_parts(accumulator.parts(), |part| {
            builder.epilogue.formula.leaf(Leaf::Accumulator(part), accumulator)
        });

        let scales = if accumulator.is_complex() || output.is_complex() { 2 } else { 1 };
        let is_linear = scaled || c.is_some() || bias.is_some() || activation.is_some();
        // Without an expression alpha is always there, so that giving it needs no other kernel.
        let linear = match !terms.gated && (is_linear || expression.is_empty()) {
            true => builder.linear(sum, terms, float, scales),
            false => sum,
        };
        let result =
            if terms.gated { builder.gated(sum, terms) } else { builder.activated(linear, terms) }?;
        let result = builder.expression(result, expression)?;
        let result = builder.store(result, output, rounding)?;
        let result = builder.kept_exact([sum, linear, result], terms, output)?;
        builder.epilogue.formula.outputs = [result.re].into_iter().chain(result.im).collect();
        Ok(builder.epilogue)
    }

    /// The real value of an expression that has no sum, as an operator takes it whose output is of
    /// type `output`. Integers stay whole unless it needs a `float`.
    pub fn source(terms: &Terms, output: ElementType, float: bool) -> Result<Self> {
        let mut builder = Builder::new(I32, output, terms);
        let none = builder.epilogue.formula.leaf(Leaf::Constant(0), I32);
        let Number { re, im } = builder.expression(none.into(), &terms.expression)?;
        ensure!(
            im.is_none(),
            InvalidProblem,
            "rows of complex numbers cannot be reduced or normalized: take their re() or im()"
        );
        let formula = &mut builder.epilogue.formula;
        formula.outputs = vec![if float { formula.cast(re, builder.float) } else { re }];
        Ok(builder.epilogue)
    }

    /// A [source](Self::source) that is one tensor, one position or one number.
    pub fn of_term(term: Term, output: ElementType) -> Result<Self> {
        Self::source(&Terms { expression: vec![term], ..Terms::default() }, output, false)
    }
}

impl Builder {
    fn new(accumulator: ElementType, output: ElementType, terms: &Terms) -> Self {
        let mut types = terms.types().chain([accumulator, output]);
        let float = if types.any(|ty| ty.real() == F64) { F64 } else { F32 };
        Self { epilogue: Epilogue::empty(accumulator), float, edition: terms.edition }
    }

    /// Adds steps that [`Edition::First`] lacks. They weigh nothing, as a tuning file's classes
    /// go by that edition's weights.
    pub fn correction<T>(&mut self, steps: impl FnOnce(&mut Self) -> T) -> Option<T> {
        (self.edition != Edition::First).then(|| {
            let (weight, result) = (self.epilogue.formula.weight(), steps(self));
            self.epilogue.formula.discount(weight);
            result
        })
    }

    fn expression(&mut self, accumulator: Number, terms: &[Term]) -> Result<Number> {
        let mut numbers = Vec::with_capacity(terms.len());
        let is_read = |index| {
            let reads = |term: &Term| match *term {
                Term::Apply(Function::Save, [value, ..]) => value == index,
                Term::Apply(_, of) => of.contains(&index),
                _ => false,
            };
            index + 1 == terms.len() || terms.iter().any(reads)
        };
        for (index, &term) in terms.iter().enumerate() {
            numbers.push(match term {
                Term::Accumulator => accumulator,
                Term::Tensor(operand) if is_read(index) => self.input(operand, false),
                // It is only saved to, so its number is never used.
                Term::Tensor(_) => accumulator,
                Term::Position(axis) => {
                    let own = self.epilogue.formula.leaf(Leaf::Position(axis), I32);
                    let first = self.scalar(Argument::Origin { axis, first: 0 }, I32, 1);
                    self.apply(Operator::Add, [own, first.re]).into()
                }
                Term::Apply(Function::Save, [value, to, _]) => {
                    let Term::Tensor(to) = terms[to] else {
                        unreachable!("only tensors are saved to")
                    };
                    self.save(numbers[value], to)?
                }
                Term::Literal(index, kind) => {
                    let ty = if kind == Literal::Integer { I32 } else { self.float };
                    self.scalar(
                        Argument::Literal(index),
                        ty,
                        1 + usize::from(kind == Literal::Complex),
                    )
                }
                Term::Apply(function, of) => self.call(function, of.map(|i| numbers[i]))?,
            });
        }
        Ok(numbers.pop().unwrap_or(accumulator))
    }

    fn save(&mut self, x: Number, to: Operand) -> Result<Number> {
        ensure!(
            to.slot != Slot::D,
            InvalidLayout,
            "a saved value overlaps D: give it its own memory"
        );
        let (stored, index) =
            (self.store(x, to.ty, Rounding::NearestEven)?, self.tensor(to, false));
        self.epilogue.inputs[index].written = true;
        let parts = (0..).zip([stored.re].into_iter().chain(stored.im));
        self.epilogue.formula.saves.extend(parts.map(|(part, value)| Save { index, part, value }));
        Ok(x)
    }

    pub fn call(
        &mut self,
        function: Function,
        operands @ [x, y, z]: [Number; 3],
    ) -> Result<Number> {
        Ok(match function {
            Function::Add => self.partwise(Operator::Add, x, y),
            Function::Sub => self.partwise(Operator::Sub, x, y),
            Function::Mul => self.multiply(x, y),
            Function::Div => self.divide(x, y),
            Function::Neg => x.map(|part| self.apply(Operator::Neg, [part])),
            Function::Re => x.re.into(),
            Function::Im => self.imaginary(x).into(),
            Function::Conj => self.conjugate(x),
            Function::Cast(ty) => self.store(x, ty, Rounding::NearestEven)?.map(|part| {
                if ty == ty.widened() { part } else { self.apply(Operator::Round(ty), [part]) }
            }),
            Function::Select if x.im.is_none() => {
                // Passing over a condition that is zero suits floats too.
                let zero = self.constant(0, x.re);
                let is_zero = self.binary(Operator::Equal, x.re, zero);
                self.choose(is_zero, z, y)
            }
            _ => {
                ensure!(
                    operands.iter().all(|operand| operand.im.is_none()),
                    InvalidProblem,
                    "the epilogue applies {function:?} to a complex number: take its re() or im()"
                );
                self.call_real(function, x.re, y.re).into()
            }
        })
    }

    fn call_real(&mut self, function: Function, x: Value, y: Value) -> Value {
        let mut on_float = |operator| {
            let x = self.epilogue.formula.cast(x, self.float);
            self.apply(operator, [x])
        };
        match function {
            Function::Exp => on_float(Operator::Exp),
            Function::Sqrt => on_float(Operator::Sqrt),
            Function::Rsqrt => {
                let root = on_float(Operator::Sqrt);
                let one = self.constant(1, root);
                self.apply(Operator::Div, [one, root])
            }
            Function::Ln => on_float(Operator::Ln),
            Function::Sin => on_float(Operator::Sin),
            Function::Cos => on_float(Operator::Cos),
            Function::Pow => {
                let operands = [x, y].map(|x| self.epilogue.formula.cast(x, self.float));
                self.apply(Operator::Pow, operands)
            }
            Function::Activation(f) if f != Activation::Relu => on_float(Operator::Activation(f)),
            Function::Activation(relu) => self.apply(Operator::Activation(relu), [x]),
            Function::Abs => self.apply(Operator::Abs, [x]),
            Function::Less => self.binary(Operator::Less, x, y),
            Function::LessEqual => self.binary(Operator::LessEqual, x, y),
            Function::Equal => self.binary(Operator::Equal, x, y),
            Function::NotEqual => {
                let equal = self.binary(Operator::Equal, x, y);
                let one = self.constant(1, equal);
                self.apply(Operator::Sub, [one, equal])
            }
            _ => {
                let extreme = self.extreme(function, x, y);
                let formula = &self.epilogue.formula;
                // A number that is NaN sets no bound.
                if formula.ty(y) == I32 || formula.is_scalar(y) {
                    return extreme;
                }
                let keeping_nan = |this: &mut Self| {
                    let is_number = this.apply(Operator::Equal, [y, y]);
                    this.select(is_number, extreme, y)
                };
                self.correction(keeping_nan).unwrap_or(extreme)
            }
        }
    }

    /// The `Min` or the `Max`, which is `x` if either is NaN.
    fn extreme(&mut self, function: Function, x: Value, y: Value) -> Value {
        let [low, high] = if function == Function::Min { [y, x] } else { [x, y] };
        let takes_y = self.binary(Operator::Less, low, high);
        self.select(takes_y, y, x)
    }

    pub fn choose(&mut self, flag: Value, then: Number, otherwise: Number) -> Number {
        self.zip(then, otherwise, |this, then, otherwise| this.select(flag, then, otherwise))
    }

    pub fn store(&mut self, x: Number, ty: ElementType, rounding: Rounding) -> Result<Number> {
        ensure!(
            ty.is_complex() || x.im.is_none(),
            InvalidProblem,
            "a complex result does not fit in {ty}: use a complex type, or an epilogue with re()"
        );
        let x = Number { im: ty.is_complex().then(|| self.imaginary(x)), ..x };
        Ok(x.map(|part| self.epilogue.formula.stored_as(part, ty.real(), rounding)))
    }

    pub fn multiply(&mut self, x: Number, y: Number) -> Number {
        let mut times = |x, y| self.binary(Operator::Mul, x, y);
        match (x.im, y.im) {
            (None, _) => y.map(|part| times(x.re, part)),
            (_, None) => x.map(|part| times(part, y.re)),
            (Some(x_im), Some(y_im)) => {
                let re = [times(x.re, y.re), times(x_im, y_im)];
                let im = [times(x.re, y_im), times(x_im, y.re)];
                Number {
                    re: self.apply(Operator::Sub, re),
                    im: Some(self.apply(Operator::Add, im)),
                }
            }
        }
    }

    fn divide(&mut self, x: Number, y: Number) -> Number {
        let Some(im) = y.im else {
            let divisor = self.epilogue.formula.cast(y.re, self.float);
            return x.map(|part| self.binary(Operator::Div, part, divisor));
        };
        // Scaled to about 1, the divisor's square cannot overflow.
        let [re, im] = [y.re, im].map(|part| self.apply(Operator::Abs, [part]));
        let size = self.extreme(Function::Max, re, im).into();
        let unit = self.divide(y, size);
        let conjugate = self.conjugate(unit);
        let [x, y] = [x, y].map(|number| self.multiply(number, conjugate));
        self.divide(x, y.re.into())
    }

    fn conjugate(&mut self, x: Number) -> Number {
        Number { im: x.im.map(|im| self.apply(Operator::Neg, [im])), ..x }
    }

    pub fn partwise(&mut self, operator: Operator, x: Number, y: Number) -> Number {
        self.zip(x, y, |this, x, y| this.binary(operator, x, y))
    }

    fn zip(
        &mut self,
        x: Number,
        y: Number,
        f: impl Fn(&mut Self, Value, Value) -> Value,
    ) -> Number {
        let im = x.im.or(y.im).map(|_| {
            let (x, y) = (self.imaginary(x), self.imaginary(y));
            f(self, x, y)
        });
        Number { re: f(self, x.re, y.re), im }
    }

    fn imaginary(&mut self, x: Number) -> Value {
        x.im.unwrap_or_else(|| self.constant(0, x.re))
    }

    fn binary(&mut self, operator: Operator, x: Value, y: Value) -> Value {
        let operands = self.promoted([x, y]);
        self.apply(operator, operands)
    }

    fn select(&mut self, flag: Value, then: Value, otherwise: Value) -> Value {
        let [then, otherwise] = self.promoted([then, otherwise]);
        self.apply(Operator::Select, [flag, then, otherwise])
    }

    fn promoted(&mut self, values: [Value; 2]) -> [Value; 2] {
        let formula = &mut self.epilogue.formula;
        let ty = if values.iter().all(|&x| formula.ty(x) == I32) { I32 } else { self.float };
        values.map(|value| formula.cast(value, ty))
    }

    pub fn apply<const N: usize>(&mut self, operator: Operator, operands: [Value; N]) -> Value {
        self.epilogue.formula.apply(operator, operands)
    }

    pub fn constant(&mut self, value: i32, like: Value) -> Value {
        let formula = &mut self.epilogue.formula;
        formula.leaf(Leaf::Constant(value), formula.ty(like))
    }

    pub fn scalar(&mut self, argument: Argument, ty: ElementType, parts: usize) -> Number {
        let Epilogue { formula, scalars, .. } = &mut self.epilogue;
        Number::from_parts(parts, |part| {
            scalars.push(ScalarInput { argument, part, ty });
            formula.leaf(Leaf::Scalar(scalars.len() - 1), ty)
        })
    }

    pub fn input(&mut self, operand: Operand, guarded: bool) -> Number {
        let index = self.tensor(operand, guarded);
        let part = |part| self.epilogue.formula.leaf(Leaf::Input { index, part }, operand.ty);
        Number::from_parts(operand.ty.parts(), part)
    }

    /// Its place among the epilogue's tensors.
    fn tensor(&mut self, operand: Operand, guarded: bool) -> usize {
        let inputs = &mut self.epilogue.inputs;
        let known = inputs.iter().position(|x| (x.operand, x.guarded) == (operand, guarded));
        known.unwrap_or_else(|| {
            inputs.push(Input { guarded, ..operand.into() });
            inputs.len() - 1
        })
    }
}
