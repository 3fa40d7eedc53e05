//! Timing in turns. A GPU's clock follows its recent load, so only interleaved rounds compare.

use std::time::Duration;

use super::MOST_LAUNCHES;
use crate::{
    backend::{Backend, Commands, Stopwatch},
    base::error::Result,
};

const FEWEST_ROUNDS: usize = 3;
/// For each round of warm-up, this many are timed.
const WARM_UP_RATIO: usize = 4;

/// How long contenders are timed for.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Pace {
    /// A contender's turn.
    pub round: Duration,
    /// All of its turns.
    pub budget: Duration,
    /// The least launches of warm-up, instead of a share of the rounds.
    pub warm_up: Option<usize>,
    /// The least launches to time, instead of as many as fit in the budget.
    pub launches: Option<usize>,
}

/// A product that is ready to run.
pub(crate) trait Contender {
    /// Times this many launches, which take the operands' copies in turn.
    fn stopwatch(&self, launches: usize) -> Result<Stopwatch<'_>>;
}

/// Our own kernels as a contender.
pub(crate) struct Launches<'a> {
    backend: &'a dyn Backend,
    /// The longest round: a launch for each copy, over and over.
    sequence: Vec<Commands>,
}

impl<'a> Launches<'a> {
    /// `launches` has one for each copy of the operands.
    pub fn new(backend: &'a dyn Backend, launches: &[Commands]) -> Self {
        Self { backend, sequence: launches.iter().cycle().take(MOST_LAUNCHES).cloned().collect() }
    }
}

impl Contender for Launches<'_> {
    fn stopwatch(&self, launches: usize) -> Result<Stopwatch<'_>> {
        self.backend.stopwatch(&self.sequence[..launches])
    }
}

struct Lane<'a> {
    stopwatch: Stopwatch<'a>,
    launches: usize,
    /// How long a round should take.
    estimate: Duration,
    times: Vec<Duration>,
}

/// One contender's time for a launch in each round, least first.
#[derive(Clone, Debug)]
pub(crate) struct Laps(Vec<Duration>);

impl Laps {
    pub fn new(mut times: Vec<Duration>) -> Self {
        times.sort_unstable();
        Self(times)
    }

    pub fn median(&self) -> Duration {
        match self.0.len() {
            0 => Duration::ZERO,
            len => (self.0[(len - 1) / 2] + self.0[len / 2]) / 2,
        }
    }

    /// The ends of the middle half.
    pub fn quartiles(&self) -> [Duration; 2] {
        let outer = self.0.len() / 4;
        let ends = [self.0.get(outer), self.0.iter().nth_back(outer)];
        ends.map(|time| time.copied().unwrap_or_default())
    }
}

/// Each contender's times. A round goes through all `copies` at least once.
pub(crate) fn laps<'a>(
    contenders: impl Iterator<Item = &'a dyn Contender>,
    copies: usize,
    pace: &Pace,
) -> Vec<Result<Laps>> {
    let mut lanes: Vec<Result<Lane>> = contenders.map(|c| Lane::new(c, copies, pace)).collect();
    // One slow kernel among many must not cut the others' rounds short.
    let typical = Laps::new(lanes.iter().flatten().map(|lane| lane.estimate).collect()).median();
    let rounds = pace.budget.div_duration_f64(typical.max(pace.round)) as usize;
    let rounds = rounds.max(FEWEST_ROUNDS);
    // Counts of launches become whole rounds, the same for all, so that they still take turns.
    let shortest = lanes.iter().flatten().map(|lane| lane.launches).min().unwrap_or(usize::MAX);
    let rounds = pace.launches.map_or(rounds, |launches| launches.div_ceil(shortest));
    let warm_up = pace.warm_up.map_or(rounds / WARM_UP_RATIO, |count| count.div_ceil(shortest));

    let mut order: Vec<usize> = (0..lanes.len()).collect();
    let mut random = fastrand::Rng::with_seed(0);
    for round in 0..warm_up + rounds {
        // So that no contender always follows the same other one.
        random.shuffle(&mut order);
        for &index in &order {
            let Ok(lane) = &mut lanes[index] else { continue };
            match (lane.stopwatch)() {
                Ok(time) if round >= warm_up => lane.times.push(time / lane.launches as u32),
                Ok(_) => {}
                Err(why) => lanes[index] = Err(why),
            }
        }
    }
    lanes.into_iter().map(|lane| Ok(Laps::new(lane?.times))).collect()
}

impl<'a> Lane<'a> {
    /// Sizes the rounds by a trial, which also warms up a device too slow for more.
    fn new(contender: &'a dyn Contender, copies: usize, pace: &Pace) -> Result<Self> {
        let mut trial = contender.stopwatch(copies)?;
        let mut once = trial()?;
        if once < pace.budget {
            // The first run may have paid for waking the device.
            once = once.min(trial()?);
        }
        let passes = (pace.round.div_duration_f64(once) as usize).clamp(1, MOST_LAUNCHES / copies);
        let launches = passes * copies;
        let stopwatch = if passes == 1 { trial } else { contender.stopwatch(launches)? };
        Ok(Self { stopwatch, launches, estimate: once * passes as u32, times: vec![] })
    }
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;

    use super::*;
    use crate::base::error::ensure;

    const PACE: Pace = Pace {
        round: Duration::from_millis(12),
        budget: Duration::from_millis(200),
        warm_up: None,
        launches: None,
    };

    /// Takes `micros` a launch, but ten times that in every fifth run, and fails after `runs`.
    struct Fake<'a> {
        micros: u64,
        runs: usize,
        log: &'a RefCell<Vec<u64>>,
    }

    impl Contender for Fake<'_> {
        fn stopwatch(&self, launches: usize) -> Result<Stopwatch<'_>> {
            assert!(launches.is_multiple_of(7) && launches <= MOST_LAUNCHES);
            Ok(Box::new(move || {
                let run = self.log.borrow().iter().filter(|&&id| id == self.micros).count();
                ensure!(run < self.runs, DeviceLost, "gone");
                self.log.borrow_mut().push(self.micros);
                let slowdown = if run % 5 == 0 { 10 } else { 1 };
                Ok(Duration::from_micros(self.micros * slowdown * launches as u64))
            }))
        }
    }

    #[test]
    fn contenders_take_turns_and_outliers_and_failures_change_nothing() {
        let log = RefCell::new(vec![]);
        let fakes =
            [(1, 99), (20, 6), (300, 99)].map(|(micros, runs)| Fake { micros, runs, log: &log });
        let times = laps(fakes.iter().map(|fake| fake as _), 7, &PACE);
        let micros: Vec<_> =
            times.into_iter().map(|laps| Some(laps.ok()?.median().as_micros())).collect();
        assert_eq!(micros, [Some(1), None, Some(300)]);

        let log = log.into_inner();
        let last_rounds: Vec<&[u64]> = log.rchunks(2).take(10).collect();
        assert!(last_rounds.iter().all(|round| round[0] != round[1]));
        assert!(last_rounds.iter().any(|round| round[0] != last_rounds[0][0]));
    }

    #[test]
    fn counts_of_launches_are_met_in_whole_rounds() {
        let log = RefCell::new(vec![]);
        let fake = Fake { micros: 2000, runs: 99, log: &log };
        let pace = Pace { warm_up: Some(8), launches: Some(21), ..PACE };
        laps([&fake as _].into_iter(), 7, &pace);
        // Two trials come first, and each round has seven launches.
        assert_eq!(log.borrow().len(), 2 + 2 + 3);
    }
}
