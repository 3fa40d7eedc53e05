//! What a file holds, by its first bytes.

use std::{fmt, fs::File, io::Read, path::Path};

/// How far into a shard index its map may begin.
pub(super) const START_BYTES: usize = 1 << 16;

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Npy,
    Safetensors,
    Gguf,
    /// The JSON that says which safetensors file has each tensor.
    ShardIndex,
    /// Arrays in a format that is not read: what it is, and how to get at them.
    Foreign(&'static str, &'static str),
}

const EXPORT: &str = "save the array as .npy or safetensors";

const FOREIGN: [(&[u8], Kind); 4] = [
    (
        b"PK\x03\x04",
        Kind::Foreign("a zip archive, like .npz and .pt", "save the array as .npy, or unzip it"),
    ),
    (b"\x89HDF\r\n", Kind::Foreign("an HDF5 file", EXPORT)),
    (b"MATLAB ", Kind::Foreign("a MATLAB file", EXPORT)),
    (b"\x80\x02\x8a\x0a", Kind::Foreign("an old PyTorch file", EXPORT)),
];

impl Kind {
    pub fn of(start: &[u8]) -> Option<Self> {
        if let Some((_, kind)) = FOREIGN.iter().find(|(mark, _)| start.starts_with(mark)) {
            return Some(*kind);
        }
        let has = |text: &[u8]| start.windows(text.len()).any(|window| window == text);
        Some(match start {
            [0x93, b'N', b'U', b'M', b'P', b'Y', ..] => Self::Npy,
            [b'G', b'G', b'U', b'F', ..] => Self::Gguf,
            // A length of eight bytes, and JSON.
            [_, _, _, _, _, _, _, 0, b'{', ..] => Self::Safetensors,
            _ if has(b"\"weight_map\"") => Self::ShardIndex,
            _ => return None,
        })
    }

    /// `path` must be a plain file: reading a pipe would wait, or take what is not ours.
    pub fn of_file(path: &Path) -> Option<Self> {
        let mut start = vec![];
        File::open(path)
            .and_then(|file| file.take(START_BYTES as u64).read_to_end(&mut start))
            .ok()?;
        // It has no mark of its own.
        let is_onnx = !start.is_empty() && path.extension().is_some_and(|end| end == "onnx");
        Self::of(&start).or(is_onnx.then_some(Self::Foreign("an ONNX model", EXPORT)))
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Npy => "a .npy file",
            Self::Safetensors => "a safetensors file",
            Self::Gguf => "a GGUF file",
            Self::ShardIndex => "the index of a sharded model",
            Self::Foreign(what, _) => what,
        })
    }
}
