//! 8-bit floats with a scale for each square block. Each row gets a copy of its blocks' scales.

use super::{
    Encoded, Encoding, FP8_BLOCK, Floats,
    rows::{check_extents, check_length},
};
use crate::base::{error::Result, numeric::E4M3};

impl Encoded {
    pub fn from_block_fp8(
        extents @ [n, k]: [usize; 2],
        codes: &[E4M3],
        scales: Floats,
    ) -> Result<Self> {
        check_extents(extents)?;
        let [down, across] = extents.map(|extent| extent.div_ceil(FP8_BLOCK));
        let of = format!("a {n}x{k} weight in blocks of {FP8_BLOCK}x{FP8_BLOCK}");
        check_length("codes", codes.len(), n * k, &of)?;
        check_length("scales", scales.len(), down * across, &of)?;
        Self::new(Encoding::BLOCK_FP8, extents, |index, row| {
            row.set_codes(k, |column| codes[index * k + column].to_bits());
            for block in 0..across {
                row.set_scale(
                    block,
                    scales.get(index / FP8_BLOCK * across + block).to_bits().into(),
                );
            }
        })
    }
}
