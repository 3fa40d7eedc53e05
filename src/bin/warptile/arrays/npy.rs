//! NumPy's `.npy` files.

use std::{fs::File, io::BufReader};

use anyhow::{Result, anyhow, bail, ensure};
use npyz::{DType, Endianness, NpyHeader, Order, TypeChar, TypeStr};
use warptile::ElementType;

use super::{Array, Entry, Reading, Stored, count, data, exactly, packed_strides};

/// NumPy's own limit is lower still.
const LONGEST_HEADER: usize = 1 << 16;
/// The header's dictionary, its shape, and a time's unit.
const MOST_BRACKETS: usize = 3;

const RECORDS: &str = "it holds records: save one numeric field of them";
const NUMBERS: &str = "save it as floats of up to 64 bits a part, integers or bool";

pub fn array(how: Reading<'_>, mut file: BufReader<File>) -> Result<Array> {
    let (header, name) = (header(&mut file)?, how.name);
    let (ty, shape) = (plain(&header)?, shape(&header)?);
    let stored = stored(&ty, how.types)?;
    let strides = match header.order() {
        Order::C => packed_strides(&shape),
        Order::Fortran => (0..shape.len()).map(|axis| count(&shape[..axis])).collect(),
    };
    let mut bytes = data(&mut file, stored, &shape)?;
    if ty.endianness() == Endianness::Big {
        bytes.chunks_exact_mut(stored.part().bytes()).for_each(<[u8]>::reverse);
    }
    Ok(Array { name, stored, shape, strides, bytes, weights: None })
}

pub fn entry(mut file: BufReader<File>) -> Result<Entry> {
    let header = header(&mut file)?;
    let ty = plain(&header)?;
    let ty = stored(&ty, &[]).map_or(ty.to_string(), |stored| stored.to_string());
    Ok(Entry { name: String::new(), ty, shape: shape(&header)? })
}

fn plain(header: &NpyHeader) -> Result<TypeStr> {
    if let DType::Plain(ty) = header.dtype() { Ok(ty) } else { bail!(RECORDS) }
}

fn shape(header: &NpyHeader) -> Result<Vec<usize>> {
    Ok(header.shape().iter().map(|&extent| extent.try_into()).collect::<Result<_, _>>()?)
}

/// NumPy saves the types of `ml_dtypes` as plain bytes, so those must be among the `named`.
fn stored(ty: &TypeStr, named: &[ElementType]) -> Result<Stored> {
    let raw = |types: &[Stored], advice: &str| {
        let is_it = |ty: &ElementType| types.iter().copied().find(|x| x.element() == Some(*ty));
        named.iter().find_map(is_it).ok_or_else(|| {
            anyhow!("its dtype does not say which type its bytes are: name it with {advice}")
        })
    };
    Ok(match (ty.type_char(), ty.size_field() as usize) {
        (TypeChar::RawData, 1) => raw(&[Stored::E4M3, Stored::E5M2], "--type e4m3 or --type e5m2")?,
        (TypeChar::RawData, 2) => raw(&[Stored::BF16], "--type bf16")?,
        (TypeChar::Float, 2) => Stored::F16,
        (TypeChar::Float, 4) => Stored::F32,
        (TypeChar::Float, 8) => Stored::F64,
        (TypeChar::Complex, 8) => Stored::CF32,
        (TypeChar::Complex, 16) => Stored::CF64,
        (TypeChar::Bool, 1) => Stored::Bool,
        (TypeChar::Int, bytes @ 1..=8) => Stored::Integer { signed: true, bytes },
        (TypeChar::Uint, bytes @ 1..=8) => Stored::Integer { signed: false, bytes },
        (TypeChar::Object, _) => bail!("it holds Python objects: save it with .astype(float)"),
        _ => bail!("its dtype is {ty}: {NUMBERS}"),
    })
}

/// npyz would allocate whatever length a header claims, and each level of brackets doubles its time.
fn header(file: &mut BufReader<File>) -> Result<NpyHeader> {
    let magic = exactly(file, 8, "its header")?;
    let [major, minor] = [magic[6], magic[7]];
    let known = matches!((major, minor), (1..=3, 0));
    ensure!(known, "its format is version {major}.{minor}, and 1.0 to 3.0 can be read");
    let length = exactly(file, if major == 1 { 2 } else { 4 }, "its header")?;
    let len = length.iter().rfold(0, |len, &byte| len << 8 | usize::from(byte));
    ensure!(len <= LONGEST_HEADER, "it is damaged: its header claims to be {len} bytes long");

    let mut text = exactly(file, len, "its header")?;
    ensure!(!text.starts_with(b"{'descr': ["), RECORDS);
    let brackets = text.iter().filter(|byte| b"([{".contains(byte)).count();
    ensure!(brackets <= MOST_BRACKETS, "its header is damaged: it opens {brackets} brackets");
    // Python 2 wrote an extent as `3L`.
    for at in 1..text.len() {
        if text[at] == b'L' && text[at - 1].is_ascii_digit() {
            text[at] = b' ';
        }
    }
    // `float8_e5m2` is saved as a float of one byte, which not even NumPy reads back.
    if let Some(at) = text.windows(3).position(|window| window == b"f1'") {
        text[at] = b'V';
    }
    NpyHeader::from_reader(&[magic, length, text].concat()[..]).map_err(|why| {
        // Further lines only repeat the header.
        let why = why.to_string().lines().next().unwrap_or_default().to_owned();
        match why.strip_prefix("invalid type string: ") {
            Some(why) => anyhow!("its dtype is unknown, so {NUMBERS}: {why}"),
            None => anyhow!("its header is damaged: {why}"),
        }
    })
}
