//! From a product's description to what planning and binding take.

use super::Gemm;
use crate::{
    api::{
        expr::Expr,
        rows::{chosen, reduce::Reduction, results},
        storage::Dynamic,
        view::View,
    },
    base::{
        error::{Result, ensure, error},
        layout::{COLUMN, Layout},
        numeric::ElementType::{F32, F64, I32},
        operand::{Operand, Slot},
        quantized::FP8_BLOCK,
    },
    codegen::epilogue::{Edition, Epilogue, Function, Literal, Scales, Term, Terms},
    ops::{
        gemm::{Problem, Weights},
        rows::Folded,
    },
};

impl<'a> Gemm<'a> {
    /// The operand in `slot`, if there is one.
    pub(crate) fn view(&self, slot: Slot, d: View<'a, Dynamic>) -> Option<View<'a, Dynamic>> {
        match slot {
            Slot::A => Some(self.a),
            Slot::B => Some(self.b),
            Slot::C => self.c,
            Slot::Bias => self.bias,
            Slot::D => Some(d),
            Slot::Loaded(index) => self.expression.as_ref()?.tensors().nth(index),
            Slot::Indices => self.indices,
            Slot::Order => Some(self.weights?.order()?.erased()),
            Slot::Scales => self.a_scales,
            Slot::Ends => self.ends,
            Slot::Gathered => self.gathered,
            Slot::Scattered => self.scattered,
            _ => None,
        }
    }

    /// The slots that it writes beside D.
    pub(super) fn written(&self) -> Vec<Slot> {
        let saved = self.expression.iter().flat_map(Expr::saved).map(Slot::Loaded);
        saved.chain(self.indices.map(|_| Slot::Indices)).collect()
    }

    pub(crate) fn scales(&self) -> Scales {
        let [alpha, beta] = [self.alpha, self.beta].map(|scale| scale.unwrap_or(1.0.into()));
        let literals = self.expression.iter().flat_map(Expr::literals);
        // What a mean is divided by comes last.
        let count = self
            .reduction
            .map(|(_, kept)| (self.sizes()[usize::from(kept != COLUMN)] as f64).into());
        Scales { alpha, beta, literals: literals.chain(count).collect() }
    }

    /// D's rows and columns.
    fn sizes(&self) -> [usize; 2] {
        let stacked = self.weights.and(self.group_count()).unwrap_or(1).max(1);
        [self.rows(), self.b.extents()[2] / stacked / (1 + usize::from(self.gated))]
    }

    pub(crate) fn problem(&self, d: View<'a, Dynamic>) -> Result<Problem> {
        self.problem_in(Edition::Current, d)
    }

    pub(crate) fn problem_in(&self, edition: Edition, d: View<'a, Dynamic>) -> Result<Problem> {
        let operand = |slot| {
            let view = self.view(slot, d).ok_or_else(|| error!(Internal, "{slot} is missing"))?;
            view.operand(slot, d)
        };
        let is_complex = self.a.ty.is_complex();
        ensure!(
            is_complex
                || d.ty.is_complex()
                || self.alpha.iter().chain(&self.beta).all(|x| x.im == 0.0),
            InvalidProblem,
            "alpha or beta has an imaginary part, but the factors and D are real"
        );
        let c = self.c.map(|_| Slot::C).or(self.beta.map(|_| Slot::D));
        let terms = Terms {
            scaled: self.alpha.is_some(),
            c: c.map(operand).transpose()?,
            bias: self.bias.map(|_| operand(Slot::Bias)).transpose()?,
            activation: self.activation,
            gated: self.gated,
            expression: self
                .expression
                .as_ref()
                .map_or(Ok(vec![]), |x| x.terms(edition, operand))?,
            rounding: self.rounding,
            edition,
            ..Terms::default()
        };
        let mut operands = [operand(Slot::A)?, operand(Slot::B)?, operand(Slot::D)?];
        let (mut stored, weights) = (operands[1].t(), self.weights(operand)?);
        if let Some(weights) = self.weights {
            let mut layout = Layout::row_major(weights.extents());
            if let Some(groups) = self.group_count() {
                (stored.layout, layout) =
                    (stacked(stored.layout, groups)?, stacked(layout, groups)?);
            }
            let [groups, n, _] = layout.extents;
            ensure!(
                self.a_scales.is_none() || groups <= 1 || n.is_multiple_of(FP8_BLOCK),
                InvalidProblem,
                "each group must have whole blocks of {FP8_BLOCK} rows of the weights, not {n} rows"
            );
            let layout = layout.t();
            operands[1] = Operand { slot: Slot::B, ty: self.a.ty, layout };
        }
        let conjugates = self.conjugates.map(|wanted| wanted && is_complex);
        let plain = |operands, terms| {
            Ok(Problem { conjugates, ..Problem::new(operands, terms, self.precision)? })
        };
        let new = |operands, terms| self.irregular(operands, terms, operand, plain);
        let indices = self.indices.map(|_| operand(Slot::Indices)).transpose()?;
        let problem = match self.reduction {
            Some(reduction) => self.reduced(reduction, (operands, indices), terms, new),
            None if indices.is_none() => new(operands, terms),
            None => Err(error!(InvalidProblem, "only a reduction has indices to store")),
        }?;
        let problem =
            if self.is_batch_invariant { problem.into_batch_invariant()? } else { problem };
        match weights {
            Some(weights) => problem.with_weights(stored, weights),
            None => {
                Ok(problem.with_bytes_as_weights().filter(|x| self.may_run(x)).unwrap_or(problem))
            }
        }
    }

    fn weights(&self, operand: impl Fn(Slot) -> Result<Operand>) -> Result<Option<Weights>> {
        let Some(own) = self.weights else {
            ensure!(
                self.a_scales.is_none(),
                InvalidProblem,
                "A can have scales only by quantised weights"
            );
            return Ok(None);
        };
        let ([n, k], a) = (own.extents(), self.a.shape());
        ensure!(
            self.a.extents()[2] == k,
            InvalidProblem,
            "A is {a} but the weights are {n}x{k}: their rows must be equally long"
        );
        Ok(Some(Weights {
            packing: own.packing,
            order: own.order().map(|_| operand(Slot::Order)).transpose()?,
            a_scales: self.a_scales.map(|_| operand(Slot::Scales)).transpose()?,
        }))
    }

    /// Whether the kernel or the family that was asked for, if any, takes the factors of `problem`.
    fn may_run(&self, problem: &Problem) -> bool {
        let runtime = &self.a.storage.device.runtime;
        (self.constraints.kernel.is_none() && runtime.family.is_none())
            || runtime.select(problem, self.constraints).is_ok()
    }

    /// The problem whose third operand takes a reduction of D. `new` makes one that stores D.
    fn reduced(
        &self,
        (reduction, kept): (Reduction, usize),
        ([a, b, output], indices): ([Operand; 3], Option<Operand>),
        terms: Terms,
        new: impl Fn([Operand; 3], Terms) -> Result<Problem>,
    ) -> Result<Problem> {
        ensure!(
            !terms.reads_output(),
            InvalidProblem,
            "a D that is reduced has no previous value: give C a tensor, or load one"
        );
        ensure!(!(self.gated && kept == COLUMN), NotSupported, "a gated product reduces only rows");
        let ty = if terms.types().chain([a.ty, b.ty, output.ty]).any(|ty| ty.real() == F64) {
            F64
        } else if [a, b, output].iter().any(|x| x.ty.is_float()) || reduction == Reduction::Mean {
            F32
        } else {
            I32
        };
        let batch = if self.ends.is_some() {
            self.a.shape()
        } else {
            self.a.shape().joined(self.b.shape())
        };
        let layout = Layout::row_major(batch.with_matrix(self.sizes()));
        let d = Operand { slot: Slot::D, ty, layout };
        let problem = new([a, b, d], Terms { rounding: Default::default(), ..terms })?;
        let shape = if kept == COLUMN { layout.t() } else { layout }.shape();
        let turns = kept == COLUMN && self.weights.is_none() && problem.can_turn();
        let mut problem = if turns { problem.transposed() } else { problem };
        problem.reduces_columns = kept == COLUMN && !turns;
        if self.ends.is_none() {
            problem.d.layout = Layout::row_major(problem.d.layout.extents);
        }

        let mut expression = vec![Term::Accumulator];
        if reduction == Reduction::Mean {
            let count = Term::Literal(self.scales().literals.len() - 1, Literal::Float);
            expression.extend([count, Term::Apply(Function::Div, [0, 1, 1])]);
        }
        let terms = Terms { expression, rounding: self.rounding, ..Terms::default() };
        output.check_output("the output")?;
        indices.iter().try_for_each(|indices| indices.check_output("the output of indices"))?;
        problem.reduction = Some(Folded {
            fold: reduction.fold(shape, indices.is_some())?,
            ranks: 1,
            values: Some(results(output, "the output", shape, 1)?),
            indices: indices.map(|indices| chosen(indices, shape, 1)).transpose()?,
            epilogue: Epilogue::new(ty, output.ty, &terms)?,
        });
        Ok(problem)
    }
}

/// The rows of a matrix, as a batch of so many.
fn stacked(layout: Layout, groups: usize) -> Result<Layout> {
    let [_, rows, columns] = layout.extents;
    ensure!(
        rows.is_multiple_of(groups),
        InvalidProblem,
        "the weights' {rows} rows cannot be shared equally among {groups} groups"
    );
    layout.reshape([groups, rows / groups.max(1), columns].into())
}
