//! Selection among the kernels of a precompiled folder, and what such a folder must hold.

mod attention;
mod reserve;
mod rows;

use std::any::Any;

use super::{Request, Runtime};
use crate::{
    backend::cuda::{Cuda, Precompiled},
    base::error::Result,
    codegen::formula::Leaf,
    ops::{
        Spec,
        gemm::{Choice, Constraints, Family, Problem, Reach, SplitK, Way},
    },
};

impl Runtime {
    pub(super) fn precompiled(&self) -> Option<&Precompiled> {
        let backend: &dyn Any = self.backend();
        backend.downcast_ref::<Cuda>()?.precompiled()
    }

    /// The request for `older`, the same problem in an earlier edition, if the folder can run only that.
    pub(super) fn older_precompiled(&self, request: &Request, older: Problem) -> Option<Request> {
        let (folder, older) = (self.precompiled()?, (older, request.1));
        let is_served = |(problem, constraints): &Request| {
            let choice = self.select(problem, *constraints);
            let schedule = choice.and_then(|x| x.schedule(problem, self.backend().caps()));
            schedule.is_ok_and(|schedule| schedule.specs.iter().all(|spec| folder.serves(spec)))
        };
        let is_needed = older != *request
            && (self.has_compiled(&older) || (!is_served(request) && is_served(&older)));
        is_needed.then_some(older)
    }

    /// `choice` if the folder has its kernels, or else the best way that it has.
    pub(super) fn select_precompiled(
        &self,
        problem: &Problem,
        constraints: Constraints,
        choice: Choice,
    ) -> Result<Choice> {
        let Some(folder) = self.precompiled().filter(|_| constraints.kernel.is_none()) else {
            return Ok(choice);
        };
        // What scheduling refuses, the folder is not to blame for.
        let specs = choice.schedule(problem, self.backend().caps())?.specs;
        if specs.iter().all(|spec| has_made_to_measure(folder, spec)) {
            return Ok(choice);
        }
        let best = self.rank(problem, constraints)?.first().copied();
        let way = best.ok_or_else(|| folder.lacks(&describe(problem, constraints)))?;
        let mut choice = self.choice_of(problem, constraints, way)?;
        let specs = choice.schedule(problem, self.backend().caps())?.specs;
        choice.reason = match specs.iter().all(|spec| has_made_to_measure(folder, spec)) {
            true => "the least estimated time of the precompiled kernels",
            false => "the general kernel, as none was precompiled for these layouts",
        }
        .into();
        Ok(choice)
    }

    /// Those of `ways` that the folder has kernels for, or failing that, the general kernel's.
    pub(super) fn rank_precompiled(
        &self,
        problem: &Problem,
        constraints: Constraints,
        mut ways: Vec<Way>,
    ) -> Result<Vec<Way>> {
        let Some(folder) = self.precompiled() else { return Ok(ways) };
        let all = |way: Way, test: fn(&Precompiled, &Spec) -> bool| {
            let choice = self.choice_of(problem, constraints, way);
            let schedule = choice.and_then(|x| x.schedule(problem, self.backend().caps()));
            schedule.is_ok_and(|schedule| schedule.specs.iter().all(|spec| test(folder, spec)))
        };
        ways.retain(|&way| all(way, has_made_to_measure));
        if ways.is_empty() && self.family.is_none_or(|only| only == Family::CudaSimt) {
            let general = Constraints { family: Some(Family::CudaSimt), ..constraints };
            ways = self.rank_any(problem, general, Reach::All)?;
            ways.retain(|&way| all(way, Precompiled::serves));
        }
        Ok(ways)
    }
}

/// The cost model holds only for a product's own kernel. A general pass is nearly as fast as any.
fn has_made_to_measure(folder: &Precompiled, spec: &Spec) -> bool {
    if let Spec::Multiply(_) = spec { folder.has(spec) } else { folder.serves(spec) }
}

/// The types and the epilogue, as in `f16 into f32 with the epilogue relu(add(mul(x, A·B), ..))`.
fn describe(problem: &Problem, constraints: Constraints) -> String {
    let epilogue = &problem.epilogue;
    let result = epilogue.formula.describe(|leaf| match leaf {
        Leaf::Accumulator(_) => "A·B".into(),
        Leaf::Input { index, .. } => {
            let operand = epilogue.inputs[index].operand;
            format!("{}: {}", operand.slot, operand.ty)
        }
        Leaf::Scalar(_) => "scalar".into(),
        Leaf::Constant(value) => value.to_string(),
        Leaf::Position(_) => "position".into(),
    });
    let conjugated = if problem.conjugates.contains(&true) { ", conjugated," } else { "" };
    let (factors, output) = (problem.factors(), problem.d.ty);
    let serial = matches!(constraints.split, Some(SplitK::Serial(2..)));
    let split = if serial { ", in serial slices" } else { "" };
    format!("{factors}{conjugated} into {output} with the epilogue {result}{split}")
}
