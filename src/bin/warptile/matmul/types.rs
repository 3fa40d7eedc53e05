//! Which types the files' arrays take on the device.

use anyhow::{Result, bail};
use warptile::ElementType::{self, CF32, CF64, F32, F64, I16, I32};

use crate::arrays::{Array, Stored};

/// The types of A and B when the user names none. Floats are promoted as NumPy promotes them.
pub fn common(a: &Array, b: &Array) -> Result<[ElementType; 2]> {
    Ok(match [as_factor(a)?, as_factor(b)?] {
        [a, b] if a == b || !(a.is_float() || b.is_float()) => [a, b],
        [a, b] if a.is_complex() || b.is_complex() => {
            [if is_double(a) || is_double(b) { CF64 } else { CF32 }; 2]
        }
        // The 8-bit floats multiply each other.
        [a, b] if a.is_float() && b.is_float() && a.bits() + b.bits() == 16 => [a, b],
        // Such as f16 and bf16: neither holds the other.
        [a, b] if a.bits() == b.bits() => [F32; 2],
        [a, b] => [if a.bits() > b.bits() { a } else { b }; 2],
    })
}

/// D's type when the user names none. `complex` says whether a scale or a term is.
pub fn output(factor: ElementType, complex: bool) -> ElementType {
    match complex {
        true if is_double(factor) || !factor.is_float() => CF64,
        true => CF32,
        false => factor.default_output(),
    }
}

pub fn is_double(ty: ElementType) -> bool {
    matches!(ty, F64 | CF64)
}

/// No kernel multiplies bool or integers wider than a byte, but `f64` usually holds them exactly.
fn as_factor(array: &Array) -> Result<ElementType> {
    let Array { name, stored, .. } = array;
    if let Some(ty) = stored.element().filter(|ty| !matches!(ty, I16 | I32)) {
        return Ok(ty);
    }
    check_survives(array)?;
    note!("{name} is {stored}, so the product is computed in f64");
    Ok(F64)
}

/// Fails if `array` holds an integer that `f64` would change.
pub fn check_survives(array: &Array) -> Result<()> {
    let Array { name, stored, .. } = array;
    match array.integers().find(|&value| value as f64 as i128 != value) {
        None => Ok(()),
        Some(value) => {
            bail!(
                "{name} holds the {stored} {value}, which f64 cannot: pass --type f64 to round it"
            )
        }
    }
}

/// The type for C or the bias. It is `f64` only where that could show in D, as some GPUs lack it.
pub fn of_term(term: &Array, factor: ElementType, output: ElementType) -> ElementType {
    let fits = |value| i32::try_from(value).is_ok();
    let single = output.is_float() && !is_double(output) && !is_double(factor);
    match term.stored.element() {
        Some(CF64) if single => CF32,
        Some(ty) if ty != F64 => ty,
        _ if term.stored != Stored::F64 && term.integers().all(fits) => I32,
        _ if single => F32,
        _ => F64,
    }
}
