//! Typical devices.

use crate::base::caps::Caps;

pub(super) fn nvidia_cards() -> [(&'static str, Caps); 7] {
    [
        ("V100", 70),
        ("T4", 75),
        ("A100", 80),
        ("RTX 4090", 89),
        ("H100", 90),
        ("B200", 100),
        ("RTX 5090", 120),
    ]
    .map(|(name, arch)| (name, Caps::typical_cuda(arch)))
}
