//! Which tile takes a problem, and in how many slices of its keys.

use super::{
    Attending,
    cuda::PAGED_BOX,
    schedule::{depth, is_aligned, packing, work_per_key},
    tiles::{shipped, takes_cap, takes_mask, uses_tma},
};
use crate::{
    base::{
        caps::Caps,
        error::{Result, ensure, error},
        layout::ROW,
        operand::Operand,
    },
    ops::gemm::{Constraints, Family, Kernel, SplitK, Way, preference},
};

const MOST_SLICES: usize = 256;

// Times are in that of one score of `mma.sync` at a width of 128. They are estimates, and not fitted.
/// To bring a key from the cache, and from memory.
const CACHED: f64 = 48.0;
const UNCACHED: f64 = 128.0;
/// As many keys as a block's start and end take.
const OVERHEAD: f64 = 160.0;
/// The dispatch that merges slices, and each row that is stored for it.
const MERGE: f64 = 17_000.0;
const PARTIAL_ROW: f64 = 300.0;

/// The tiles that can take it: those of the family that was asked for, or else of the best that has any.
pub(crate) fn candidates(
    problem: &Attending,
    only: Option<Family>,
    caps: &Caps,
) -> Result<Vec<Kernel>> {
    let (ty, width) = (problem.q.ty, problem.widths()[0].max(problem.widths()[1]));
    let of = |family| {
        let mut kernels = shipped(family, ty, width, caps);
        kernels.retain(|&kernel| !uses_tma(kernel) || suits_tma(problem));
        kernels.retain(|&kernel| problem.mask.is_none() || takes_mask(kernel));
        kernels.retain(|&kernel| !problem.features().caps || takes_cap(kernel));
        Some(kernels).filter(|kernels| !kernels.is_empty())
    };
    let found = match only {
        // Those are for the shapes of products.
        Some(family) if family.streams() => of(plain_family(caps)),
        Some(family) => of(family),
        None if caps.imitates_tensor_cores => of(plain_family(caps)),
        None => preference(caps).iter().copied().find_map(of),
    };
    found.ok_or_else(|| {
        let family = only.map_or("this device".into(), |family| format!("{family} on this device"));
        error!(NotSupported, "{family} has no attention for {ty} heads of {width}")
    })
}

/// The one that takes every type on this backend.
pub(crate) fn plain_family(caps: &Caps) -> Family {
    preference(caps).last().copied().unwrap_or(Family::Cpu)
}

fn suits_tma(problem: &Attending) -> bool {
    let has_lines = |operand @ Operand { ty, layout, .. }: Operand| {
        is_aligned(operand)
            && (layout.strides[ROW] > 0 || layout.extents[ROW] == 1 || layout.is_empty())
            && ty.bytes(layout.span()) as u64 >> 40 == 0
    };
    [problem.q, problem.k, problem.v].into_iter().all(has_lines)
        && (problem.indices.pages.is_none()
            || problem.pages()[1].is_multiple_of(PAGED_BOX as usize))
}

/// Each way that it could run, the most promising first.
pub(crate) fn rank(problem: &Attending, constraints: Constraints, caps: &Caps) -> Result<Vec<Way>> {
    let Constraints { family, kernel, split, .. } = constraints;
    let mut kernels = candidates(problem, kernel.map(|kernel| kernel.family).or(family), caps)?;
    if let Some(named) = kernel {
        let only = family.unwrap_or(named.family);
        ensure!(
            only == named.family,
            NotSupported,
            "the device was opened for {only}, not {named}"
        );
        let names: Vec<_> = kernels.iter().map(Kernel::to_string).collect();
        let names = names.join(", ");
        ensure!(
            kernels.contains(&named),
            NotSupported,
            "{named} cannot take this: only {names} can"
        );
        kernels = vec![named];
    }
    ensure!(
        split.is_none_or(|x| x.slices() > 0),
        InvalidProblem,
        "keys cannot be cut into 0 slices"
    );
    let mut ways = vec![];
    for kernel in kernels {
        let model = Model::new(problem, kernel, caps);
        let mut counts = match split {
            Some(split) => vec![split.slices() as usize],
            None => (0..=4).map(|waves| waves * model.slots / model.blocks).collect(),
        };
        counts.iter_mut().for_each(|count| *count = (*count).min(model.most).max(model.least));
        counts.dedup();
        ways.extend(counts.into_iter().map(|slices| (model.time(slices), kernel, slices as u32)));
    }
    ways.sort_by(|a, b| a.0.total_cmp(&b.0));
    Ok(ways
        .into_iter()
        .map(|(_, kernel, slices)| Way { kernel, split: SplitK::Parallel(slices) })
        .collect())
}

