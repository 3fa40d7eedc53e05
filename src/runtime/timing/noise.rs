//! Random operands. All bits must vary: a GPU draws less power on tame data, and so runs faster.

use fastrand::Rng;

use crate::base::{numeric::ElementType, parallel::parallel_map};

const CHUNK_BYTES: usize = 1 << 20;

/// Floats between −1 and 1, or integers over their whole range, whatever the number of cores.
pub(crate) fn fill_with_noise(ty: ElementType, bytes: &mut [u8], seed: u64) {
    let ty = ty.real();
    // Rounding to a narrow float is slow, so those values are drawn from a table.
    let count = if ty.is_float() && ty.bits() <= 16 { 1 << ty.bits() } else { 0 };
    let table: Vec<u16> = (0..count)
        .map(|i| ty.encode(f64::from(2 * i + 1) / f64::from(count) - 1.0) as u16)
        .collect();
    parallel_map(bytes.chunks_mut(CHUNK_BYTES).enumerate(), |(index, chunk)| {
        fill(ty, chunk, &mut Rng::with_seed(seed ^ index as u64), &table);
    });
}

fn fill(ty: ElementType, chunk: &mut [u8], random: &mut Rng, table: &[u16]) {
    random.fill(chunk);
    match ty {
        ElementType::F16 | ElementType::BF16 => {
            replace(chunk, |x| table[usize::from(u16::from_le_bytes(x))].to_le_bytes());
        }
        ElementType::E4M3 | ElementType::E5M2 => {
            replace(chunk, |[x]| [table[usize::from(x)] as u8])
        }
        ElementType::F32 => {
            replace(chunk, |x| (i32::from_le_bytes(x) as f32 / i32::MAX as f32).to_le_bytes());
        }
        ElementType::F64 => {
            replace(chunk, |x| (i64::from_le_bytes(x) as f64 / i64::MAX as f64).to_le_bytes());
        }
        _ => {}
    }
}

fn replace<const N: usize>(bytes: &mut [u8], change: impl Fn([u8; N]) -> [u8; N]) {
    bytes.as_chunks_mut().0.iter_mut().for_each(|element| *element = change(*element));
}
