//! Finds the fastest way to compute a problem by trying the most promising ones.

mod scratch;
#[cfg(test)]
mod tests;

use std::time::Duration;

use scratch::Scratch;

use super::{
    Request, Runtime,
    timing::{Laps, Launches, Pace, laps},
};
use crate::{
    base::{
        error::{Result, ensure},
        parallel::parallel_map,
        sync::IN_BROWSER,
    },
    codegen::epilogue::Scales,
    ops::gemm::{Choice, Way},
};

/// How many ways are tried, how many of those places go first to different kernels, and how many
/// one kernel may take with its splits.
const CANDIDATES: usize = 12;
const KERNELS: usize = 8;
const SPLITS: usize = 3;
/// How many of them meet selection's pick in the final.
const FINALISTS: usize = 3;
/// A round, and each way's whole time, in milliseconds.
const HEAT: [u64; 2] = [3, 15];
const FINAL: [u64; 2] = [10, 80];
/// A smaller gain than this would not be there on another day.
const LEAST_GAIN: f64 = 1.01;

/// Tunes the request's class, and gives the device the winner.
pub(crate) fn afresh(runtime: &Runtime, request: &Request, scales: Scales) -> Result<()> {
    let Some(class) = runtime.class(&request.0, request.1) else { return Ok(()) };
    let _turn = runtime.winners.turn();
    runtime.remember(class, search(runtime, request, scales)?);
    Ok(())
}

/// [`afresh`], unless the class has a winner that suits the request, or has had its chance.
pub(crate) fn if_new(runtime: &Runtime, request: &Request, scales: Scales) {
    let Some(class) = runtime.class(&request.0, request.1) else { return };
    let has_winner = || runtime.recall(&request.0, request.1).is_some();
    if has_winner() {
        return;
    }
    let mut attempted = runtime.winners.turn();
    if !attempted.insert(class.clone()) {
        return;
    }
    // Another process may have tuned it by now.
    runtime.winners.load();
    if !has_winner() {
        match search(runtime, request, scales) {
            Ok(way) => runtime.remember(class, way),
            Err(why) => log::warn!("using an untuned kernel: {why}"),
        }
    }
}

pub(super) fn check_can_wait() -> Result<()> {
    ensure!(!IN_BROWSER, NotSupported, "tuning waits for the device, which a browser cannot do");
    Ok(())
}

fn search(runtime: &Runtime, (problem, constraints): &Request, scales: Scales) -> Result<Way> {
    check_can_wait()?;
    let pick = runtime.select(problem, *constraints)?.way();
    let ways = shortlist(pick, &runtime.rank(problem, *constraints)?);
    let build = |&way: &Way| {
        let choice = Choice::new(way, problem.factors(), runtime.backend().caps(), String::new())?;
        runtime.build(problem, choice)
    };
    if ways.len() == 1 {
        return build(&pick).map(|_| pick);
    }
    let scratch = Scratch::new(runtime, problem, scales)?;
    let mut bound = parallel_map(ways.iter(), |way| scratch.bind(&*build(way)?));

    // The pick is what would run untuned, so it sets the result, and its failure is the caller's.
    let launches = bound.remove(0)?;
    let mut examiner = scratch.examiner(&launches[0])?;
    let mut field = vec![(pick, Launches::new(runtime.backend(), &launches))];
    for (&way, launches) in ways[1..].iter().zip(bound) {
        match launches.and_then(|launches| examiner.check(&launches[0]).map(|()| launches)) {
            Ok(launches) => field.push((way, Launches::new(runtime.backend(), &launches))),
            Err(why) => log::warn!("tuning without {} and {:?}: {why}", way.kernel, way.split),
        }
    }
    drop(examiner);
    scratch.fill_with_noise()?;
    fastest(&field, scratch.copies)
}

/// The first of the field is selection's pick, which stays unless another is clearly faster.
pub(super) fn fastest(field: &[(Way, Launches)], copies: usize) -> Result<Way> {
    // The fastest of many is partly the luckiest, so the best few are timed again.
    let field: Vec<&(Way, Launches)> = field.iter().collect();
    let (_, rivals) = race(&field, copies, HEAT)?;
    let finalists = rivals.into_iter().take(FINALISTS).map(|(rival, _)| rival);
    let field: Vec<_> = [field[0]].into_iter().chain(finalists).collect();
    let (to_beat, rivals) = race(&field, copies, FINAL)?;
    let winner = rivals.iter().find(|(_, laps)| beats(laps, &to_beat));
    Ok(winner.map_or(field[0].0, |((way, _), _)| *way))
}

/// `pick`, the best split of each of the best kernels, and then whatever ranks highest.
pub(super) fn shortlist(pick: Way, ranked: &[Way]) -> Vec<Way> {
    let mut ways = vec![pick];
    for (places, each) in [(KERNELS, 1), (CANDIDATES, SPLITS)] {
        for way in ranked {
            let taken = ways.iter().filter(|other| other.kernel == way.kernel).count();
            if ways.len() < places && taken < each && !ways.contains(way) {
                ways.push(*way);
            }
        }
    }
    ways
}

type Rivals<'a> = Vec<(&'a (Way, Launches<'a>), Laps)>;

/// The times of the field's first, and those of the others that ran, fastest first.
fn race<'a>(
    field: &[&'a (Way, Launches<'a>)],
    copies: usize,
    pace: [u64; 2],
) -> Result<(Laps, Rivals<'a>)> {
    let [round, budget] = pace.map(Duration::from_millis);
    let pace = Pace { round, budget, ..Pace::default() };
    let mut times = laps(field.iter().map(|(_, own)| own as _), copies, &pace);
    for ((Way { kernel, split }, _), laps) in field.iter().zip(&times) {
        log::debug!("{kernel} and {split:?}: {:?}", laps.as_ref().map(Laps::median));
    }
    let first = times.remove(0)?;
    let rivals =
        field[1..].iter().zip(times).filter_map(|(&rival, laps)| Some((rival, laps.ok()?)));
    let mut rivals: Rivals = rivals.collect();
    rivals.sort_by_key(|(_, laps)| laps.median());
    Ok((first, rivals))
}

/// Whether the gain is worth having, and more than the scatter of the rounds.
fn beats(rival: &Laps, pick: &Laps) -> bool {
    rival.median().mul_f64(LEAST_GAIN) < pick.median() && rival.quartiles()[1] < pick.quartiles()[0]
}
