//! The numbers that define a kernel within its family.

use std::{fmt, str::FromStr};

use super::Family;
use crate::error::{Error, Result, error};

/// A family and its tile shapes.
///
/// It prints and parses as `family_block_warp_stages`: `sm80_128x256x32_64x64_3` has blocks of
/// 128 × 256 outputs that advance 32 elements along K, warps of 64 × 64, and three stages.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Kernel {
    pub(crate) family: Family,
    pub(crate) block: [u32; 3],
    pub(crate) warp: [u32; 2],
    pub(crate) stages: u32,
}

impl Kernel {
    /// The family that this kernel belongs to.
    pub fn family(&self) -> Family {
        self.family
    }

    /// The M, N and K of the tile that one block (workgroup) multiplies at a time.
    pub fn block(&self) -> [u32; 3] {
        self.block
    }

    /// The M and N of the part that one warp (subgroup) computes.
    pub fn warp(&self) -> [u32; 2] {
        self.warp
    }

    /// How many tiles along K shared memory holds.
    pub fn stages(&self) -> u32 {
        self.stages
    }
}

impl fmt::Display for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { family, block: [m, n, k], warp: [warp_m, warp_n], stages } = self;
        f.pad(&format!("{family}_{m}x{n}x{k}_{warp_m}x{warp_n}_{stages}"))
    }
}

impl FromStr for Kernel {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        fn numbers<const N: usize>(text: &str) -> Option<[u32; N]> {
            let numbers =
                text.split('x').map(|n| n.parse().ok().filter(|n| (1..=4096).contains(n)));
            numbers.collect::<Option<Vec<u32>>>()?.try_into().ok()
        }
        let malformed =
            || error!(InvalidProblem, "{text:?} is not a kernel name like sm80_128x256x32_64x64_3");
        let [family, block, warp, stages] = text.split('_').collect::<Vec<_>>()[..] else {
            return Err(malformed());
        };
        match (numbers(block), numbers(warp), numbers(stages)) {
            (Some(block), Some(warp), Some([stages])) => {
                Ok(Self { family: family.parse()?, block, warp, stages })
            }
            _ => Err(malformed()),
        }
    }
}