/// How many blocks it takes to keep a processor busy.
pub(super) fn resident(kernel: Kernel) -> usize {
    match kernel.family {
        Family::Cpu => 1,
        _ if kernel.stages > 1 => 1,
        Family::WgslSimt => 4,
        Family::WgslCoop if kernel.block[2] > 64 => 1,
        Family::WgslCoop => 2,
        _ if kernel.block[0] == 16 => 4,
        _ => 2,
    }
}

struct Model {
    kernel: Kernel,
    /// Before any split, and how many run at once.
    blocks: usize,
    slots: usize,
    /// What a block sees on average, and the time of each.
    keys: usize,
    per_key: f64,
    /// The bounds on the slices.
    least: usize,
    most: usize,
}

impl Model {
    fn new(problem: &Attending, kernel: Kernel, caps: &Caps) -> Self {
        let ([_, heads, all_queries], [m, n, _]) =
            (problem.extents(), kernel.block.map(|x| x as usize));
        let (features, sequences) = (problem.features(), problem.sequences().max(1));
        let each = |all: usize, is_packed| if is_packed { all.div_ceil(sequences) } else { all };
        let (queries, keys) = (
            each(all_queries, features.packed_queries),
            each(problem.keys(), features.packed_keys),
        );
        let (packing, [left, right]) = (packing(problem, kernel), problem.window);
        let (tiles, within) = ((queries * packing).div_ceil(m).max(1), queries.min(m / packing));
        let hidden = queries.min(keys).saturating_sub(right + within) / 2;
        let per_score = match kernel.family {
            _ if uses_tma(kernel) => 0.5,
            Family::Cpu | Family::CudaSimt | Family::WgslSimt => 12.0,
            Family::WgslCoop => 2.0,
            // A warp of few rows waits for shared memory.
            _ if kernel.warp[0] == 16 => 1.25,
            _ => 1.0,
        };
        let readers = tiles * problem.group() / packing;
        let longest = depth(kernel, problem.keys_seen(), 1) as u64 * work_per_key(kernel);
        let least = longest.div_ceil(caps.submission_work / u64::from(caps.processors)) as usize;
        Self {
            kernel,
            blocks: (sequences * heads / packing).saturating_mul(tiles).max(1),
            slots: caps.processors as usize * resident(kernel),
            keys: (keys - hidden).min((left + right).saturating_add(within)),
            per_key: per_score * m as f64 + CACHED + UNCACHED / readers.max(1) as f64,
            least: least.clamp(1, MOST_SLICES),
            most: problem.keys_seen().div_ceil(n).min(MOST_SLICES),
        }
    }

    fn time(&self, slices: usize) -> f64 {
        let [m, n, width] = self.kernel.block;
        let keys = self.keys.div_ceil(slices).next_multiple_of(n as usize) as f64;
        let (merge, stores) = match slices {
            1 => (0.0, 0.0),
            _ => (MERGE * 128.0 / f64::from(width), PARTIAL_ROW * f64::from(m)),
        };
        let waves = self.blocks.saturating_mul(slices).div_ceil(self.slots);
        (waves * resident(self.kernel)) as f64 * ((keys + OVERHEAD) * self.per_key + stores) + merge
    }
}
