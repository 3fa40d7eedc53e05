//! The conformance suite: checks every kernel of a device against a reference on the host.
//!
//! ```no_run
//! use warptile::{Device, verify::Suite};
//!
//! let report = Suite::quick().run(&Device::open()?, |_done, _total| ())?;
//! assert!(report.passed(), "{report}");
//! # Ok::<(), warptile::Error>(())
//! ```

pub(crate) mod altered;
mod attention;
mod case;
mod conversion;
mod convolution;
mod copies;
mod custom_and_complex;
mod cutlass;
mod data;
mod device_limits;
mod expressions;
mod forms;
mod fusion;
mod group;
mod grouped;
mod interleaved;
mod invariance;
mod maps;
mod mixed;
mod operation;
mod outputs;
mod program;
mod quantized;
mod regressions;
mod report;
mod rewritten;
mod rows;
mod split_k;
#[cfg(test)]
mod splitting;
mod stream_k;
#[cfg(test)]
mod stress;
mod sweep;
#[cfg(test)]
mod tests;
mod variants;
mod wide_offsets;

pub(crate) use group::Group;
use group::Topic;
pub use report::Report;

use crate::{
    api::device::Device,
    base::{
        error::{Result, ensure},
        numeric::ElementType,
        parallel::{cores, in_parallel},
        sync::IN_BROWSER,
    },
    ops::gemm::Family,
};

/// A set of cases. They are seeded: the same suite on the same device does the same work.
#[derive(Clone, Debug)]
#[must_use = "a Suite does nothing until it is run"]
pub struct Suite {
    tier: Tier,
    shard: [usize; 2],
    kernels: String,
    types: Vec<ElementType>,
}

#[derive(Clone, Copy, Debug)]
enum Tier {
    Quick,
    Full,
    Large,
    Repeats(usize),
}

impl Suite {
    /// Every candidate kernel in all four layouts of A and B, and all of each [topic](Self::kernels).
    pub fn full() -> Self {
        Self::of(Tier::Full)
    }

    /// Each family with every type, tile shape and form of epilogue at least once, and a sample
    /// of each [topic](Self::kernels).
    pub fn quick() -> Self {
        Self::of(Tier::Quick)
    }

    /// Products that outgrow a grid, a binding or 32-bit offsets, with operands of up to 8 GiB. For
    /// real GPUs: those that the device has no room for are reported as not run.
    pub fn large() -> Self {
        Self::of(Tier::Large)
    }

    /// Ragged, fused products that each family must repeat `count` times with the same bits.
    pub fn repeats(count: usize) -> Self {
        Self::of(Tier::Repeats(count))
    }

    /// Only part `index` of `count`, counting from 1. Each part is a fair sample of every family.
    pub fn shard(self, index: usize, count: usize) -> Self {
        Self { shard: [index, count], ..self }
    }

    /// Only kernels whose names contain `text`. A name starts with its topic, as in
    /// `split-k/sm80_64x64x64_32x32_4`, or `copies/selected` where no kernel is forced.
    ///
    /// The topics are `sweep`, `regressions`, `cutlass`, `expressions`, `split-k`, `stream-k`,
    /// `rewritten`, `invariance`, `custom`, `complex`, `interleaved`, `outputs`, `quantized`,
    /// `attention`, `grouped`, `convolution`, `copies`, `maps` and `rows`.
    pub fn kernels(self, text: &str) -> Self {
        Self { kernels: text.into(), ..self }
    }

    /// Only cases that multiply or copy one of these types. With none, that is every case.
    pub fn types(self, types: &[ElementType]) -> Self {
        Self { types: types.into(), ..self }
    }

    /// Runs on all cores, calling `progress` with how many kernels are done, and of how many.
    ///
    /// Whatever goes wrong in a case is in the report. An error means that there was nothing to run.
    pub fn run(&self, device: &Device, progress: impl Fn(usize, usize) + Sync) -> Result<Report> {
        ensure!(!IN_BROWSER, NotSupported, "a browser cannot block: await `run_async` instead");
        Ok(run_groups(device, &self.groups(device)?, self.threads(), progress))
    }

    /// [`run`](Self::run) on this thread alone, for a browser, which cannot block.
    pub async fn run_async(
        &self,
        device: &Device,
        mut progress: impl FnMut(usize, usize),
    ) -> Result<Report> {
        let (groups, mut outcomes) = (self.groups(device)?, vec![]);
        progress(0, groups.len());
        for group in &groups {
            outcomes.push(group.run(device).await);
            progress(outcomes.len(), groups.len());
        }
        Ok(Report::new(device, groups.iter().zip(outcomes)))
    }

