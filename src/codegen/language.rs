//! The two languages that kernels are written in.

use crate::base::caps::Caps;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Language {
    Wgsl,
    Cuda,
}

impl Language {
    /// That of a GPU.
    pub fn of(caps: &Caps) -> Self {
        if caps.wgsl().is_some() { Self::Wgsl } else { Self::Cuda }
    }
}
