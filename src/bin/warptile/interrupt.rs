//! Ctrl-C and `kill`, put off for as long as there is something to clean up.

use std::{
    io,
    sync::{
        Arc, LazyLock,
        atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
    },
};

use signal_hook::{
    consts::{SIGINT, SIGTERM},
    flag, low_level,
};

/// Fails once a signal has come.
pub type Check = fn() -> io::Result<()>;

/// Whether a signal ends the program at once, and the last that came.
static STATE: LazyLock<(Arc<AtomicBool>, Arc<AtomicUsize>)> = LazyLock::new(|| {
    let (at_once, caught) = (Arc::new(AtomicBool::new(true)), Arc::<AtomicUsize>::default());
    for signal in [SIGINT, SIGTERM] {
        _ = flag::register_conditional_default(signal, at_once.clone())
            .and_then(|_| flag::register_usize(signal, caught.clone(), signal as usize));
    }
    (at_once, caught)
});

/// Runs `work`, and only then lets a signal that came meanwhile end the program.
pub fn deferred<T>(work: impl FnOnce(Check) -> io::Result<T>) -> io::Result<T> {
    STATE.0.store(false, SeqCst);
    let outcome = work(|| match STATE.1.load(SeqCst) {
        0 => Ok(()),
        _ => Err(io::ErrorKind::Interrupted.into()),
    });
    STATE.0.store(true, SeqCst);
    match STATE.1.load(SeqCst) {
        0 => outcome,
        signal => low_level::emulate_default_handler(signal as i32).and(outcome),
    }
}
