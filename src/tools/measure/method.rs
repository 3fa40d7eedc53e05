//! How a bench fills, checks and times. Only the default gives figures worth publishing.

use std::time::Duration;

use super::Distribution;

/// What CUTLASS's profiler lets a user change about a measurement.
#[derive(Clone, Copy, Debug)]
pub struct Method {
    /// What operands hold, instead of noise in every bit.
    pub distribution: Option<Distribution>,
    /// The same seed gives the same operands.
    pub seed: u64,
    /// Whether results are compared with the reference.
    pub checks: bool,
    /// Whether products are timed, after the one run that is checked.
    pub times: bool,
    /// A contender's turn: long enough for the timer's grain and the first launch's latency not to
    /// count.
    pub round: Duration,
    /// About how long each contender is timed for.
    pub budget: Duration,
    /// The least launches of warm-up, instead of a share of the rounds.
    pub warm_up: Option<usize>,
    /// The least launches to time, instead of as many as fit in the budget.
    pub launches: Option<usize>,
    /// How long the device is left to cool before a case is timed.
    pub rest: Duration,
}

impl Default for Method {
    fn default() -> Self {
        Self {
            distribution: None,
            seed: 2019,
            checks: true,
            times: true,
            round: Duration::from_millis(12),
            budget: Duration::from_millis(200),
            warm_up: None,
            launches: None,
            rest: Duration::ZERO,
        }
    }
}
