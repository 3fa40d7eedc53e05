//! Which kernels each problem is run with: by name, and by CUTLASS's filters.

use std::collections::{HashMap, HashSet, hash_map::Entry};

use anyhow::{Result, bail, ensure};
use warptile::{__cli::Case, BackendKind, Device, Kernel};

use super::{
    Problem,
    traits::{OpClass, Traits},
    values::Range,
};

#[derive(clap::Args)]
#[command(next_help_heading = "Kernels", rename_all = "snake_case")]
pub struct Kernels {
    /// Whole names, parts of shipped kernels' names, `all`, or `auto` for the selected one
    /// [default: auto, or all with a filter]
    #[arg(long, alias = "operation_names", value_name = "LIST", value_delimiter = ',')]
    kernels: Vec<String>,
    /// The kind of instruction
    #[arg(long, alias = "opcode-class", value_name = "LIST", value_delimiter = ',')]
    #[arg(ignore_case = true)]
    op_class: Vec<OpClass>,
    /// A block's rows
    #[arg(long, alias = "threadblock-shape::m", value_name = "RANGES", value_delimiter = ',')]
    cta_m: Vec<Range>,
    /// A block's columns
    #[arg(long, alias = "threadblock-shape::n", value_name = "RANGES", value_delimiter = ',')]
    cta_n: Vec<Range>,
    /// A block's step along K
    #[arg(long, alias = "threadblock-shape::k", value_name = "RANGES", value_delimiter = ',')]
    cta_k: Vec<Range>,
    /// Tiles in shared memory
    #[arg(long, alias = "threadblock-stages", value_name = "RANGES", value_delimiter = ',')]
    stages: Vec<Range>,
    /// A block's warps along M
    #[arg(long, alias = "warp-count::m", value_name = "RANGES", value_delimiter = ',')]
    warps_m: Vec<Range>,
    /// Along N
    #[arg(long, alias = "warp-count::n", value_name = "RANGES", value_delimiter = ',')]
    warps_n: Vec<Range>,
    /// Along K
    #[arg(long, alias = "warp-count::k", value_name = "RANGES", value_delimiter = ',')]
    warps_k: Vec<Range>,
    /// The instruction's M
    #[arg(long, alias = "instruction-shape::m", value_name = "RANGES", value_delimiter = ',')]
    inst_m: Vec<Range>,
    /// Its N
    #[arg(long, alias = "instruction-shape::n", value_name = "RANGES", value_delimiter = ',')]
    inst_n: Vec<Range>,
    /// Its K
    #[arg(long, alias = "instruction-shape::k", value_name = "RANGES", value_delimiter = ',')]
    inst_k: Vec<Range>,
    /// Only CUDA kernels written for this compute capability or a later one
    #[arg(long, alias = "minimum-compute-capability", value_name = "NN")]
    min_cc: Option<u32>,
    /// Only CUDA kernels written for this compute capability or an earlier one
    #[arg(long, alias = "maximum-compute-capability", value_name = "NN")]
    max_cc: Option<u32>,
}

/// A problem with its kernels, where `None` leaves the choice to selection.
pub type Job = (Problem, Vec<Option<Kernel>>);

impl Kernels {
    /// Leaves out the problems that no kernel is chosen for. With `all`, that is the default name.
    pub fn assign(&self, problems: Vec<Problem>, device: &Device, all: bool) -> Result<Vec<Job>> {
        if self.min_cc.or(self.max_cc).is_some() && device.info().backend != BackendKind::Cuda {
            note!("--min_cc and --max_cc have no effect: the device is not CUDA's");
        }
        let default = [if all || self.filters() { "all" } else { "auto" }.to_string()];
        let patterns = if self.kernels.is_empty() { &default } else { &self.kernels[..] };
        if self.filters() && patterns.iter().any(|pattern| pattern == "auto") {
            note!("the filters have no effect on --kernels=auto");
        }
        let Some(first) = problems.first().map(|problem| problem.case) else { return Ok(vec![]) };

        let (mut jobs, mut known, mut matched) = (vec![], HashMap::new(), HashSet::new());
        for problem in problems {
            // Sizes have no say in this, and a sweep has many.
            let case = Case::new([1; 4], problem.case.formats, problem.case.precision);
            let chosen = match known.entry((case.formats, case.precision)) {
                Entry::Occupied(entry) => entry.into_mut(),
                Entry::Vacant(entry) => {
                    entry.insert(self.choose(patterns, &case, device, &mut matched))
                }
            };
            if !chosen.is_empty() {
                jobs.push((problem, chosen.clone()));
            }
        }
        let offer = || {
            let shipped = first.candidates(device).unwrap_or_default();
            let names: Vec<String> = shipped.iter().map(Kernel::to_string).collect();
            format!("for {} this device has [{}]", first.formats[0].ty, names.join(", "))
        };
        if let Some(pattern) = patterns.iter().find(|&pattern| !matched.contains(pattern)) {
            bail!(
                "--kernels: {pattern:?} is neither a whole name nor part of a shipped one; {}",
                offer()
            );
        }
        ensure!(!jobs.is_empty(), "no kernel passes the filters; {}", offer());
        Ok(jobs)
    }

