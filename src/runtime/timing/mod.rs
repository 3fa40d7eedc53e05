//! What tuning and the profiler share: random data, copies of it that outlast the cache, and rounds.

mod noise;
mod rounds;

pub(crate) use noise::fill_with_noise;
#[cfg(feature = "cli")]
pub(crate) use rounds::Contender;
pub(crate) use rounds::{Laps, Launches, Pace, laps};

use crate::{
    backend::{BackendKind, DeviceInfo},
    base::caps::Caps,
};

/// The longest sequence that is recorded.
const MOST_LAUNCHES: usize = 4096;
/// Where a GPU does not tell the size of its last cache, this is as large as they come.
const ASSUMED_CACHE_BYTES: usize = 96 << 20;
/// Every copy is as well aligned as an allocation of its own would be.
const ALIGNMENT: usize = 256;

/// What operands must exceed if each launch is to read them from memory.
pub(crate) fn cache_bytes(device: &DeviceInfo) -> usize {
    #[cfg(feature = "cuda-unpinned")]
    if let Some(bytes) = crate::backend::cuda::cache_bytes(device) {
        return bytes;
    }
    if is_gpu(device) { ASSUMED_CACHE_BYTES } else { 0 }
}

pub(crate) fn is_gpu(device: &DeviceInfo) -> bool {
    device.backend != BackendKind::Cpu && !device.software
}

/// For operands of these sizes, the bytes from one copy of each to the next, and how many copies.
pub(crate) fn rotation<Sizes: AsMut<[usize]>>(
    caps: &Caps,
    mut bytes: Sizes,
    cache_bytes: usize,
) -> (Sizes, usize) {
    let pitches = bytes.as_mut();
    pitches.iter_mut().for_each(|size| *size = size.div_ceil(ALIGNMENT).saturating_mul(ALIGNMENT));
    let footprint = pitches.iter().copied().fold(0, usize::saturating_add);
    // Twice the cache, as it does not always evict the oldest line.
    let wanted = (2 * cache_bytes).div_ceil(footprint).min(MOST_LAUNCHES);
    let room = pitches.iter().map(|&pitch| caps.buffer_bytes / pitch as u64);
    let copies = room.fold(wanted as u64, u64::min).max(1) as usize;
    (bytes, copies)
}
