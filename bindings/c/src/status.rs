//! Errors, as C has them.

use std::{
    cell::RefCell,
    ffi::{CString, c_char},
};

use warptile::{ErrorKind, Result};
use warptile_bindings::guarded;

/// How a call ended. `wt_last_error` says more.
#[repr(C)]
pub enum Status {
    /// It worked.
    Ok = 0,
    /// An operand is not aligned to its elements.
    MisalignedOperand = 1,
    /// A view leaves its memory, or an output overlaps itself or another operand.
    InvalidLayout = 2,
    /// The arguments make no such operation.
    InvalidProblem = 3,
    /// The request is valid, but this device cannot do it.
    NotSupported = 4,
    /// A fault in this library, the compiler or the driver.
    Internal = 5,
    /// A backend, driver or compiler is not there.
    Unavailable = 6,
    /// The device or the host has too little memory.
    OutOfMemory = 7,
    /// The device stopped working, and must be opened again.
    DeviceLost = 8,
}

thread_local!(static LAST_ERROR: RefCell<CString> = RefCell::default());

/// Every function goes through this, so that no panic leaves it.
pub fn report(work: impl FnOnce() -> Result<()>) -> Status {
    let Err(why) = guarded(work) else { return Status::Ok };
    let text = CString::new(why.to_string().replace('\0', " ")).unwrap_or_default();
    // A thread that is ending has nowhere to keep it.
    _ = LAST_ERROR.try_with(|last| last.replace(text));
    match why.kind() {
        ErrorKind::MisalignedOperand => Status::MisalignedOperand,
        ErrorKind::InvalidLayout => Status::InvalidLayout,
        ErrorKind::InvalidProblem => Status::InvalidProblem,
        ErrorKind::NotSupported => Status::NotSupported,
        ErrorKind::Unavailable => Status::Unavailable,
        ErrorKind::OutOfMemory => Status::OutOfMemory,
        ErrorKind::DeviceLost => Status::DeviceLost,
        _ => Status::Internal,
    }
}

/// Why this thread's last call that failed did so. It is never null, and lasts until the next failure.
#[unsafe(no_mangle)]
pub extern "C" fn wt_last_error() -> *const c_char {
    LAST_ERROR.try_with(|last| last.borrow().as_ptr()).unwrap_or(c"".as_ptr())
}
