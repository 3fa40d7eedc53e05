//! Which kernel solves a problem: of the best family that can, and of those that suit its shape or
//! layout, the kernel and split of least estimated time.

use std::cmp::Ordering;

use super::{
    Factors, Family, Kernel, Multiply, Precision, Problem, SplitK, cost::Model,
    invariant::keep_one_order, staging::copied_bytes,
};
use crate::{
    base::{
        caps::{Api, Caps},
        error::{Result, ensure, error},
        operand::Operand,
    },
    codegen::{tile::Major, wgsl},
    ops::Schedule,
};

/// A frugal product that must copy its factors does so in pieces of this size.
const FRUGAL_BYTES: usize = 8 << 20;
/// For a matrix of up to 2²⁷ multiply-adds, doing without tensor cores may cost less than a copy for
/// them.
const SMALL_WORK_BITS: u32 = 27;
/// In a shorter sum, plain `f32` rounds so little that a split would more than double its error.
const SHORTEST_SPLIT: usize = 64;

/// What a caller has settled, of all that selection would choose.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Constraints {
    pub family: Option<Family>,
    pub kernel: Option<Kernel>,
    pub split: Option<SplitK>,
    /// Whether to avoid workspace, at any cost in speed.
    pub frugal: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct Choice {
    pub kernel: Kernel,
    pub split: SplitK,
    /// The M, N and K of one multiply instruction.
    pub instruction: [u32; 3],
    pub reason: String,
    frugal: bool,
}

impl Choice {
    pub fn new(way: Way, factors: Factors, caps: &Caps, reason: String) -> Result<Self> {
        let Way { kernel, split } = way;
        let instruction =
            Multiply::plain(kernel, factors, [Major::K; 2], factors.a).instruction(caps)?;
        Ok(Self { kernel, split, instruction, reason, frugal: false })
    }

    pub fn schedule(&self, problem: &Problem, caps: &Caps) -> Result<Schedule> {
        let workspace_bytes = if self.frugal { FRUGAL_BYTES } else { caps.workspace_bytes };
        Schedule::product(
            problem,
            self.kernel,
            self.split,
            &Caps { workspace_bytes, ..caps.clone() },
        )
    }

    pub fn way(&self) -> Way {
        Way { kernel: self.kernel, split: self.split }
    }
}

/// One way to compute a product.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Way {
    pub kernel: Kernel,
    pub split: SplitK,
}

/// The shipped kernels of `family` for these factors on this device, or why there are none.
pub(crate) fn candidates(family: Family, factors: Factors, caps: &Caps) -> Result<Vec<Kernel>> {
    let recipe = family.recipe();
    let taken = recipe.takes(factors);
    recipe.instructions(taken, caps).map_err(|why| why.context(format!("cannot use {family}")))?;
    let mut kernels = recipe.shipped(taken, caps);
    kernels.retain(|&kernel| recipe.check(kernel, factors, caps).is_ok());
    ensure!(!kernels.is_empty(), NotSupported, "no {family} kernel fits this device's limits");
    Ok(kernels)
}

/// The best way within `constraints`. `candidates` is [`candidates`], or a cache of it.
pub(crate) fn select(
    problem: &Problem,
    caps: &Caps,
    constraints: Constraints,
    candidates: impl Fn(Family, Factors) -> Result<Vec<Kernel>>,
) -> Result<Choice> {
    let (Constraints { family, kernel, split, frugal }, factors) = (constraints, problem.factors());
    for Operand { slot, ty, .. } in problem.tensors().chain([problem.d]) {
        wgsl::check_type(ty, caps).map_err(|why| why.context(slot))?;
    }
    let slices = split.map_or(1, SplitK::slices);
    ensure!(slices > 0, InvalidProblem, "K cannot be split into 0 slices: 1 is no split");
    if let Some(kernel) = kernel {
        let only = family.unwrap_or(kernel.family);
        ensure!(
            only == kernel.family,
            NotSupported,
            "the device was opened for {only}, not {kernel}"
        );
        check_order(only, problem)?;
        check_im2col(kernel, problem)?;
        if !candidates(only, factors).is_ok_and(|shipped| shipped.contains(&kernel)) {
            only.recipe().check(kernel, factors, caps)?;
        }
        let way = Way { kernel, split: split.unwrap_or(SplitK::NONE) };
        return Ok(Choice {
            frugal,
            ..Choice::new(way, factors, caps, "asked for by name".into())?
        });
    }

    let kernels = eligible(problem, caps, constraints, Reach::Best, candidates)?;
    let best = estimates(problem, caps, constraints, &kernels).into_iter().min_by(by_time);
    let (_, way) = best.ok_or_else(|| error!(Internal, "no kernel to choose from"))?;
    let why = match (family, frugal) {
        (Some(_), _) => " in the family asked for",
        (None, true) => " that need little workspace",
        (None, false) => "",
    };
    let reason =
        format!("the least estimated time of {} kernels for {factors}{why}", kernels.len());
    Ok(Choice { frugal, ..Choice::new(way, factors, caps, reason)? })
}

