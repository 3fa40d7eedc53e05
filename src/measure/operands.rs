//! Random operands, in enough copies that launches find none of them in the cache.

use std::sync::Mutex;

use super::{Case, parallel_map, rounds::MOST_LAUNCHES};
use crate::{
    device::Device,
    error::{Error, Result, ensure, try_vec},
    layout::Layout,
    numeric::ElementType,
    reference::{Matrix, Product},
    tensor::{Dynamic, Tensor},
};

/// Every copy is as well aligned as an allocation of its own would be.
const ALIGNMENT: usize = 256;
const CHUNK_BYTES: usize = 1 << 20;

pub(super) struct Operands {
    pub case: Case,
    pub copies: usize,
    /// The bytes from one copy of A, B and D to the next.
    pub pitches: [usize; 3],
    /// All copies of A and of B.
    pub host: [Vec<u8>; 2],
    pub a: Tensor<Dynamic>,
    pub b: Tensor<Dynamic>,
    pub d: Tensor<Dynamic>,
    /// Kernels are compiled and checked side by side, but take turns to write D.
    pub turn: Mutex<()>,
}

impl Operands {
    pub fn new(device: &Device, case: &Case, cache_bytes: usize) -> Result<Self> {
        case.factors()?;
        ensure!(!case.extents.contains(&0), InvalidProblem, "an empty product cannot be timed");
        let pitches = case.bytes().map(|bytes| bytes.div_ceil(ALIGNMENT).saturating_mul(ALIGNMENT));
        let footprint = pitches.into_iter().fold(0, usize::saturating_add);
        // Twice the cache, as it does not always evict the oldest line.
        let wanted = (2 * cache_bytes).div_ceil(footprint).min(MOST_LAUNCHES);
        let room = pitches.map(|pitch| device.backend().caps().buffer_bytes / pitch as u64);
        let copies = room.into_iter().fold(wanted as u64, u64::min).max(1) as usize;

        // The device comes first, so that a case too large for it fails before any work is done.
        let allocate = |i: usize| {
            let ty = case.formats[i].ty;
            let len = (copies * pitches[i] / 16).saturating_mul(ty.per_vector() as usize);
            Tensor::zeros_of(device, ty, [len]).map_err(|why| {
                let (name, shape) = (["A", "B", "D"][i], case.layouts()[i].shape());
                Error::new(why.kind(), format!("no room for {name}, which is {shape}: {why}"))
            })
        };
        let (a, b, d) = (allocate(0)?, allocate(1)?, allocate(2)?);
        let fill = |i: usize, tensor: &Tensor<Dynamic>| -> Result<_> {
            let bytes = random(case.formats[i].ty, copies * pitches[i], i as u64)?;
            device.backend().write(&tensor.view().storage.buffer, &bytes)?;
            Ok(bytes)
        };
        let host = [fill(0, &a)?, fill(1, &b)?];
        Ok(Self { case: *case, copies, pitches, host, a, b, d, turn: Mutex::new(()) })
    }

    /// Where one copy of A, B and D lies.
    pub fn layouts(&self, copy: usize) -> [Layout; 3] {
        std::array::from_fn(|i| {
            let per_vector = self.case.formats[i].ty.per_vector() as usize;
            self.case.layouts()[i].with_offset(copy * self.pitches[i] / 16 * per_vector)
        })
    }

    /// What the first D holds before a check, so that an earlier result cannot pass for a new one.
    pub fn poison(&self) -> Result<Vec<u8>> {
        let mut bytes = try_vec(self.pitches[2])?;
        bytes.fill(0xff);
        Ok(bytes)
    }

    /// What is wrong with `d` as the product of the first copies, if anything.
    pub fn mismatch(&self, d: &[u8]) -> Option<String> {
        let (bytes, layouts) = ([&self.host[0], &self.host[1], d], self.layouts(0));
        let [a, b, d] = [0, 1, 2].map(|i| Matrix {
            bytes: bytes[i],
            ty: self.case.formats[i].ty,
            layout: layouts[i],
        });
        let product = Product { precision: self.case.precision, ..Product::new(a, b) };
        product.check(d).err().map(|mismatch| mismatch.to_string())
    }
}

/// Floats between −1 and 1, or integers over their whole range. All bits must vary: a GPU draws
/// less power on tame data, and so runs faster.
fn random(ty: ElementType, len: usize, seed: u64) -> Result<Vec<u8>> {
    let mut bytes = try_vec(len)?;
    // Rounding to 16 bits is slow, so those values are drawn from a table.
    let table: Vec<[u8; 2]> = (0..if ty.bits() == 16 { 1 << 16 } else { 0 })
        .map(|i| (ty.encode(f64::from(i) / 32768.0 - 1.0) as u16).to_le_bytes())
        .collect();
    parallel_map(bytes.chunks_mut(CHUNK_BYTES).enumerate(), |(index, chunk)| {
        let mut random = fastrand::Rng::with_seed(seed << 32 | index as u64);
        random.fill(chunk);
        match ty {
            ElementType::F16 | ElementType::BF16 => {
                replace(chunk, |x| table[usize::from(u16::from_le_bytes(x))]);
            }
            ElementType::F32 => {
                replace(chunk, |x| (i32::from_le_bytes(x) as f32 / i32::MAX as f32).to_le_bytes());
            }
            ElementType::F64 => {
                replace(chunk, |x| (i64::from_le_bytes(x) as f64 / i64::MAX as f64).to_le_bytes());
            }
            _ => {}
        }
    });
    Ok(bytes)
}

fn replace<const N: usize>(bytes: &mut [u8], change: impl Fn([u8; N]) -> [u8; N]) {
    bytes.as_chunks_mut().0.iter_mut().for_each(|element| *element = change(*element));
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        BackendKind, Precision,
        measure::{Format, own},
    };

    #[test]
    fn copies_exceed_the_cache_and_an_unwritten_result_is_noticed() {
        let device = Device::options().backend(BackendKind::Cpu).open().unwrap();
        let formats =
            [false, true, true].map(|column_major| Format { ty: ElementType::F16, column_major });
        let case = Case { extents: [2, 9, 10, 11], formats, precision: Precision::Full };
        let operands = Operands::new(&device, &case, 10_000).unwrap();
        assert_eq!((operands.pitches, operands.copies), ([512; 3], 14));
        assert_eq!(operands.layouts(13).map(|layout| layout.offset()), [13 * 256; 3]);

        assert!(operands.mismatch(&operands.poison().unwrap()).is_some());
        assert!(operands.mismatch(&[0; 512]).is_some());
        let entry = own::enter(&operands, &[None]).remove(0);
        assert_eq!(entry.checked.unwrap().1, None);
    }
}