    /// Compiles the kernels that [`run`](Self::run) would, and checks nothing. On a device that is
    /// [`compile_only`](crate::DeviceOptions::compile_only), this fills its folder.
    pub fn compile(&self, device: &Device, progress: impl Fn(usize, usize) + Sync) -> Result<()> {
        let compile = |group: &Group| group.compile(device);
        in_parallel(&self.groups(device)?, self.threads(), compile, progress).into_iter().collect()
    }

    fn threads(&self) -> usize {
        let cores = cores();
        // Large cases hold gigabytes each.
        if matches!(self.tier, Tier::Large) { (cores / 4).clamp(1, 4) } else { cores }
    }

    fn of(tier: Tier) -> Self {
        Self { tier, shard: [1, 1], kernels: String::new(), types: vec![] }
    }

    /// The work, in pieces that each need about one compilation. There is at least one.
    pub(crate) fn groups(&self, device: &Device) -> Result<Vec<Group>> {
        let [index, count] = self.shard;
        let valid = (1..=count).contains(&index);
        ensure!(valid, InvalidProblem, "there is no shard {index} of {count}: they count from 1");
        ensure!(!matches!(self.tier, Tier::Repeats(0)), InvalidProblem, "0 repeats check nothing");

        let families = Family::ALL.into_iter();
        let mut groups = match self.tier {
            Tier::Quick => topics(device, Depth::Sample),
            Tier::Full => topics(device, Depth::Whole),
            Tier::Large => device_limits::all(device),
            Tier::Repeats(n) => families.flat_map(|x| regressions::races(device, x, n)).collect(),
        };
        let text = &self.kernels;
        groups.retain(|group| group.name().contains(text));
        ensure!(
            !groups.is_empty(),
            NotSupported,
            "no kernel on {} has {text:?} in its name",
            device.info()
        );

        if !self.types.is_empty() {
            let is_wanted = |ty: &ElementType| self.types.contains(ty);
            groups.iter_mut().for_each(|x| x.cases.retain(|x| x.types().iter().any(is_wanted)));
            groups.retain(|group| !group.cases.is_empty());
            let (info, ty) = (device.info(), self.types[0]);
            ensure!(!groups.is_empty(), NotSupported, "none of these cases on {info} takes {ty}");
        }

        // Variants come in cycles, which every n-th of them would be in step with.
        fastrand::Rng::with_seed(0).shuffle(&mut groups);
        groups.sort_by_key(Group::family);
        let total = groups.len();
        ensure!(
            index <= total,
            InvalidProblem,
            "shard {index} is empty: use at most {total} shards"
        );
        Ok(groups.into_iter().skip(index - 1).step_by(count).collect())
    }
}

/// How much of each topic a suite takes.
#[derive(Clone, Copy, PartialEq)]
enum Depth {
    Sample,
    Whole,
}

impl Depth {
    /// All of `items`, or the one whose turn it is. Families take turns, and so share them out.
    fn of<T>(self, family: Family, mut items: Vec<T>) -> Vec<T> {
        if self == Self::Sample && !items.is_empty() {
            items = vec![items.swap_remove(family as usize % items.len())];
        }
        items
    }
}

/// The groups of the quick or the full suite.
fn topics(device: &Device, depth: Depth) -> Vec<Group> {
    let mut groups = regressions::groups(device);
    groups.extend(invariance::groups(device, depth));
    for family in device.families() {
        // What is the same for a whole backend goes with the family that takes every type.
        if !family.repacks() && !family.streams() {
            let topics = [
                copies::groups,
                maps::groups,
                rows::groups,
                quantized::beside_products,
                grouped::routing::groups,
                convolution::selected,
            ];
            groups.extend(topics.iter().flat_map(|topic| topic(device, depth)));
            groups.extend(expressions::after_a_split(device, family, depth));
        }
        let variants = if depth == Depth::Whole { variants::full } else { variants::quick };
        groups.extend(variants(device, family).iter().map(|x| sweep::group(Topic::Sweep, x)));
        let topics = [
            cutlass::groups,
            expressions::groups,
            split_k::groups,
            stream_k::groups,
            rewritten::groups,
            custom_and_complex::custom,
            custom_and_complex::complex,
            interleaved::groups,
            outputs::groups,
            quantized::groups,
            mixed::groups,
            attention::groups,
            grouped::groups,
            convolution::groups,
        ];
        groups.extend(topics.iter().flat_map(|topic| topic(device, family, depth)));
    }
    groups
}

/// Runs any choice of a suite's groups.
pub(crate) fn run_groups(
    device: &Device,
    groups: &[Group],
    threads: usize,
    progress: impl Fn(usize, usize) + Sync,
) -> Report {
    let run = |group: &Group| pollster::block_on(group.run(device));
    let outcomes = in_parallel(groups, threads, run, progress);
    Report::new(device, groups.iter().zip(outcomes))
}