fn check_order(family: Family, problem: &Problem) -> Result<()> {
    ensure!(
        family.takes_irregular() || !problem.irregular.kind().is_any(),
        NotSupported,
        "cannot use {family}: it takes no groups, indices or triangle"
    );
    Ok(())
}

fn check_im2col(kernel: Kernel, problem: &Problem) -> Result<()> {
    let check = problem.im2col.map_or(Ok(()), |a| kernel.family.recipe().check_im2col(kernel, &a));
    check.map_err(|why| why.context(format!("cannot use {kernel}")))
}

/// Those of a family's `shipped` kernels that suit the rows of `problem`, in the forms that do.
pub(crate) fn suited(
    family: Family,
    mut shipped: Vec<Kernel>,
    problem: &Problem,
) -> Result<Vec<Kernel>> {
    check_order(family, problem)?;
    if !problem.is_dense() {
        shipped.retain(|&kernel| !family.recipe().is_only_for_dense(kernel));
    }
    shipped.retain(|kernel| !kernel.transposed || problem.can_turn());
    if problem.irregular.groups.is_some() {
        return Ok(shipped.into_iter().flat_map(|kernel| family.for_groups(kernel)).collect());
    }
    let Some(im2col) = &problem.im2col else { return Ok(shipped) };
    let mut kernels = family.recipe().for_images(shipped, im2col);
    let first = kernels.first().copied();
    kernels.retain(|&kernel| check_im2col(kernel, problem).is_ok());
    // If none is left, the first says why.
    if let Some(refused) = first.filter(|_| kernels.is_empty()) {
        check_im2col(refused, problem)?;
    }
    Ok(kernels)
}

/// How many families are weighed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Reach {
    /// The best one that the device does not merely imitate, as in selection.
    Best,
    /// The best two, for tuning.
    RunnerUp,
    /// All of them, for when a kernel does not compile.
    All,
}

/// The ways within `reach`, by estimated time.
pub(crate) fn rank(
    problem: &Problem,
    caps: &Caps,
    constraints: Constraints,
    reach: Reach,
    candidates: impl Fn(Family, Factors) -> Result<Vec<Kernel>>,
) -> Result<Vec<Way>> {
    let kernels = eligible(problem, caps, constraints, reach, candidates)?;
    let mut ways = estimates(problem, caps, constraints, &kernels);
    ways.sort_by(by_time);
    Ok(ways.into_iter().map(|(_, way)| way).collect())
}

