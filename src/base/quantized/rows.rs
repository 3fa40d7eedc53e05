//! Writing the rows of a weight on the host.

use super::{CHUNK, Encoding, Plane, Scaling, Sections};
use crate::base::{
    error::{Result, ensure, try_vec},
    numeric::ElementType::F16,
    parallel::parallel_map,
};

/// About how many bytes a thread writes at a time.
const BAND_BYTES: usize = 1 << 20;

/// An N × K weight, as kernels read it.
pub(crate) struct Encoded {
    pub encoding: Encoding,
    pub extents: [usize; 2],
    pub bytes: Vec<u8>,
    /// The column of the weight that each stored one is, if they are in another order.
    pub order: Option<Vec<i32>>,
}

/// One row, which starts as zeros.
pub(crate) struct Row<'a> {
    encoding: Encoding,
    sections: Sections,
    bytes: &'a mut [u8],
}

/// Fails for extents that kernels cannot count. Loaders call it before they work out any size.
pub(super) fn check_extents([n, k]: [usize; 2]) -> Result<()> {
    let most = i32::MAX as usize;
    ensure!(
        n <= most && k <= most && n.saturating_mul(k) < usize::MAX / 16,
        NotSupported,
        "a {n}x{k} weight is too large: it may have {most} rows and as many columns"
    );
    Ok(())
}

/// Fails unless an array has the length that it should.
pub(super) fn check_length(name: &str, given: usize, needed: usize, of: &str) -> Result<()> {
    ensure!(given == needed, InvalidLayout, "{of} takes {needed} {name}, but {given} were given");
    Ok(())
}

impl Encoded {
    /// `write` is given each row and its number.
    pub fn new(
        encoding: Encoding,
        extents @ [n, k]: [usize; 2],
        write: impl Fn(usize, &mut Row) + Sync,
    ) -> Result<Self> {
        let sections @ Sections { pitch, .. } = encoding.sections(k);
        let mut bytes = try_vec(n.saturating_mul(pitch))?;
        if let Some(band) = (BAND_BYTES + pitch).checked_div(pitch) {
            parallel_map(bytes.chunks_mut(band * pitch).enumerate(), |(index, rows)| {
                for (row, bytes) in (index * band..).zip(rows.chunks_mut(pitch)) {
                    write(row, &mut Row { encoding, sections, bytes });
                }
            });
        }
        Ok(Self { encoding, extents, bytes, order: None })
    }

    /// Random whole numbers of at most 256, whose sums are exact in any order.
    pub fn whole_numbers(encoding: Encoding, extents @ [_, k]: [usize; 2]) -> Result<Self> {
        let floats = match encoding.code {
            super::Code::Byte(ty) if ty.is_float() => Some([-1.0, 0.0, 1.0].map(|x| ty.encode(x))),
            _ => None,
        };
        let mask = u8::MAX >> (8 - encoding.code.bits());
        Self::new(encoding, extents, |index, row| {
            let mut random = fastrand::Rng::with_seed(index as u64);
            row.set_codes(k, |_| match floats {
                Some(floats) => floats[random.usize(..3)] as u8,
                None => random.u8(..) & mask,
            });
            let count = |plane: Plane| k.next_multiple_of(CHUNK).div_ceil(plane.span);
            if let Some(plane) = encoding.scales() {
                (0..count(plane)).for_each(|group| row.set_scale(group, plane.ty.encode(1.0)));
            }
            if let (Scaling::Nested { .. }, Some(plane)) = (encoding.scaling, encoding.offsets()) {
                (0..count(plane)).for_each(|block| row.set_offset(block, F16.encode(1.0)));
            }
        })
    }
}

impl Row<'_> {
    pub fn set_chunk(&mut self, chunk: usize, codes: [u8; CHUNK]) {
        let (quads, [low, high]): ([u32; 8], _) =
            (bytemuck::cast(codes), self.encoding.code.split());
        if low == 8 {
            return self.bytes[chunk * CHUNK..][..CHUNK].copy_from_slice(&codes);
        }
        let (mut nibbles, mut rest) = ([0u32; 4], [0u32; 2]);
        for (j, quad) in quads.into_iter().enumerate() {
            nibbles[j / 2] |= (quad & 0x0f0f0f0f) << (j % 2 * 4);
            rest[j * high / 8] |= (quad >> 4 & 0x03030303) << (j * high % 8);
        }
        for (start, words) in [(0, &nibbles[..]), (self.sections.high, &rest[..high])] {
            let bytes: &[u8] = bytemuck::cast_slice(words);
            self.bytes[start + chunk * bytes.len()..][..bytes.len()].copy_from_slice(bytes);
        }
    }

    /// All `k` of them. The last is repeated as padding, which is then no further from zero than a
    /// true weight: it meets zeros of A, and so must not overflow.
    pub fn set_codes(&mut self, k: usize, mut code: impl FnMut(usize) -> u8) {
        for chunk in 0..k.div_ceil(CHUNK) {
            self.set_chunk(chunk, std::array::from_fn(|i| code((chunk * CHUNK + i).min(k - 1))));
        }
    }

    /// From the bits of the plane's type.
    pub fn set_scale(&mut self, index: usize, bits: u64) {
        self.set(self.encoding.scales(), self.sections.scales, index, bits);
    }

    pub fn set_offset(&mut self, index: usize, bits: u64) {
        self.set(self.encoding.offsets(), self.sections.offsets, index, bits);
    }

    fn set(&mut self, plane: Option<Plane>, start: usize, index: usize, bits: u64) {
        if let Some(Plane { ty, .. }) = plane {
            ty.store_raw(&mut self.bytes[start..], index, bits);
        }
    }
}
