//! The `--precision` flag's values.

use warptile::Precision;

#[derive(Clone, Copy, Default, clap::ValueEnum)]
pub enum PrecisionFlag {
    /// Exact factors; f16 and bf16 are summed in f32
    #[default]
    Full,
    /// f32 factors may be rounded to TF32
    Tf32,
    /// f16 products may be summed in f16
    F16Accumulation,
    /// f32 factors may be split in two parts for tensor cores, at about f32's accuracy
    SplitF32,
    /// bf16 factors may be scaled into f16, where tensor cores take only that
    ScaledBf16,
}

impl From<PrecisionFlag> for Precision {
    fn from(flag: PrecisionFlag) -> Self {
        match flag {
            PrecisionFlag::Full => Self::Full,
            PrecisionFlag::Tf32 => Self::Tf32,
            PrecisionFlag::F16Accumulation => Self::F16Accumulation,
            PrecisionFlag::SplitF32 => Self::SplitF32,
            PrecisionFlag::ScaledBf16 => Self::ScaledBf16,
        }
    }
}
