//! Arrays from `.npy`, safetensors and GGUF files. Only the bytes of the array asked for are read.

mod array;
mod gguf;
mod kind;
mod model;
mod npy;
mod scale;
mod weights;

use std::{
    fs::File,
    io::{BufRead, BufReader, Read, Seek},
    path::Path,
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use warptile::ElementType;

use self::model::Model;
pub use self::{
    array::{Array, Stored, Tuple, count, packed_strides, spoils},
    kind::Kind,
    model::Entry,
    weights::Weights,
};

/// How to read an operand.
#[derive(Clone, Copy)]
pub struct Reading<'a> {
    /// What messages call it.
    pub name: &'static str,
    /// The types that the user has named, for bytes whose file names none.
    pub types: &'a [ElementType],
    /// Whether to apply a scale that is stored beside it.
    pub dequantize: bool,
    /// Whether the caller can apply a scale that is one number, so that the array stays narrow.
    pub has_alpha: bool,
}

/// Reads `operand`, which is a path, perhaps with a colon and a tensor's or a layer's name after it. It is yet to
/// be multiplied by the number.
pub fn read(operand: &Path, how: Reading<'_>) -> Result<(Array, Option<f64>)> {
    let (path, tensor) = split(operand);
    let read = || match (open(path)?, tensor) {
        ((Kind::Npy, file), None) => Ok((npy::array(how, file)?, None)),
        ((Kind::Npy, _), Some(tensor)) => {
            bail!("a .npy file holds one array: leave out `:{tensor}`")
        }
        ((kind, file), _) => {
            let mut model = Model::new(path, kind, file)?;
            if let Some(name) = tensor.filter(|name| !model.has(name))
                && let Some(layer) = weights::layer(&mut model, path, name, how)?
            {
                return Ok(layer);
            }
            let tensor = model.find(tensor)?;
            let array = model.read(how.name, &tensor)?;
            scale::apply(array, &mut model, &tensor, how)
        }
    };
    read().with_context(|| format!("cannot read {} from {}", how.name, path.display()))
}

/// What a file holds. Only its headers are read.
pub fn list(path: &Path) -> Result<Vec<Entry>> {
    let list = || match open(path)? {
        (Kind::Npy, file) => Ok(vec![npy::entry(file)?]),
        (kind, file) => Model::new(path, kind, file)?.entries(),
    };
    list().with_context(|| format!("cannot read {}", path.display()))
}

/// A file of a kind that can be read.
fn open(path: &Path) -> Result<(Kind, BufReader<File>)> {
    let mut file = BufReader::with_capacity(kind::START_BYTES, File::open(path)?);
    let start = file.fill_buf()?;
    ensure!(!start.is_empty(), "the file is empty");
    ensure!(
        !start.starts_with(b"version https://git-lfs"),
        "it is only a Git LFS pointer: fetch the file with `git lfs pull`"
    );
    match Kind::of(start) {
        Some(Kind::Foreign(what, advice)) => bail!("it is {what}: {advice}"),
        Some(kind) => Ok((kind, file)),
        None => {
            bail!("it is neither a .npy nor a safetensors file, nor an index of those, nor GGUF")
        }
    }
}

/// Paths and tensor names may both hold colons, so the file system decides where one ends.
fn split(operand: &Path) -> (&Path, Option<&str>) {
    let Some(text) = operand.to_str().filter(|_| !operand.exists()) else { return (operand, None) };
    let splits = text.match_indices(':').map(|(at, _)| (Path::new(&text[..at]), &text[at + 1..]));
    let is_it = |path: &Path| {
        path.is_file()
            || path.extension().is_some_and(|x| x == "safetensors" || x == "json" || x == "gguf")
    };
    splits
        .map(|(path, name)| (path, Some(name)))
        .find(|(path, _)| is_it(path))
        .unwrap_or((operand, None))
}

fn data(file: &mut BufReader<File>, stored: Stored, shape: &[usize]) -> Result<Vec<u8>> {
    let what = format!("an array of shape {} and type {stored}", Tuple(shape));
    let len = count(shape).saturating_mul(stored.bytes());
    ensure!(len < usize::MAX, "its header is damaged: no file can hold {what}");
    exactly(file, len, &what)
}

