//! For tests of what a forked child may do.

use std::panic::{AssertUnwindSafe, catch_unwind};

/// Runs `work` in a copy of this process, which must neither panic nor hang.
pub fn in_child(work: impl FnOnce()) {
    let mut status = 0;
    // SAFETY: the child runs only `work` and leaves, and the pointer is to a local.
    unsafe {
        match libc::fork() {
            0 => {
                libc::alarm(30);
                libc::_exit(catch_unwind(AssertUnwindSafe(work)).is_err().into())
            }
            child => assert_eq!(libc::waitpid(child, &mut status, 0), child),
        }
    }
    assert_eq!(status, 0, "the child panicked (256) or hung (14)");
}
