//! Where a tile's elements lie in shared memory, so that no warp's access has a bank conflict.

use super::{Major, thread_map::ThreadMap};
use crate::codegen::index::Index;

/// The bytes in one pass over all 32 banks.
const LINE_BYTES: u32 = 128;

/// XORs high bits of a byte offset into the bits that pick one of a line's eight 16-byte vectors.
/// Each term is `(target bits, how far above them the source bits are)`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Swizzle(&'static [(u32, u32)]);

impl Swizzle {
    const NONE: Self = Self(&[]);

    /// For `ldmatrix`, which reads the same vector of eight adjacent rows.
    pub fn ldmatrix(row_bytes: u32) -> Self {
        Self(match row_bytes {
            ..=16 => &[],
            32 => &[(0x10, 3)],
            64 => &[(0x30, 3)],
            _ => &[(0x70, 3)],
        })
    }

    /// For Volta's quad pairs. With K contiguous, half a warp reads the same vector of rows 0–3 and
    /// 8–11. Otherwise it reads two adjacent vectors of four adjacent rows.
    pub fn volta(major: Major, row_bytes: u32) -> Self {
        Self(match (major, row_bytes) {
            (Major::K, ..=32) => &[(0x10, 4)],
            (Major::K, 64) => &[(0x10, 3), (0x20, 4)],
            (Major::K, _) => &[(0x30, 3), (0x40, 4)],
            (Major::Mn, ..=64) => &[(0x20, 2)],
            (Major::Mn, _) => &[(0x60, 2)],
        })
    }

    fn apply(self, offset: Index) -> Index {
        let flips = self.0.iter().map(|&(bits, shift)| (offset.clone() / (1 << shift)) & bits);
        offset.clone() ^ flips.sum::<Index>()
    }

    fn targets(self) -> u32 {
        self.0.iter().map(|(bits, _)| bits).sum()
    }
}

/// One stage of one operand. Offsets count bytes if swizzled or [in bytes](Self::in_bytes), else
/// elements.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct SharedTile {
    /// The axis that is contiguous here, which need not be the one that is in global memory.
    pub major: Major,
    /// `(contiguous, strided)`.
    extents: [u32; 2],
    /// Wide tiles are cut into panels of this many elements, stored one after another.
    panel: u32,
    /// The elements from one row of a panel to the next.
    pitch: u32,
    /// An element's width, in eighths of the unit that offsets count.
    eighths: u32,
    swizzle: Swizzle,
}

impl SharedTile {
    /// Rows with `pad` unused elements after each.
    pub fn padded(major: Major, extents: [u32; 2], pad: u32) -> Self {
        let extents @ [panel, _] = major.orient(extents);
        Self { major, extents, panel, pitch: panel + pad, eighths: 8, swizzle: Swizzle::NONE }
    }

    /// Packed panels at most one line wide, permuted by `swizzle(a row's bytes)`.
    pub fn swizzled(
        major: Major,
        extents: [u32; 2],
        bits: u32,
        swizzle: impl Fn(u32) -> Swizzle,
    ) -> Self {
        let extents = major.orient(extents);
        let panel = extents[0].min(LINE_BYTES * 8 / bits);
        let swizzle = swizzle(panel * bits / 8);
        Self { major, extents, panel, pitch: panel, eighths: bits, swizzle }
    }

    /// As Hopper's TMA writes boxes, and `wgmma` reads them: in the widest panels of which
    /// `whole` elements along a line make a whole number, with the swizzle of `ldmatrix`.
    pub fn boxed(major: Major, extents: [u32; 2], bits: u32, whole: u32) -> Self {
        let panel = (1 << whole.trailing_zeros()).min(LINE_BYTES * 8 / bits);
        let (extents, swizzle) = (major.orient(extents), Swizzle::ldmatrix(panel * bits / 8));
        Self { major, extents, panel, pitch: panel, eighths: bits, swizzle }
    }

    /// The same panels, for Volta's reads along a line.
    pub fn for_volta(self) -> Self {
        Self { swizzle: Swizzle::volta(Major::K, self.pitch()), ..self }
    }

    /// The elements in a panel's line, and its lines.
    pub fn panel(&self) -> [u32; 2] {
        [self.panel, self.extents[1]]
    }

    pub fn panels(&self) -> u32 {
        self.extents[0] / self.panel
    }

    pub fn in_bytes(self, bits: u32) -> Self {
        Self { eighths: bits, ..self }
    }

    pub fn size(&self) -> u32 {
        self.extents[0] / self.panel * self.extents[1] * self.pitch()
    }

    pub fn pitch(&self) -> u32 {
        self.pitch * self.eighths / 8
    }

    /// The offset of element `(mn, k)`.
    pub fn offset(&self, coordinate: [Index; 2]) -> Index {
        let [contiguous, strided] = self.major.orient(coordinate);
        let (row, column) = if self.panel < self.extents[0] {
            (contiguous.clone() / self.panel * self.extents[1] + strided, contiguous % self.panel)
        } else {
            (strided, contiguous)
        };
        let column = column * self.eighths.div_ceil(8) / 8u32.div_ceil(self.eighths);
        self.swizzle.apply(row * self.pitch() + column)
    }

    /// The offset of value `i` of thread `t`, in a form that is cheap once `i` is a constant.
    ///
    /// The two parts of a coordinate share no bit, and a swizzle is linear over bits, so each part
    /// is swizzled alone. Only the target bits then need an XOR; the rest fits in an instruction's
    /// immediate offset.
    pub fn address(&self, map: &ThreadMap) -> Index {
        let [thread, value] = map.parts().map(|part| self.offset(part));
        match self.swizzle.targets() {
            0 => thread + value,
            targets => (thread ^ (value.clone() & targets)) + (value & !targets),
        }
    }
}
