//! The header of a GGUF file.

use std::{
    fs::File,
    io::{BufReader, Read, Seek},
};

use anyhow::{Context, Result, anyhow, ensure};
use gguf_rs_lib::format::{GGUFTensorType, Metadata, TensorInfo};

use super::model::{Header, Held, Info};

/// The most that its metadata may take, in the file and in memory. A large vocabulary takes a tenth.
const LONGEST_METADATA: usize = 256 << 20;

/// Its tensors, and where their data starts.
pub(super) fn header(file: &mut BufReader<File>) -> Result<(Header, u64)> {
    let size = Some(file.get_ref().metadata()?).filter(|metadata| metadata.is_file());
    let size = size.context("GGUF cannot be read from a pipe: save it as a file")?.len();
    let mut start = [[0; 8]; 3];
    file.read_exact(start.as_flattened_mut()).context("it is truncated within its header")?;
    let [mark, tensors, keys] = start.map(u64::from_le_bytes);
    // Version 3 only added big-endian files.
    let version = (mark >> 32) as u32;
    ensure!(version.swap_bytes() != 3, "it is big-endian: convert it to little-endian");
    ensure!(
        matches!(version, 2 | 3),
        "it is of GGUF's version {version}, and only 2 and 3 are read"
    );
    ensure!(
        tensors.max(keys) < size / 8,
        "its header is damaged: {size} bytes cannot hold {tensors} tensors and {keys} keys"
    );

    let mut read = || -> gguf_rs_lib::Result<_> {
        let most = LONGEST_METADATA.min(size.try_into().unwrap_or(usize::MAX));
        let metadata = Metadata::read_from_with_limits(file, keys, most, LONGEST_METADATA)?;
        let tensors = (0..tensors).map(|_| TensorInfo::read_from(file));
        Ok((tensors.collect::<Result<Vec<_>, _>>()?, metadata.tensor_alignment()?))
    };
    // The message may quote the file.
    let (tensors, alignment) = read().map_err(|why| {
        anyhow!(
            "its header is damaged, truncated or of a later format: {}",
            why.to_string().escape_debug()
        )
    })?;
    let info = |TensorInfo { name, dimensions, tensor_type, offset, .. }| {
        let shape = dimensions.iter().rev().map(|&x| x.try_into()).collect::<Result<_, _>>()?;
        let ty = GGUFTensorType::from_u32(tensor_type).map(|ty| ty.name().to_ascii_lowercase());
        let held = Held::named(&ty.unwrap_or(format!("type {tensor_type}")));
        Ok((name, Info { held, shape, offset: offset.try_into()? }))
    };
    let header = tensors.into_iter().map(info).collect::<Result<_>>()?;
    Ok((header, file.stream_position()?.next_multiple_of(alignment as u64)))
}
