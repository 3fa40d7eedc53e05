//! A safetensors or a GGUF file, or the shards that an index names.

use std::{
    collections::{BTreeMap, HashMap, hash_map},
    fmt,
    fs::File,
    io::{self, BufReader, Read, Seek, SeekFrom},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use safetensors::{Dtype, tensor::Metadata};
use warptile::GgufType;

use super::{
    Array, Kind, Stored, Tuple, Weights, count, data, exactly, gguf, open, packed_strides,
};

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

/// A file's tensors, by name.
pub(super) type Header = HashMap<String, Info>;

#[derive(Clone)]
pub(super) struct Info {
    pub held: Held,
    pub shape: Vec<usize>,
    /// From the start of the file's data.
    pub offset: usize,
}

/// What a tensor's bytes are. It prints as its type's name.
#[derive(Clone)]
pub(super) enum Held {
    Elements(Stored),
    Blocks(GgufType),
    Unsupported(String),
}

struct Shard {
    kind: Kind,
    file: BufReader<File>,
    header: Header,
    /// Where the data starts in the file, and how much of it has been passed.
    start: u64,
    passed: usize,
}

impl Model {
    pub fn new(path: &Path, kind: Kind, file: BufReader<File>) -> Result<Self> {
        let model = if kind == Kind::ShardIndex {
            Self { places: index(path, file)?, shards: HashMap::new() }
        } else {
            let shard = Shard::new(kind, file)?;
            let places = shard.header.keys().map(|name| (name.clone(), path.into()));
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
            let (_, Info { held, shape, .. }) = self.locate(&name)?;
            Ok(Entry { name, ty: held.to_string(), shape })
        };
        names.into_iter().map(entry).collect()
    }

    pub fn read(&mut self, name: &'static str, tensor: &str) -> Result<Array> {
        let (shard, Info { held, shape, offset }) = self.locate(tensor)?;
        shard
            .go_to(offset)
            .with_context(|| format!("it has no byte {offset}, where {tensor:?} is"))?;
        match held {
            Held::Elements(stored) => {
                let bytes = data(&mut shard.file, stored, &shape)?;
                shard.passed += bytes.len();
                Ok(Array {
                    name,
                    stored,
                    bytes,
                    strides: packed_strides(&shape),
                    shape,
                    weights: None,
                })
            }
            Held::Blocks(ty) => {
                let len = (count(&shape) / ty.block_len()).saturating_mul(ty.block_bytes());
                let what = format!("a tensor of shape {} and type {ty}", Tuple(&shape));
                Ok(Weights::Gguf(ty, exactly(&mut shard.file, len, &what)?).into_array(name, shape))
            }
            Held::Unsupported(ty) if shard.kind == Kind::Gguf => {
                let known: Vec<_> = GgufType::ALL.iter().map(GgufType::to_string).collect();
                bail!(
                    "{tensor:?} is {ty}, which is not supported: the quantised types are {}",
                    known.join(", ")
                )
            }
            Held::Unsupported(ty) => {
                bail!("{tensor:?} is {ty}, which is not supported: save it as BF16 or F32")
            }
        }
    }

    /// The model must [have](Self::has) the tensor.
    fn locate(&mut self, tensor: &str) -> Result<(&mut Shard, Info)> {
        let path = &self.places[tensor];
        let shard = match self.shards.entry(path.clone()) {
            hash_map::Entry::Occupied(known) => known.into_mut(),
            hash_map::Entry::Vacant(place) => {
                let shard = open(path).and_then(|(kind, file)| {
                    ensure!(kind == Kind::Safetensors, "it is {kind}");
                    Shard::new(kind, file)
                });
                place.insert(shard.with_context(|| format!("{tensor:?} is in the shard {path:?}"))?)
            }
        };
        let info = shard.header.get(tensor).cloned();
        let info =
            info.with_context(|| format!("it puts {tensor:?} in {path:?}, which lacks it"))?;
        Ok((shard, info))
    }
}

impl Shard {
    fn new(kind: Kind, mut file: BufReader<File>) -> Result<Self> {
        let read = if kind == Kind::Gguf { gguf::header } else { header };
        let (header, start) = read(&mut file)?;
        Ok(Self { kind, file, header, start, passed: 0 })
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

impl Held {
    /// By GGUF's name for it, in lower case.
    pub fn named(name: &str) -> Self {
        let plain = [
            Dtype::F16,
            Dtype::BF16,
            Dtype::F32,
            Dtype::F64,
            Dtype::I8,
            Dtype::I16,
            Dtype::I32,
            Dtype::I64,
        ];
        let plain = plain.into_iter().filter_map(stored).find(|stored| stored.to_string() == name);
        let known = plain.map(Self::Elements).or(name.parse().ok().map(Self::Blocks));
        known.unwrap_or(Self::Unsupported(name.into()))
    }
}

impl fmt::Display for Held {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Elements(stored) => stored.fmt(f),
            Self::Blocks(ty) => ty.fmt(f),
            Self::Unsupported(name) => name.fmt(f),
        }
    }
}

/// The tensors of a safetensors file, and where their data starts.
fn header(file: &mut BufReader<File>) -> Result<(Header, u64)> {
    let mut len = [0; 8];
    file.read_exact(&mut len)?;
    let len = u64::from_le_bytes(len);
    ensure!(len <= LONGEST_HEADER, "it is damaged: its header claims to be {len} bytes long");
    let header = exactly(file, len as usize, "its header")?;
    let header: Metadata = serde_json::from_slice(&header).context("its header is damaged")?;
    let tensors = header.tensors().into_iter().map(|(name, info)| {
        let held =
            stored(info.dtype).map_or(Held::Unsupported(info.dtype.to_string()), Held::Elements);
        (name, Info { held, shape: info.shape.clone(), offset: info.data_offsets.0 })
    });
    Ok((tensors.collect(), 8 + len))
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
