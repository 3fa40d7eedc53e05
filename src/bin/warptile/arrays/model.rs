//! A safetensors file, or the shards that an index names.

use std::{
    collections::{BTreeMap, HashMap, hash_map},
    fs::File,
    io::{self, BufReader, Read, Seek, SeekFrom},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use safetensors::{
    Dtype,
    tensor::{Metadata, TensorInfo},
};

use super::{Array, Kind, Stored, data, exactly, open, packed_strides};

/// The format's own limit.
const LONGEST_HEADER: u64 = 100_000_000;
const LISTED_NAMES: usize = 5;

/// An array as a listing shows it.
pub struct Entry {
    pub name: String,
    pub ty: String,
    pub shape: Vec<usize>,
}

pub(super) struct Model {
    /// Each tensor's file.
    places: BTreeMap<String, PathBuf>,
    /// Those that have been opened.
    shards: HashMap<PathBuf, Shard>,
}

struct Shard {
    file: BufReader<File>,
    header: Metadata,
    /// Where the data starts in the file, and how much of it has been passed.
    start: u64,
    passed: usize,
}

impl Model {
    pub fn new(path: &Path, kind: Kind, file: BufReader<File>) -> Result<Self> {
        let model = if kind == Kind::ShardIndex {
            Self { places: index(path, file)?, shards: HashMap::new() }
        } else {
            let shard = Shard::new(file)?;
            let places = shard.header.offset_keys().into_iter().map(|name| (name, path.into()));
            Self { places: places.collect(), shards: [(path.into(), shard)].into() }
        };
        ensure!(!model.places.is_empty(), "it holds no tensors");
        Ok(model)
    }

    pub fn has(&self, tensor: &str) -> bool {
        self.places.contains_key(tensor)
    }

    /// `wanted` if it is there. A model of one tensor needs no name.
    pub fn find(&self, wanted: Option<&str>) -> Result<String> {
        let (mut names, total): (Vec<_>, _) = (self.places.keys().collect(), self.places.len());
        let text = wanted.unwrap_or(if total == 1 { names[0] } else { "" });
        if self.has(text) {
            return Ok(text.into());
        }
        names.sort_by_cached_key(|name| (!name.contains(text), strsim::levenshtein(name, text)));
        names.truncate(LISTED_NAMES);
        let all = "`warptile tensors` lists them";
        match wanted {
            Some(_) => bail!(
                "none of its {total} tensors is {text:?}: the nearest are {names:?}, and {all}"
            ),
            None => {
                bail!("it holds {total} tensors, such as {names:?}: add `:NAME` to the path; {all}")
            }
        }
    }

    pub fn entries(&mut self) -> Result<Vec<Entry>> {
        let names: Vec<String> = self.places.keys().cloned().collect();
        let entry = |name: String| {
            let (_, TensorInfo { dtype, shape, .. }) = self.locate(&name)?;
            let ty = stored(dtype).map_or(dtype.to_string(), |stored| stored.to_string());
            Ok(Entry { name, ty, shape })
        };
        names.into_iter().map(entry).collect()
    }

    pub fn read(&mut self, name: &'static str, tensor: &str) -> Result<Array> {
        let (shard, TensorInfo { dtype, shape, data_offsets }) = self.locate(tensor)?;
        let Some(stored) = stored(dtype) else {
            bail!("{tensor:?} is {dtype}, which is not supported: save it as BF16 or F32");
        };
        shard.go_to(data_offsets.0)?;
        let bytes = data(&mut shard.file, stored, &shape)?;
        shard.passed += bytes.len();
        Ok(Array { name, stored, bytes, strides: packed_strides(&shape), shape })
    }

    /// The model must [have](Self::has) the tensor.
    fn locate(&mut self, tensor: &str) -> Result<(&mut Shard, TensorInfo)> {
        let path = &self.places[tensor];
        let shard = match self.shards.entry(path.clone()) {
            hash_map::Entry::Occupied(known) => known.into_mut(),
            hash_map::Entry::Vacant(place) => {
                let shard = open(path).and_then(|(kind, file)| {
                    ensure!(kind == Kind::Safetensors, "it is {kind}");
                    Shard::new(file)
                });
                place.insert(shard.with_context(|| format!("{tensor:?} is in the shard {path:?}"))?)
            }
        };
        let info = shard.header.info(tensor).cloned();
        let info =
            info.with_context(|| format!("it puts {tensor:?} in {path:?}, which lacks it"))?;
        Ok((shard, info))
    }
}

impl Shard {
    fn new(mut file: BufReader<File>) -> Result<Self> {
        let mut len = [0; 8];
        file.read_exact(&mut len)?;
        let len = u64::from_le_bytes(len);
        ensure!(len <= LONGEST_HEADER, "it is damaged: its header claims to be {len} bytes long");
        let header = exactly(&mut file, len as usize, "its header")?;
        let header = serde_json::from_slice(&header).context("its header is damaged")?;
        Ok(Self { file, header, start: 8 + len, passed: 0 })
    }

    fn go_to(&mut self, offset: usize) -> io::Result<()> {
        match offset.checked_sub(self.passed) {
            // A pipe cannot seek.
            Some(gap) if !self.file.get_ref().metadata()?.is_file() => {
                io::copy(&mut self.file.by_ref().take(gap as u64), &mut io::sink())?
            }
            _ => self.file.seek(SeekFrom::Start(self.start.saturating_add(offset as u64)))?,
        };
        self.passed = offset;
        Ok(())
    }
}

/// The shard of each tensor. They lie beside the index.
fn index(path: &Path, file: BufReader<File>) -> Result<BTreeMap<String, PathBuf>> {
    let mut bytes = vec![];
    file.take(LONGEST_HEADER).read_to_end(&mut bytes)?;
    let text = encoding_rs::UTF_8.decode(&bytes).0;
    let places = serde_json::from_str(&text).and_then(|mut index: serde_json::Map<_, _>| {
        serde_json::from_value(index.remove("weight_map").unwrap_or_default())
    });
    let places: BTreeMap<String, String> = places.context("the index is damaged")?;
    Ok(places.into_iter().map(|(name, shard)| (name, path.with_file_name(shard))).collect())
}

fn stored(dtype: Dtype) -> Option<Stored> {
    let bytes = dtype.bitsize() / 8;
    Some(match dtype {
        Dtype::F16 => Stored::F16,
        Dtype::BF16 => Stored::BF16,
        Dtype::F32 => Stored::F32,
        Dtype::F64 => Stored::F64,
        Dtype::F8_E4M3 => Stored::E4M3,
        Dtype::F8_E5M2 => Stored::E5M2,
        Dtype::C64 => Stored::CF32,
        Dtype::BOOL => Stored::Bool,
        Dtype::I8 | Dtype::I16 | Dtype::I32 | Dtype::I64 => Stored::Integer { signed: true, bytes },
        Dtype::U8 | Dtype::U16 | Dtype::U32 | Dtype::U64 => {
            Stored::Integer { signed: false, bytes }
        }
        _ => return None,
    })
}
