//! GPU drivers and threads do not survive `fork`: a child that uses or even drops what it inherited may hang.

use std::sync::atomic::{AtomicU32, Ordering};

/// How many forks lie between the first process and this one. Asking for the process's number would
/// cost every launch a system call.
static FORKS: AtomicU32 = AtomicU32::new(0);

/// The process in which a driver's object was made.
#[derive(Clone, Copy, Debug)]
pub(super) struct Process(u32);

impl Process {
    pub fn current() -> Self {
        #[cfg(unix)]
        {
            static WATCH: std::sync::Once = std::sync::Once::new();
            extern "C" fn in_child() {
                FORKS.fetch_add(1, Ordering::Relaxed);
            }
            // SAFETY: the handler only adds to an atomic, as a new child may.
            WATCH.call_once(|| _ = unsafe { libc::pthread_atfork(None, None, Some(in_child)) });
        }
        Self(FORKS.load(Ordering::Relaxed))
    }

    pub fn is_current(self) -> bool {
        self.0 == FORKS.load(Ordering::Relaxed)
    }

    #[cfg(any(feature = "cuda-unpinned", feature = "wgpu"))]
    pub fn check(self) -> crate::base::error::Result<()> {
        crate::base::error::ensure!(
            self.is_current(),
            DeviceLost,
            "the GPU was opened before a fork, which its driver does not survive: open it only \
             after forking, or spawn the process instead"
        );
        Ok(())
    }
}
