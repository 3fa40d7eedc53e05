//! What the cache and precompiled folders share: digests, checksums and atomic writes.

use std::{
    fs::{self, File},
    io::{self, Read, Write},
    path::Path,
};

use sha2::{Digest, Sha256};

/// Our largest kernels take a megabyte or two.
const MOST_CODE_BYTES: u64 = 64 << 20;

/// 32 hexadecimal digits that depend on every part, and on where each one ends.
pub(in crate::backend) fn digest<'a>(parts: impl IntoIterator<Item = &'a [u8]>) -> String {
    let mut hash = Sha256::new();
    for part in parts {
        hash.update((part.len() as u64).to_le_bytes());
        hash.update(part);
    }
    hash.finalize()[..16].iter().map(|byte| format!("{byte:02x}")).collect()
}

/// The line before a file's code. It is a comment in PTX, and covers the file's name too.
fn seal(name: &str, code: &[u8]) -> String {
    format!("// warptile checksum {}\n", digest([name.as_bytes(), code]))
}

/// The driver trusts the code it is given, so a file that was cut short or altered is refused.
pub(super) fn read_sealed(folder: &Path, name: &str) -> io::Result<Vec<u8>> {
    let bytes = read(&folder.join(name), MOST_CODE_BYTES)?;
    match bytes.split_at_checked(seal(name, &[]).len()) {
        Some((line, code)) if line == seal(name, code).as_bytes() => Ok(code.to_vec()),
        _ => Err(io::Error::new(io::ErrorKind::InvalidData, "its checksum is wrong")),
    }
}

/// A plain file of at most `most` bytes. A pipe or a device in its place would never end.
pub(super) fn read(path: &Path, most: u64) -> io::Result<Vec<u8>> {
    let (found, mut bytes) = (fs::metadata(path)?, vec![]);
    if !found.is_file() || found.len() > most {
        return Err(io::Error::other(format!("it is no plain file of up to {most} bytes")));
    }
    File::open(path)?.take(most).read_to_end(&mut bytes)?;
    Ok(bytes)
}

pub(super) fn write_sealed(folder: &Path, name: &str, code: &[u8]) -> io::Result<()> {
    write(folder, name, &[seal(name, code).as_bytes(), code].concat())
}

/// Other processes see the old file or the new one, never a part.
pub(super) fn write(folder: &Path, name: &str, bytes: &[u8]) -> io::Result<()> {
    fs::create_dir_all(folder)?;
    // Made by hand to get ordinary permissions, as these folders get shared.
    let mut file = tempfile::Builder::new().make_in(folder, |path| File::create_new(path))?;
    file.write_all(bytes)?;
    file.persist(folder.join(name))?;
    Ok(())
}
