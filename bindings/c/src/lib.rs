//! warptile for C. `include/warptile.h` is made from this crate, and its comments are for C's users.

mod attention;
mod call;
mod context;
mod conv;
mod expr;
mod matmul;
mod operators;
mod status;
mod tensor;
mod weights;

use std::{
    ffi::{CStr, c_char},
    mem::{self, MaybeUninit},
    ptr,
};

use warptile::Result;
use warptile_bindings::{ensure, error};

/// What a parameter that is not optional points to.
fn required<T>(name: &str, pointer: Option<T>) -> Result<T> {
    pointer.ok_or_else(|| error!(InvalidProblem, "{name} is null"))
}

/// A copy of `options`, or without them the defaults. It fails if one is set that this release lacks.
///
/// # Safety
///
/// `T` must be plain data, of which all zeros is a value.
unsafe fn or_zeros<T>(options: Option<&T>, reserved: fn(&T) -> [u64; 8]) -> Result<T> {
    // SAFETY: this is the caller's promise.
    let own = unsafe { options.map_or_else(|| mem::zeroed(), |given| ptr::read(given)) };
    ensure!(
        reserved(&own) == [0; 8],
        NotSupported,
        "the options have a reserved field that is not zero: start them as {{0}}, or link a later library"
    );
    Ok(own)
}

/// # Safety
///
/// `pointer` must be null, or a C string that outlives `'a`.
unsafe fn text<'a>(pointer: *const c_char) -> Result<Option<&'a str>> {
    // SAFETY: this is the caller's promise.
    let bytes = (!pointer.is_null()).then(|| unsafe { CStr::from_ptr(pointer) });
    let decode = |bytes: &'a CStr| {
        bytes.to_str().map_err(|_| error!(InvalidProblem, "{bytes:?} is not UTF-8"))
    };
    bytes.map(decode).transpose()
}

/// Stores a new handle, or null if `make` fails. C need not have initialized the place.
fn create<T>(
    out: Option<&mut MaybeUninit<*mut T>>,
    make: impl FnOnce() -> Result<T>,
) -> status::Status {
    status::report(|| {
        let out = required("the place for the handle", out)?.write(ptr::null_mut());
        make().map(|made| *out = Box::into_raw(Box::new(made)))
    })
}

fn destroy<T>(handle: Option<Box<T>>) {
    _ = warptile_bindings::guarded(|| Ok(handle.map(drop)));
}
