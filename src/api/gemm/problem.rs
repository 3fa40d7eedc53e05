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
    },
    codegen::epilogue::{Edition, Epilogue, Function, Literal, Scales, Term, Terms},
    ops::{gemm::Problem, rows::Folded},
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
            Slot::Workspace(_) | Slot::Turns => None,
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
        [self.a.extents()[1], self.b.extents()[2] / (1 + usize::from(self.gated))]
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
        };
        let operands = [operand(Slot::A)?, operand(Slot::B)?, operand(Slot::D)?];
        let conjugates = self.conjugates.map(|wanted| wanted && is_complex);
        let new = |operands, terms| {
            Ok(Problem { conjugates, ..Problem::new(operands, terms, self.precision)? })
        };
        let indices = self.indices.map(|_| operand(Slot::Indices)).transpose()?;
        let Some(reduction) = self.reduction else {
            ensure!(indices.is_none(), InvalidProblem, "only a reduction has indices to store");
            return new(operands, terms);
        };
        self.reduced(reduction, (operands, indices), terms, new)
    }

    /// The problem whose third operand takes a reduction of D. `new` makes one that stores D.
    fn reduced(
        &self,
        (reduction, kept): (Reduction, usize),
        ([a, b, output], indices): ([Operand; 3], Option<Operand>),
        mut terms: Terms,
        new: impl Fn([Operand; 3], Terms) -> Result<Problem>,
    ) -> Result<Problem> {
        ensure!(
            terms.operands_mut().all(|operand| operand.slot != Slot::D),
            InvalidProblem,
            "a D that is reduced has no previous value: give C a tensor, or load one"
        );
        ensure!(!(self.gated && kept == COLUMN), NotSupported, "a gated product reduces only rows");
        let ty = if terms.types().chain([a.ty, output.ty]).any(|ty| ty.real() == F64) {
            F64
        } else if a.ty.is_float() || output.ty.is_float() || reduction == Reduction::Mean {
            F32
        } else {
            I32
        };
        let layout =
            Layout::row_major(self.a.shape().joined(self.b.shape()).with_matrix(self.sizes()));
        let d = Operand { slot: Slot::D, ty, layout };
        let problem = new([a, b, d], Terms { rounding: Default::default(), ..terms })?;
        let (mut problem, shape) = match kept {
            COLUMN => (problem.transposed(), layout.t().shape()),
            _ => (problem, layout.shape()),
        };
        problem.d.layout = Layout::row_major(problem.d.layout.extents);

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
