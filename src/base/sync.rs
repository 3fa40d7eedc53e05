//! Waiting for a future or a lock, and surviving panics meanwhile.

use std::{
    future::poll_fn,
    panic::{AssertUnwindSafe, catch_unwind},
    pin::pin,
    sync::{Mutex, MutexGuard, PoisonError},
    task::{Context, Poll, Waker},
};

use super::error::{Result, error};

/// Whether this is a browser, which has no clock in `std`, and answers only once we have returned.
pub(crate) const IN_BROWSER: bool = cfg!(all(target_family = "wasm", target_os = "unknown"));

/// Runs `future` to its end. In a browser, one that has to wait is an error that points to `twin`.
pub(crate) fn block<T>(twin: &str, future: impl Future<Output = Result<T>>) -> Result<T> {
    if !IN_BROWSER {
        return pollster::block_on(future);
    }
    match pin!(future).poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(result) => result,
        Poll::Pending => {
            Err(error!(NotSupported, "a browser cannot block: await `{twin}` instead"))
        }
    }
}

/// The output of `future`, or `None` if it panicked.
pub(crate) async fn caught<T>(future: impl Future<Output = T>) -> Option<T> {
    let mut future = pin!(future);
    poll_fn(|context| {
        let poll = catch_unwind(AssertUnwindSafe(|| future.as_mut().poll(context)));
        poll.map_or(Poll::Ready(None), |poll| poll.map(Some))
    })
    .await
}

/// For caches, queues and turns, which stay valid even if a holder panicked.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