    /// Whether --kernels names this shipped kernel, or for `None` the selected one.
    pub fn names(&self, kernel: Option<Kernel>) -> bool {
        let names = |pattern: &String| match kernel {
            Some(kernel) => pattern == "all" || has_parts(&kernel.to_string(), pattern),
            None => pattern == "auto",
        };
        self.kernels.iter().any(names) || (self.kernels.is_empty() && kernel.is_none())
    }

    pub fn were_given(&self) -> bool {
        !self.kernels.is_empty() || self.filters()
    }

    /// Adds to `matched` the patterns that name a kernel, whether or not it passes the filters.
    fn choose<'a>(
        &self,
        patterns: &'a [String],
        case: &Case,
        device: &Device,
        matched: &mut HashSet<&'a String>,
    ) -> Vec<Option<Kernel>> {
        let traits = |kernel| Some(Traits::of(kernel, case.select(device, Some(kernel)).ok()?.1));
        let mut chosen = vec![];
        for pattern in patterns {
            let matches = |&kernel: &Kernel| {
                pattern == "all"
                    || has_parts(&kernel.to_string(), pattern)
                    || traits(kernel).is_some_and(|x| has_parts(&x.cutlass_name(case), pattern))
            };
            let named = match pattern.parse() {
                Ok(kernel) => vec![Some(kernel)],
                Err(_) if pattern == "auto" => vec![None],
                Err(_) => {
                    let shipped = case.candidates(device).unwrap_or_default();
                    shipped.into_iter().filter(matches).map(Some).collect()
                }
            };
            matched.extend((!named.is_empty()).then_some(pattern));
            for kernel in named {
                // One that cannot be built stays, so that its row says why.
                let passes = kernel.and_then(traits).is_none_or(|traits| self.admits(&traits));
                if passes && !chosen.contains(&kernel) {
                    chosen.push(kernel);
                }
            }
        }
        chosen
    }

    /// In the order of [`Traits::numbers`].
    fn ranges(&self) -> [&[Range]; 10] {
        [
            &self.cta_m,
            &self.cta_n,
            &self.cta_k,
            &self.stages,
            &self.warps_m,
            &self.warps_n,
            &self.warps_k,
            &self.inst_m,
            &self.inst_n,
            &self.inst_k,
        ]
    }

    pub fn filters(&self) -> bool {
        !self.op_class.is_empty()
            || self.ranges().iter().any(|ranges| !ranges.is_empty())
            || self.min_cc.or(self.max_cc).is_some()
    }

    fn admits(&self, traits: &Traits) -> bool {
        let within = |(ranges, number): (&[Range], u32)| {
            ranges.is_empty() || ranges.iter().any(|range| range.contains(number as usize))
        };
        let capabilities = self.min_cc.unwrap_or(0)..=self.max_cc.unwrap_or(u32::MAX);
        (self.op_class.is_empty() || self.op_class.contains(&traits.op_class))
            && self.ranges().into_iter().zip(traits.numbers).all(within)
            && traits.min_cc.is_none_or(|cc| capabilities.contains(&cc))
    }
}

/// Whether the parts of `pattern` between its stars come in `name`, in that order.
fn has_parts(name: &str, pattern: &str) -> bool {
    pattern.split('*').try_fold(name, |rest, part| Some(rest.split_once(part)?.1)).is_some()
}
