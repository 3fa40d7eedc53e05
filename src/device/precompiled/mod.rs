//! Selection among the kernels of a precompiled folder, and what such a folder must hold.

mod reserve;

use std::any::Any;

use super::{Device, Request};
use crate::{
    backend::cuda::{Cuda, Stock},
    error::Result,
    expr::Leaf,
    kernel::{Choice, Family, Reach, Spec, SplitK, Way, Wishes},
    problem::Problem,
};

impl Device {
    pub(super) fn stock(&self) -> Option<&Stock> {
        let backend: &dyn Any = self.backend();
        backend.downcast_ref::<Cuda>()?.stock()
    }

    /// The request for `older`, the same problem in an earlier edition, if the folder can run only that.
    pub(super) fn older_stocked(&self, request: &Request, older: Problem) -> Option<Request> {
        let (stock, older) = (self.stock()?, (older, request.1));
        let is_served = |(problem, wishes): &Request| {
            let choice = self.select(problem, *wishes);
            let schedule = choice.and_then(|x| x.schedule(problem, self.backend().caps()));
            schedule.is_ok_and(|schedule| schedule.specs.iter().all(|spec| stock.serves(spec)))
        };
        let is_needed = older != *request
            && (self.has_compiled(&older) || (!is_served(request) && is_served(&older)));
        is_needed.then_some(older)
    }

    /// `choice` if the folder has its kernels, or else the best way that it has.
    pub(super) fn select_stocked(
        &self,
        problem: &Problem,
        wishes: Wishes,
        choice: Choice,
    ) -> Result<Choice> {
        let Some(stock) = self.stock().filter(|_| wishes.kernel.is_none()) else {
            return Ok(choice);
        };
        // What scheduling refuses, the folder is not to blame for.
        let specs = choice.schedule(problem, self.backend().caps())?.specs;
        if specs.iter().all(|spec| has_made_to_measure(stock, spec)) {
            return Ok(choice);
        }
        let best = self.rank(problem, wishes)?.first().copied();
        let way = best.ok_or_else(|| stock.lacks(&describe(problem, wishes)))?;
        let mut choice = self.choice_of(problem, wishes, way)?;
        let specs = choice.schedule(problem, self.backend().caps())?.specs;
        choice.reason = match specs.iter().all(|spec| has_made_to_measure(stock, spec)) {
            true => "the least estimated time of the precompiled kernels",
            false => "the general kernel, as none was precompiled for these layouts",
        }
        .into();
        Ok(choice)
    }

    /// Those of `ways` that the folder has kernels for, or failing that, the general kernel's.
    pub(super) fn rank_stocked(
        &self,
        problem: &Problem,
        wishes: Wishes,
        mut ways: Vec<Way>,
    ) -> Result<Vec<Way>> {
        let Some(stock) = self.stock() else { return Ok(ways) };
        let all = |way: Way, test: fn(&Stock, &Spec) -> bool| {
            let choice = self.choice_of(problem, wishes, way);
            let schedule = choice.and_then(|x| x.schedule(problem, self.backend().caps()));
            schedule.is_ok_and(|schedule| schedule.specs.iter().all(|spec| test(stock, spec)))
        };
        ways.retain(|&way| all(way, has_made_to_measure));
        if ways.is_empty() && self.0.family.is_none_or(|only| only == Family::CudaSimt) {
            let general = Wishes { family: Some(Family::CudaSimt), ..wishes };
            ways = self.rank_any(problem, general, Reach::All)?;
            ways.retain(|&way| all(way, Stock::serves));
        }
        Ok(ways)
    }
}

/// The cost model holds only for a product's own kernel. A general pass is nearly as fast as any.
fn has_made_to_measure(stock: &Stock, spec: &Spec) -> bool {
    if let Spec::Multiply(_) = spec { stock.has(spec) } else { stock.serves(spec) }
}

/// The types and the epilogue, as in `f16 into f32 with the epilogue relu(add(mul(x, A·B), ..))`.
fn describe(problem: &Problem, wishes: Wishes) -> String {
    let epilogue = &problem.epilogue;
    let result = epilogue.formula.describe(|leaf| match leaf {
        Leaf::Accumulator(_) => "A·B".into(),
        Leaf::Input { index, .. } => {
            let operand = epilogue.inputs[index].operand;
            format!("{}: {}", operand.slot, operand.ty)
        }
        Leaf::Scalar(_) => "scalar".into(),
        Leaf::Constant(value) => value.to_string(),
    });
    let conjugated = if problem.conjugates.contains(&true) { ", conjugated," } else { "" };
    let (factors, output) = (problem.factors(), problem.d.ty);
    let serial = matches!(wishes.split, Some(SplitK::Serial(2..)));
    let split = if serial { ", in serial slices" } else { "" };
    format!("{factors}{conjugated} into {output} with the epilogue {result}{split}")
}
