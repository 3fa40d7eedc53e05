//! A kernel's text: a short generated header, then hand-written files that call it.

pub(super) mod cuda;
mod header;
mod template;
pub(super) mod wgsl;

use self::header::Header;
use super::spec::{Repack, Source};
use crate::{caps::Caps, error::Result, expr::Language};

pub(super) const REPACK_THREADS: u32 = 256;

pub(super) fn repack(spec: Repack, caps: &Caps) -> Result<Source> {
    let language = if caps.wgsl().is_some() { Language::Wgsl } else { Language::Cuda };
    let mut header = Header::new(language);
    header.params(&["a", "d"], &[]);
    header.constant("THREADS", REPACK_THREADS);
    header.constant("VECTOR", spec.ty.per_vector());
    header.flag("TRANSPOSES", spec.transposes);
    Ok(Source {
        name: format!("repack_{}", spec.ty),
        text: match language {
            Language::Wgsl => wgsl::repack(header, spec.ty)?,
            Language::Cuda => cuda::repack(header, spec.ty),
        },
        threads: REPACK_THREADS,
        shared_bytes: 0,
        instruction: None,
    })
}
