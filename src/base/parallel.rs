//! Work spread over the host's cores.

use std::{
    sync::{Mutex, PoisonError},
    thread,
};

use super::sync::lock;

/// How many threads are worth starting.
pub fn cores() -> usize {
    thread::available_parallelism().map_or(1, usize::from)
}

/// The outcome of `work` for each item, in order. `progress` hears how many are done, of how many.
pub fn in_parallel<T, R: Send>(
    items: impl IntoIterator<Item = T, IntoIter: ExactSizeIterator + Send>,
    threads: usize,
    work: impl Fn(T) -> R + Sync,
    progress: impl Fn(usize, usize) + Sync,
) -> Vec<R> {
    let items = items.into_iter();
    let total = items.len();
    let (queue, outcomes) = (Mutex::new(items.enumerate()), Mutex::new(Vec::new()));
    let next = || lock(&queue).next();
    let worker = || {
        while let Some((index, item)) = next() {
            let outcome = work(item);
            let mut outcomes = lock(&outcomes);
            outcomes.push((index, outcome));
            progress(outcomes.len(), total);
        }
    };
    progress(0, total);
    thread::scope(|scope| {
        for _ in 1..threads.min(total) {
            // A thread that cannot start leaves its items to the others.
            drop(thread::Builder::new().spawn_scoped(scope, worker));
        }
        worker();
    });
    let mut outcomes = outcomes.into_inner().unwrap_or_else(PoisonError::into_inner);
    outcomes.sort_by_key(|(index, _)| *index);
    outcomes.into_iter().map(|(_, outcome)| outcome).collect()
}

/// [`in_parallel`] on all cores, with nobody watching.
pub(crate) fn parallel_map<T, R: Send>(
    items: impl ExactSizeIterator<Item = T> + Send,
    work: impl Fn(T) -> R + Sync,
) -> Vec<R> {
    in_parallel(items, cores(), work, |_, _| ())
}
