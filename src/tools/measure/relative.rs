//! Kernels of ours beside a plainer product of ours.

use super::{Bench, Entry, Measurement, Rate};
use crate::runtime::timing::Launches;

/// The measurements of one case, which were taken in turns.
#[derive(Debug)]
pub struct Relative {
    /// One for each kernel.
    pub kernels: Vec<Measurement>,
    /// It is unchecked, and has this name.
    baseline: (&'static str, Measurement),
    /// The bytes that the case must read and write, and its operations.
    work: [f64; 2],
}

impl Bench {
    pub(super) fn beside(
        &self,
        entries: Vec<Entry<Launches<'_>>>,
        (name, baseline): (&'static str, Entry<Launches<'_>>),
        copies: usize,
        work: [f64; 2],
    ) -> Relative {
        let contenders = || entries.iter().chain([&baseline]).flat_map(Entry::contender);
        let mut times =
            if self.method.times { self.race(contenders(), copies) } else { vec![] }.into_iter();
        let kernels = entries.into_iter().map(|entry| entry.finish(&mut times)).collect();
        Relative { kernels, baseline: (name, baseline.finish(&mut times)), work }
    }
}

impl Relative {
    /// The time of one of its kernels, its rates, and how many times as fast as the baseline it is.
    pub fn rates(&self, kernel: &Measurement) -> Option<String> {
        let (time, (name, baseline)) = (kernel.time()?, &self.baseline);
        let [bytes, operations] = self.work.map(|work| work / time.as_secs_f64());
        let ratio =
            baseline.time().map(|own| format!("{:>7.3}x {name}", own.div_duration_f64(time)));
        let (bytes, operations) = (Rate(bytes, "B"), Rate(operations, "FLOP"));
        Some(format!("{time:>9.2?} {bytes:>11} {operations:>14}{}", ratio.unwrap_or_default()))
    }
}
