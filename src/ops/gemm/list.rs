//! Which of a list of unrelated products share a kernel. Only CUDA's can follow a table of pointers.

use std::collections::HashMap;

use super::{Factors, Family, Kernel, Problem, SplitK, cost::Model, preference, recipe::Style};
use crate::{
    base::{caps::Caps, error::Result},
    ops::{Schedule, Spec},
};

/// A product with so many elements of D for each processor fills a device by itself.
const FILLING: usize = 2 * 128 * 128;

/// For each product that can be a part of a list: its schedule, of one step. Those with equal specs
/// make a dispatch. `candidates` fails for a family that may not be used.
pub(crate) fn listed(
    problems: &[Option<&Problem>],
    caps: &Caps,
    candidates: impl Fn(Family, Factors) -> Result<Vec<Kernel>>,
) -> Vec<Option<Schedule>> {
    let mut schedules = vec![None; problems.len()];
    let suits = |problem: &&Problem| {
        let elements = problem.d.layout.len();
        let is_plain = !problem.irregular.kind().is_any() && problem.weights.is_none();
        is_plain
            && !problem.is_batch_invariant
            && elements < FILLING * caps.processors as usize
            && caps.cuda_arch().is_some()
    };
    // Those whose factors the best family would copy go on to the next.
    for &family in preference(caps) {
        let mut alike = HashMap::<Factors, Vec<(usize, &Problem)>>::new();
        for (index, problem) in problems.iter().enumerate().filter(|x| schedules[x.0].is_none()) {
            let Some(problem) = problem.filter(suits) else { continue };
            alike.entry(problem.factors()).or_default().push((index, problem));
        }
        for (factors, members) in alike {
            let is_tiled = family.recipe().style(factors.uniform()) == Style::Tiled;
            let Some(kernels) = candidates(family, factors).ok().filter(|_| is_tiled) else {
                continue;
            };
            let kernel =
                best_for_all(members.iter().map(|member| member.1).collect(), &kernels, caps);
            for (index, problem) in members {
                let schedule = Schedule::product(problem, kernel, SplitK::NONE, caps);
                schedules[index] = schedule.ok().and_then(Schedule::into_listed);
            }
        }
    }
    schedules
}

/// As for a batch of as much work, of the product that half of that is in smaller ones than.
fn best_for_all(mut problems: Vec<&Problem>, kernels: &[Kernel], caps: &Caps) -> Kernel {
    let work =
        |problem: &Problem| problem.extents().iter().map(|&x| x.max(1) as f64).product::<f64>();
    problems.sort_by(|a, b| work(a).total_cmp(&work(b)));
    let (all, mut passed) = (problems.iter().copied().map(work).sum::<f64>(), 0.0);
    let reaches_half = |problem: &&&Problem| {
        passed += work(problem);
        passed >= all / 2.0
    };
    let typical = *problems.iter().find(reaches_half).unwrap_or(&problems[0]);
    let mut model = Model::new(typical, kernels[0], caps);
    model.extents[0] *= all / work(typical);
    let by_time = |a: &Kernel, b: &Kernel| {
        model.time(*a, SplitK::NONE).total_cmp(&model.time(*b, SplitK::NONE))
    };
    kernels.iter().copied().min_by(by_time).unwrap_or(kernels[0])
}

impl Schedule {
    fn into_listed(mut self) -> Option<Self> {
        let ([Spec::Multiply(spec)], [_]) = (&mut self.specs[..], &self.steps[..]) else {
            return None;
        };
        spec.listed = true;
        Some(self)
    }
}
