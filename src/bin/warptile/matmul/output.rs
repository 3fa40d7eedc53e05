//! D as a `.npy` file, which appears whole or not at all.

use std::{
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use npyz::{DType, WriteOptions, WriterBuilder};
use tempfile::NamedTempFile;
use warptile::{B1, Dynamic, Element, ElementType, I4, Tensor, U4, bf16, unpack};

pub struct Output {
    path: PathBuf,
    /// A pipe or a device, which must be written to and not replaced.
    special: bool,
}

impl Output {
    /// Fails before the work, and not after it, if `path` will not do.
    pub fn check(path: &Path) -> Result<Self> {
        let shown = path.display();
        ensure!(!path.is_dir(), "{shown} is a folder: name a .npy file to write");
        let is_model = path.extension().is_some_and(|extension| extension == "safetensors");
        ensure!(!is_model, "D is written in NumPy's format, so {shown} should end in .npy");
        if fs::metadata(path).is_ok_and(|found| !found.is_file()) {
            return Ok(Self { path: path.into(), special: true });
        }
        // A link stays a link: the file that it leads to is replaced.
        let output = Self { path: fs::canonicalize(path).unwrap_or(path.into()), special: false };
        output.temporary().with_context(|| format!("cannot write {shown}"))?;
        Ok(output)
    }

    pub fn write(&self, d: &Tensor<Dynamic>, shape: &[usize]) -> Result<()> {
        let (dtype, bytes) = numpy_form(d)?;
        let shape: Vec<u64> = shape.iter().map(|&extent| extent as u64).collect();
        let options = WriteOptions::new_header_only().dtype(DType::Plain(dtype.parse()?));
        let header = options.shape(&shape).writer(vec![]).write_header_only()?;
        let fill = |mut file: &File| file.write_all(&header).and_then(|()| file.write_all(&bytes));
        let replace = || {
            let temporary = self.temporary()?;
            fill(temporary.as_file())?;
            if let Ok(old) = fs::metadata(&self.path) {
                temporary.as_file().set_permissions(old.permissions())?;
            }
            temporary.as_file().sync_all()?;
            Ok(temporary.persist(&self.path).map(drop)?)
        };
        let written =
            if self.special { File::create(&self.path).and_then(|x| fill(&x)) } else { replace() };
        written.with_context(|| format!("cannot write {}", self.path.display()))
    }

    /// Beside the output, as only a rename within one file system is atomic.
    fn temporary(&self) -> io::Result<NamedTempFile> {
        let folder = self.path.parent().unwrap_or(Path::new("."));
        // The default would make a file that only its owner can read.
        tempfile::Builder::new().prefix(".warptile-").make_in(folder, |path| File::create_new(path))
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
    let (bytes, len) = (d.view().to_packed()?, d.extents()[2]);
    Ok(match d.element_type() {
        ElementType::F16 => ("<f2", bytes),
        ElementType::F32 => ("<f4", bytes),
        ElementType::F64 => ("<f8", bytes),
        ElementType::I8 => ("|i1", bytes),
        ElementType::U8 => ("|u1", bytes),
        ElementType::I32 => ("<i4", bytes),
        ElementType::BF16 => ("<f4", widen(&bytes, len, |x: bf16| x.to_f32().to_le_bytes())?),
        ElementType::I4 => ("|i1", widen(&bytes, len, |x: I4| x.get().to_le_bytes())?),
        ElementType::U4 => ("|u1", widen(&bytes, len, |x: U4| [x.get()])?),
        ElementType::B1 => ("|b1", widen(&bytes, len, |x: B1| [x.get()])?),
        other => bail!("a .npy file cannot hold {other}: choose another --out-type"),
    })
}
