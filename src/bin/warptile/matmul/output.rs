//! D as a `.npy` file.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use npyz::{DType, WriteOptions, WriterBuilder};
use warptile::{B1, Dynamic, E4M3, E5M2, Element, ElementType, I4, Tensor, U4, bf16, unpack};

use crate::{arrays::Kind, output_file::OutputFile};

pub struct Output(OutputFile);

impl Output {
    /// Fails before the work, and not after it, if `path` will not do.
    pub fn check(path: &Path) -> Result<Self> {
        // Replacing such a file with one array would lose all its others.
        let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        let is_for_many = name.contains(".safetensors:")
            || [".safetensors", ".npz"].iter().any(|extension| name.ends_with(extension));
        let shown = path.display();
        ensure!(!is_for_many, "D is written in NumPy's format, so {shown} should end in .npy");
        OutputFile::check_for(Some(Kind::Npy), path).map(Self)
    }

    pub fn write(&self, d: &Tensor<Dynamic>, shape: &[usize]) -> Result<()> {
        let (dtype, bytes) = numpy_form(d)?;
        let shape: Vec<u64> = shape.iter().map(|&extent| extent as u64).collect();
        let options = WriteOptions::new_header_only().dtype(DType::Plain(dtype.parse()?));
        let header = options.shape(&shape).writer(vec![]).write_header_only()?;
        self.0.write(&[&header, &bytes])
    }
}

/// NumPy's name for D's type and its bytes. A type that NumPy lacks is widened.
fn numpy_form(d: &Tensor<Dynamic>) -> Result<(&'static str, Vec<u8>)> {
    fn widen<T: Element, const N: usize>(
        bytes: &[u8],
        len: usize,
        to: fn(T) -> [u8; N],
    ) -> Result<Vec<u8>> {
        let mut wide = vec![];
        wide.try_reserve_exact(len * N).context("no room to widen D")?;
        wide.extend(unpack(bytes, len)?.into_iter().flat_map(to));
        Ok(wide)
    }
    fn single<T: Element>(x: T) -> [u8; 4] {
        (x.to_f64() as f32).to_le_bytes()
    }
    let (bytes, len) = (d.view().to_packed()?, d.extents()[2]);
    Ok(match d.element_type() {
        ElementType::F16 => ("<f2", bytes),
        ElementType::F32 => ("<f4", bytes),
        ElementType::F64 => ("<f8", bytes),
        ElementType::I8 => ("|i1", bytes),
        ElementType::U8 => ("|u1", bytes),
        ElementType::I32 => ("<i4", bytes),
        ElementType::I16 => ("<i2", bytes),
        ElementType::CF32 => ("<c8", bytes),
        ElementType::CF64 => ("<c16", bytes),
        ElementType::BF16 => ("<f4", widen(&bytes, len, single::<bf16>)?),
        ElementType::E4M3 => ("<f4", widen(&bytes, len, single::<E4M3>)?),
        ElementType::E5M2 => ("<f4", widen(&bytes, len, single::<E5M2>)?),
        ElementType::I4 => ("|i1", widen(&bytes, len, |x: I4| x.get().to_le_bytes())?),
        ElementType::U4 => ("|u1", widen(&bytes, len, |x: U4| [x.get()])?),
        ElementType::B1 => ("|b1", widen(&bytes, len, |x: B1| [x.get()])?),
        other => bail!("a .npy file cannot hold {other}: choose another --out-type"),
    })
}
