//! Arrays from `.npy` and safetensors files. Only the bytes of the array asked for are read.

mod model;
mod npy;

use std::{
    fs::File,
    io::{BufRead, BufReader, Read, Seek},
    path::Path,
};

use anyhow::{Context, Result, anyhow, bail, ensure};

use super::{
    array::{Array, Stored, count},
    shapes::Tuple,
};

const NPY: &[u8] = b"\x93NUMPY";
const ZIP: &[u8] = b"PK\x03\x04";

/// How files start that are often taken for arrays, and what to say of each.
const MISTAKES: [(&[u8], &str); 2] = [
    (ZIP, "it is a zip archive, as .npz and .pt are: save the array as .npy, or unzip it"),
    (
        b"version https://git-lfs",
        "it is only a Git LFS pointer: fetch the file with `git lfs pull`",
    ),
];

/// Reads `operand`, which is a path, perhaps with a colon and a tensor's name after it.
pub fn array(name: &'static str, operand: &Path) -> Result<Array> {
    let (path, tensor) = split(operand);
    let read = || {
        let mut file = BufReader::new(File::open(path)?);
        let start = file.fill_buf()?;
        ensure!(!start.is_empty(), "the file is empty");
        if let Some((_, advice)) = MISTAKES.iter().find(|(magic, _)| start.starts_with(magic)) {
            bail!(*advice);
        }
        match (start.starts_with(NPY), is_model(start), tensor) {
            (true, _, None) => npy::array(name, file),
            (true, _, Some(tensor)) => bail!("a .npy file holds one array: leave out `:{tensor}`"),
            (false, true, _) => model::tensor(name, file, tensor),
            _ => bail!("it is neither a .npy nor a safetensors file"),
        }
    };
    read().with_context(|| format!("cannot read {name} from {}", path.display()))
}

/// Whether `path` is a file of a kind that holds many arrays, whatever its name.
pub fn holds_many(path: &Path) -> bool {
    let mut start = vec![];
    // Reading a pipe would wait, or take what is not ours.
    path.is_file()
        && File::open(path).and_then(|file| file.take(9).read_to_end(&mut start)).is_ok()
        && !start.starts_with(NPY)
        && (start.starts_with(ZIP) || is_model(&start))
}

/// A safetensors file starts with a length of eight bytes, and JSON.
fn is_model(start: &[u8]) -> bool {
    start.get(8) == Some(&b'{')
}

/// Paths and tensor names may both hold colons, so the file system decides where one ends.
fn split(operand: &Path) -> (&Path, Option<&str>) {
    let Some(text) = operand.to_str().filter(|_| !operand.exists()) else { return (operand, None) };
    let splits = text.match_indices(':').map(|(at, _)| (Path::new(&text[..at]), &text[at + 1..]));
    let is_it =
        |path: &Path| path.is_file() || path.extension().is_some_and(|x| x == "safetensors");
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

    /// A header of either format, which is damaged before its length is put in front of it.
    fn file() -> impl Strategy<Value = Vec<u8>> {
        let npy = "{'descr': '>f4', 'fortran_order': True, 'shape': (2, 3), }\n";
        let model = r#"{"x":{"dtype":"F32","shape":[2,3],"data_offsets":[0,24]}}"#;
        let header = |text: &str| damaged(vec![text.into()], &["(", "[", ",", "0,", "c8", "L"]);
        let npy = header(npy).prop_map(|text| {
            [b"\x93NUMPY\x01\x00", &(text.len() as u16).to_le_bytes()[..], &text, &[0; 24]].concat()
        });
        let model = header(model)
            .prop_map(|text| [&(text.len() as u64).to_le_bytes()[..], &text, &[0; 24]].concat());
        prop_oneof![npy, model]
    }

    proptest! {
        #![proptest_config(seeded(1500))]

        #[test]
        fn a_damaged_header_is_refused_or_describes_bytes_that_are_there(bytes in file()) {
            let file = tempfile::NamedTempFile::new()?;
            std::fs::write(&file, bytes)?;
            match array("A", file.path()) {
                Ok(Array { stored, shape, bytes, .. }) => {
                    prop_assert_eq!(bytes.len(), count(&shape) * stored.bytes());
                }
                Err(why) => prop_assert!(!format!("{why:#}").contains(char::is_control), "{why:#}"),
            }
        }
    }
}
