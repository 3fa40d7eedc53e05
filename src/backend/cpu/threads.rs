//! A pool of threads that help the caller with numbered tasks.

use std::{
    hint::black_box,
    iter, mem,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{
        Arc, Mutex, PoisonError, RwLock,
        atomic::{AtomicUsize, Ordering},
    },
    thread,
};

use rayon_core::{ThreadPool, ThreadPoolBuilder};

use super::memory::Scratch;
use crate::{
    backend::process::Process,
    base::{
        error::{Result, error, try_room},
        sync::lock,
    },
};

/// A thread's stack, and more than its task needs.
const THREAD_BYTES: usize = 8 << 20;
const YIELDS: usize = 256;

pub(super) struct Threads {
    /// With the caller's own.
    pub count: usize,
    /// Started when it is first needed.
    pool: Mutex<Option<Pool>>,
}

/// The helpers that could start, and the only process that has them.
type Pool = (Process, Option<ThreadPool>);

/// What helpers are to do, until the caller takes it back. One that comes too late does nothing, so
/// nobody waits for a thread to wake.
type Job = RwLock<Option<&'static (dyn Fn() + Sync)>>;

/// Fails unless `bytes` can be had. It goes before code that aborts if they cannot.
pub(super) fn check_room(bytes: usize) -> Result<()> {
    try_room::<u8>(bytes).map(|room| drop(black_box(room)))
}

impl Threads {
    pub fn new(count: usize) -> Self {
        Self { count, pool: Mutex::default() }
    }

    /// How many of `wanted` threads can allocate side by side. Short of memory, one could take what
    /// another has just found room for.
    pub fn with_room(wanted: usize) -> usize {
        (2..=wanted)
            .rfind(|threads| check_room(threads.saturating_mul(THREAD_BYTES)).is_ok())
            .unwrap_or(1)
    }

    /// Does tasks `0..tasks` on at most `threads` threads, and fails if any does.
    pub fn run(
        &self,
        tasks: usize,
        threads: usize,
        work: impl Fn(usize, &mut Scratch) -> Result<()> + Sync,
    ) -> Result<()> {
        let (next, outcome) = (AtomicUsize::new(0), Mutex::new(Ok(())));
        let take = || Some(next.fetch_add(1, Ordering::Relaxed)).filter(|&task| task < tasks);
        let drain = |own: &mut Scratch| iter::from_fn(take).try_for_each(|x| work(x, own));
        self.share(threads.min(tasks).min(self.count), &|| {
            let own = catch_unwind(AssertUnwindSafe(|| Scratch::with(drain)));
            if let Err(why) = own.unwrap_or_else(|_| Err(error!(Internal, "a CPU task panicked"))) {
                next.store(tasks, Ordering::Relaxed);
                *lock(&outcome) = Err(why);
            }
        });
        outcome.into_inner().unwrap_or_else(PoisonError::into_inner)
    }

    /// Calls `work` here, and on helpers that get to it before that call returns.
    fn share(&self, threads: usize, work: &(dyn Fn() + Sync)) {
        if threads <= 1 {
            return work();
        }
        // SAFETY: helpers use it only under the job's lock, and `Offer` takes it back under that lock
        // before this function ends, even by a panic.
        let lent =
            unsafe { mem::transmute::<&(dyn Fn() + Sync), &'static (dyn Fn() + Sync)>(work) };
        let offer = Offer(Arc::new(RwLock::new(Some(lent))));
        self.with_pool(|pool| {
            for job in vec![offer.0.clone(); threads - 1] {
                pool.spawn(move || {
                    if let Ok(Some(work)) = job.read().as_deref() {
                        work();
                    }
                });
            }
        });
        work();
    }

    /// Does nothing if there is no pool to be had.
    fn with_pool(&self, use_it: impl FnOnce(&ThreadPool)) {
        // After `fork`, a thread that is gone may hold it.
        let Some(mut pool) = briefly(|| self.pool.try_lock().ok()) else { return };
        forget_inherited(&mut pool);
        if let (_, Some(pool)) = pool.get_or_insert_with(|| (Process::current(), self.start())) {
            use_it(pool);
        }
    }

    /// As many helpers as the system allows, within a factor of two. A browser allows none.
    fn start(&self) -> Option<ThreadPool> {
        let builder = || ThreadPoolBuilder::new().thread_name(|index| format!("warptile-{index}"));
        let counts =
            iter::successors(Some(Self::with_room(self.count) - 1), |count| Some(count / 2));
        counts
            .take_while(|&count| count > 0)
            .find_map(|count| builder().num_threads(count).build().ok())
    }
}

/// Tries for about as long as sleeping and waking would take.
fn briefly<T>(attempt: impl Fn() -> Option<T>) -> Option<T> {
    (0..YIELDS).find_map(|_| attempt().ok_or_else(thread::yield_now).ok())
}

/// After `fork` a pool has no threads, and its locks may be held for ever.
fn forget_inherited(pool: &mut Option<Pool>) {
    mem::forget(pool.take_if(|(process, _)| !process.is_current()));
}

impl Drop for Threads {
    fn drop(&mut self) {
        forget_inherited(self.pool.get_mut().unwrap_or_else(PoisonError::into_inner));
    }
}

/// Takes its job back when dropped. It is not a rayon scope, in which a caller from another pool
/// would take up that one's work while waiting, with our buffers locked.
struct Offer(Arc<Job>);

impl Drop for Offer {
    fn drop(&mut self) {
        let job = briefly(|| self.0.try_write().ok());
        *job.unwrap_or_else(|| self.0.write().unwrap_or_else(PoisonError::into_inner)) = None;
    }
}
