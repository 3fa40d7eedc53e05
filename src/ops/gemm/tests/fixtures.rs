//! Typical devices.

use crate::base::caps::Caps;

pub(super) fn nvidia_cards() -> [(&'static str, Caps); 5] {
    [("V100", 70), ("T4", 75), ("A100", 80), ("RTX 4090", 89), ("H100", 90)]
        .map(|(name, arch)| (name, Caps::typical_cuda(arch)))
}
