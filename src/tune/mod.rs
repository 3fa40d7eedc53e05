//! Finds the fastest way to compute a problem by trying the most promising ones.

mod scratch;
#[cfg(test)]
mod tests;

use std::time::Duration;

use scratch::Scratch;

use crate::{
    block::IN_BROWSER,
    device::{Device, Request},
    epilogue::Scales,
    error::{Result, ensure},
    kernel::{Choice, Way},
    measure::{Laps, Method, Own, laps},
    parallel::parallel_map,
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
pub(crate) fn afresh(device: &Device, request: &Request, scales: Scales) -> Result<()> {
    let Some(class) = device.class(&request.0, request.1) else { return Ok(()) };
    let _turn = device.winners().turn();
    device.remember(class, search(device, request, scales)?);
    Ok(())
}

/// [`afresh`], unless the class has a winner that suits the request, or has had its chance.
pub(crate) fn if_new(device: &Device, request: &Request, scales: Scales) {
    let Some(class) = device.class(&request.0, request.1) else { return };
    let has_winner = || device.recall(&request.0, request.1).is_some();
    if has_winner() {
        return;
    }
    let mut attempted = device.winners().turn();
    if !attempted.insert(class.clone()) {
        return;
    }
    // Another process may have tuned it by now.
    device.winners().load();
    if !has_winner() {
        match search(device, request, scales) {
            Ok(way) => device.remember(class, way),
            Err(why) => log::warn!("using an untuned kernel: {why}"),
        }
    }
}

fn search(device: &Device, (problem, wishes): &Request, scales: Scales) -> Result<Way> {
    ensure!(!IN_BROWSER, NotSupported, "tuning waits for the device, which a browser cannot do");
    let pick = device.select(problem, *wishes)?.way();
    let ways = shortlist(pick, &device.rank(problem, *wishes)?);
    let build = |&way: &Way| {
        let choice = Choice::new(way, problem.factors(), device.backend().caps(), String::new())?;
        device.build(problem, choice)
    };
    if ways.len() == 1 {
        return build(&pick).map(|_| pick);
    }
    let scratch = Scratch::new(device, problem, scales)?;
    let mut bound = parallel_map(ways.iter(), |way| scratch.bind(&*build(way)?));

    // The pick is what would run untuned, so it sets the result, and its failure is the caller's.
    let launches = bound.remove(0)?;
    let mut examiner = scratch.examiner(&launches[0])?;
    let mut field = vec![(pick, Own::new(device, &launches))];
    for (&way, launches) in ways[1..].iter().zip(bound) {
        match launches.and_then(|launches| examiner.check(&launches[0]).map(|()| launches)) {
            Ok(launches) => field.push((way, Own::new(device, &launches))),
            Err(why) => log::warn!("tuning without {} and {:?}: {why}", way.kernel, way.split),
        }
    }
    drop(examiner);
    scratch.fill_with_noise()?;

    // The fastest of many is partly the luckiest, so the best few are timed again.
    let field: Vec<&(Way, Own)> = field.iter().collect();
    let (_, rivals) = race(&field, scratch.copies, HEAT)?;
    let finalists = rivals.into_iter().take(FINALISTS).map(|(rival, _)| rival);
    let field: Vec<_> = [field[0]].into_iter().chain(finalists).collect();
    let (to_beat, rivals) = race(&field, scratch.copies, FINAL)?;
    let winner = rivals.iter().find(|(_, laps)| beats(laps, &to_beat));
    Ok(winner.map_or(pick, |((way, _), _)| *way))
}

/// `pick`, the best split of each of the best kernels, and then whatever ranks highest.
fn shortlist(pick: Way, ranked: &[Way]) -> Vec<Way> {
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

type Rivals<'a> = Vec<(&'a (Way, Own), Laps)>;

/// The times of the field's first, and those of the others that ran, fastest first.
fn race<'a>(field: &[&'a (Way, Own)], copies: usize, pace: [u64; 2]) -> Result<(Laps, Rivals<'a>)> {
    let [round, budget] = pace.map(Duration::from_millis);
    let method = Method { round, budget, ..Method::default() };
    let mut times = laps(field.iter().map(|(_, own)| own as _), copies, &method);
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
