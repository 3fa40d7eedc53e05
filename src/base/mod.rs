//! Errors, threads, element types, layouts, and what a device can do.

pub(crate) mod caps;
pub(crate) mod error;
pub(crate) mod layout;
pub(crate) mod numeric;
pub(crate) mod operand;
pub(crate) mod parallel;
pub(crate) mod quantized;
pub(crate) mod sync;