/// The next `len` bytes. Memory is taken only for bytes that are really there.
fn exactly(file: &mut BufReader<File>, len: usize, what: &str) -> Result<Vec<u8>> {
    let truncated =
        |left| anyhow!("it is truncated: {what} takes {len} bytes, and {left} are there");
    let (mut bytes, metadata) = (vec![], file.get_ref().metadata()?);
    // A pipe has no length to go by.
    if metadata.is_file() {
        let left = metadata.len().saturating_sub(file.stream_position()?);
        ensure!(left >= len as u64, truncated(left));
        bytes.try_reserve_exact(len).with_context(|| format!("{what} takes {len} bytes"))?;
    }
    let got = file.take(len as u64).read_to_end(&mut bytes)?;
    ensure!(got == len, truncated(got as u64));
    Ok(bytes)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::fuzz::{damaged, seeded};

    /// One key, and one block of Q4_0.
    const GGUF: &[u8] = b"GGUF\x03\0\0\0\x01\0\0\0\0\0\0\0\x01\0\0\0\0\0\0\0\
        \x01\0\0\0\0\0\0\0k\x09\0\0\0\0\0\0\0\x01\0\0\0\0\0\0\0\x07\
        \x01\0\0\0\0\0\0\0x\x01\0\0\0\x20\0\0\0\0\0\0\0\x02\0\0\0\0\0\0\0\0\0\0\0";

    /// A header of any format, which is damaged before its length is put in front of it.
    fn file() -> impl Strategy<Value = Vec<u8>> {
        let npy = "{'descr': '>f4', 'fortran_order': True, 'shape': (2, 3), }\n";
        let model = r#"{"x":{"dtype":"F32","shape":[2,3],"data_offsets":[0,24]}}"#;
        let header = |text: &str| damaged(vec![text.into()], &["(", "[", ",", "0,", "c8", "L"]);
        let npy = header(npy).prop_map(|text| {
            [b"\x93NUMPY\x01\x00", &(text.len() as u16).to_le_bytes()[..], &text, &[0; 24]].concat()
        });
        let model = header(model)
            .prop_map(|text| [&(text.len() as u64).to_le_bytes()[..], &text, &[0; 24]].concat());
        let gguf = (0..GGUF.len(), any::<u8>())
            .prop_map(|(at, byte)| [&GGUF[..at], &[byte], &GGUF[at + 1..], &[0; 64]].concat());
        prop_oneof![npy, model, gguf]
    }

    /// A model whose layer `x` is of GPTQ or in blocks of FP8, with any of its extents changed.
    fn layer() -> impl Strategy<Value = Vec<u8>> {
        let gptq =
            [("qweight", "I32", [4, 8]), ("qzeros", "I32", [1, 1]), ("scales", "F32", [1, 8])];
        let fp8 = [("weight", "F8_E4M3", [8, 32]), ("weight_scale_inv", "F32", [1, 1])];
        let extent =
            proptest::option::weighted(0.15, proptest::sample::select(&[0, 1, 2, 8, 32][..]));
        (any::<bool>(), proptest::collection::vec(extent, 6)).prop_map(move |(is_gptq, changes)| {
            let (mut header, mut end) = (serde_json::Map::new(), 0);
            let parts = if is_gptq { &gptq[..] } else { &fp8 };
            for (&(part, ty, shape), changes) in parts.iter().zip(changes.chunks(2)) {
                let shape = [0, 1].map(|axis| changes[axis].unwrap_or(shape[axis]));
                let span = [end, end + count(&shape) * if ty == "F8_E4M3" { 1 } else { 4 }];
                let entry = serde_json::json!({"dtype": ty, "shape": shape, "data_offsets": span});
                (_, end) = (header.insert(format!("x.{part}"), entry), span[1]);
            }
            let text = serde_json::to_vec(&header).unwrap();
            [&(text.len() as u64).to_le_bytes()[..], &text, &vec![0x38; end]].concat()
        })
    }

    proptest! {
        #![proptest_config(seeded(2000))]

        #[test]
        fn a_damaged_header_is_refused_or_describes_bytes_that_are_there(
            (bytes, name) in prop_oneof![3 => (file(), Just("")), 1 => (layer(), Just(":x"))],
        ) {
            let folder = tempfile::tempdir()?;
            std::fs::write(folder.path().join("a"), bytes)?;
            let file = folder.path().join(format!("a{name}"));
            let how = Reading { name: "A", types: &[], dequantize: true, has_alpha: false };
            match read(&file, how).and_then(|(array, _)| array.dequantized()) {
                Ok(Array { stored, shape, bytes, .. }) => {
                    prop_assert_eq!(bytes.len(), count(&shape) * stored.bytes());
                }
                Err(why) => prop_assert!(!format!("{why:#}").contains(char::is_control), "{why:#}"),
            }
        }
    }
}
