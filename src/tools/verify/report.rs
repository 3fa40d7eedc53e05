//! What a run of the suite found.

use std::{collections::BTreeMap, fmt};

use super::group::{Group, Outcome, Topic};
use crate::{api::device::Device, ops::gemm::Family};

/// How many failing kernels are described.
const DESCRIBED: usize = 8;

/// The result of a [`Suite`](super::Suite). It prints a count for each topic and family, what could
/// not run and why, and the first failures.
#[derive(Clone, Debug)]
pub struct Report {
    /// `None` stands for the cases that leave the kernel to selection.
    counts: BTreeMap<Option<Family>, Counts>,
    topics: BTreeMap<Topic, Counts>,
    not_run: Vec<String>,
    failures: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default)]
struct Counts {
    kernels: usize,
    passed: usize,
    failed: usize,
}

impl Report {
    pub(super) fn new<'a>(
        device: &Device,
        outcomes: impl Iterator<Item = (&'a Group, Outcome)>,
    ) -> Self {
        let why_not = |family: Family| match family.backend() {
            own if own != device.info().backend => {
                Some(format!("{family}: it needs the {own} backend"))
            }
            _ => device.runtime.check_family(family).err().map(|why| format!("{family}: {why}")),
        };
        let not_run = Family::ALL.into_iter().filter_map(why_not).collect();
        let mut report =
            Self { counts: BTreeMap::new(), topics: BTreeMap::new(), not_run, failures: vec![] };
        for (group, Outcome { passed, failed, not_run }) in outcomes {
            let by_family = report.counts.entry(group.family()).or_default();
            for counts in [by_family, report.topics.entry(group.topic).or_default()] {
                counts.kernels += usize::from(passed + failed.len() > 0);
                counts.passed += passed;
                counts.failed += failed.len();
            }
            let name = group.name();
            report.not_run.extend(not_run.into_iter().map(|why| format!("{name}: {why}")));
            if let [(_, first), others @ ..] = &failed[..] {
                let mut text = format!("{name}: {first}");
                if !others.is_empty() {
                    let names: Vec<_> = others.iter().map(|(name, _)| *name).collect();
                    text +=
                        &format!("\n    {passed} cases passed; also failed: {}", names.join("; "));
                }
                report.failures.push(text);
            }
        }
        report
    }

    /// Whether some case ran, and none failed.
    pub fn passed(&self) -> bool {
        self.failures.is_empty() && self.counts.values().any(|counts| counts.passed > 0)
    }

    /// How many cases ran on the kernels of `family`.
    pub fn cases(&self, family: Family) -> usize {
        self.counts.get(&Some(family)).map_or(0, |counts| counts.passed + counts.failed)
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for failure in self.failures.iter().take(DESCRIBED) {
            writeln!(f, "FAILED {failure}\n")?;
        }
        for failure in self.failures.iter().skip(DESCRIBED) {
            writeln!(f, "FAILED {}", failure.lines().next().unwrap_or_default())?;
        }
        for why in &self.not_run {
            writeln!(f, "not run: {why}")?;
        }
        let family = |x: &Option<Family>| x.map_or(Group::SELECTED.into(), |x| x.to_string());
        table(f, "topic", self.topics.iter().map(|(topic, counts)| (topic.name().into(), counts)))?;
        f.write_str("\n\n")?;
        table(f, "family", self.counts.iter().map(|(x, counts)| (family(x), counts)))
    }
}

fn table<'a>(
    f: &mut fmt::Formatter<'_>,
    title: &str,
    mut rows: impl Iterator<Item = (String, &'a Counts)>,
) -> fmt::Result {
    write!(f, "{title:<12} {:>7} {:>7} {:>7}", "kernels", "passed", "failed")?;
    rows.try_for_each(|(name, Counts { kernels, passed, failed })| {
        write!(f, "\n{name:<12} {kernels:>7} {passed:>7} {failed:>7}")
    })
}