/// The kernels of the families within `reach` that can serve, and of the special ones that apply.
fn eligible(
    problem: &Problem,
    caps: &Caps,
    Constraints { family, frugal, .. }: Constraints,
    reach: Reach,
    candidates: impl Fn(Family, Factors) -> Result<Vec<Kernel>>,
) -> Result<Vec<Kernel>> {
    let factors = problem.factors();
    let candidates = |family, factors| suited(family, candidates(family, factors)?, problem);
    let families = family.as_ref().map_or(preference(caps), std::slice::from_ref);
    let last = families.len() - 1;
    let extents @ [_, m, n, k] = problem.typical_extents();
    if problem.is_batch_invariant {
        let is_real = |x: &&Family| !x.recipe().is_imitated(factors, caps);
        let best = families.iter().filter(is_real).find_map(|&x| candidates(x, factors).ok());
        let best = best.filter(|_| !is_short_split(factors, k));
        let mut kernels = best.map_or_else(|| candidates(families[last], factors), Ok)?;
        keep_one_order(&mut kernels);
        return Ok(kernels);
    }
    let is_split = factors.precision == Precision::SplitF32;
    let first = if frugal || is_short_split(factors, k) { last } else { 0 };
    let mut wanted = match reach {
        Reach::Best => 1,
        Reach::RunnerUp => 2,
        Reach::All => families.len(),
    };
    let mut kernels = vec![];
    for &family in &families[first..] {
        let is_imitated = family.recipe().is_imitated(factors, caps);
        if wanted > 0
            && !(is_imitated && reach == Reach::Best)
            && let Ok(own) = candidates(family, factors)
        {
            kernels.extend(own);
            wanted -= usize::from(!is_imitated);
        }
    }
    if kernels.is_empty() {
        // The most general family's refusal says the most, and one that is asked for is used.
        return candidates(families[last], factors);
    }
    // Sizes are rounded up to powers of two, so that all of a tuning class is alike.
    let bits = |size: usize| usize::BITS - size.saturating_sub(1).leading_zeros();
    let (best, is_small) = (kernels[0], bits(m) + bits(n) + bits(k) <= SMALL_WORK_BITS);
    let copies = || copied_bytes(&best.orient(problem), best, caps).next().is_some();
    let lacks_simt = kernels.iter().all(|kernel| kernel.family != families[last]);
    // Three products on a consumer card's tensor cores take longer than one without them.
    let competes = is_split || (is_small && copies());
    let simt = (lacks_simt && family.is_none() && competes).then_some(families[last]);
    let is_special = |x: &&Family| {
        // In a very small product, the one step of a skinny kernel beats any copy.
        let is_quick = x.takes_irregular() && simt.is_some() && is_small;
        family.is_none() && (is_quick || x.recipe().specializes_in(extents))
    };
    for family in simt.iter().chain(specialists(caps).iter().filter(is_special)) {
        kernels.extend(candidates(*family, factors).unwrap_or_default());
    }
    Ok(kernels)
}

fn is_short_split(factors: Factors, k: usize) -> bool {
    factors.precision == Precision::SplitF32 && k < SHORTEST_SPLIT
}

/// The time of each kernel with each split that is asked for, or else worth trying.
fn estimates(
    problem: &Problem,
    caps: &Caps,
    Constraints { split, frugal, .. }: Constraints,
    kernels: &[Kernel],
) -> Vec<(f64, Way)> {
    let mut ways = vec![];
    let kind =
        |kernel: &Kernel| (kernel.family, kernel.transposed, problem.gathers_in(*kernel, caps));
    for kernels in kernels.chunk_by(|a, b| kind(a) == kind(b)) {
        let model = Model::new(problem, kernels[0], caps);
        for &kernel in kernels {
            let own = model.splits(kernel).filter(|&own| match own {
                SplitK::NONE => true,
                SplitK::Stream => !frugal,
                _ => !frugal && !problem.is_batch_invariant,
            });
            for split in own.filter(|_| split.is_none()).chain(split) {
                ways.push((model.time(kernel, split), Way { kernel, split }));
            }
        }
    }
    ways
}

fn by_time(a: &(f64, Way), b: &(f64, Way)) -> Ordering {
    a.0.total_cmp(&b.0)
}

/// Best first. The last serves everything that the device can compute.
pub(crate) fn preference(caps: &Caps) -> &'static [Family] {
    use Family::*;
    match caps.api {
        Api::Cpu => &[Cpu],
        Api::Wgsl(_) => &[WgslCoop, WgslSimt],
        Api::Cuda { .. } => &[Sm90, Sm89, Sm80, Sm75, Sm70, CudaSimt],
    }
}

/// The families that are made for particular shapes.
fn specialists(caps: &Caps) -> &'static [Family] {
    use Family::*;
    match caps.api {
        Api::Cpu => &[],
        Api::Wgsl(_) => &[WgslSkinny, WgslTiny],
        Api::Cuda { .. } => &[CudaSkinny, CudaTiny],
    }
}
