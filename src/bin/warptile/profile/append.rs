//! Adding rows to a CSV file that other runs may be adding to, with its bytes left as they are.

use std::{
    fs::File,
    io::{Read, Seek, SeekFrom, Write},
    path::Path,
};

use anyhow::{Context, Result, ensure};
use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};

/// The header is within this much of the start.
const START_BYTES: u64 = 1 << 20;

/// Adds `rows` to the file, which must start with `header` or be empty. With no rows, it only checks.
pub fn append(path: &Path, header: &str, rows: &str) -> Result<()> {
    if rows.is_empty() && !path.exists() {
        return Ok(());
    }
    let attempt = || {
        let file = File::options().read(true).append(true).create(true).open(path)?;
        add(&mut *fd_lock::RwLock::new(file).write()?, header, rows)
    };
    attempt().with_context(|| format!("cannot append to {}", path.display()))
}

fn add(file: &mut File, header: &str, rows: &str) -> Result<()> {
    let (len, mut start, mut end) = (file.metadata()?.len(), vec![], vec![]);
    Read::take(&*file, START_BYTES).read_to_end(&mut start)?;
    file.seek(SeekFrom::Start(len.saturating_sub(2)))?;
    file.read_to_end(&mut end)?;

    // A spreadsheet may have saved it since, in its own way.
    let (old, encoding, _) = UTF_8.decode(&start);
    let newline = if old.contains("\r\n") { "\r\n" } else { "\n" };
    let first_line = old.split(['\r', '\n']).find(|line| !line.trim().is_empty());
    ensure!(
        first_line.is_none_or(|line| line.trim_end() == header.trim_end()),
        "it has other columns: give the --tags that it was written with, or another file"
    );
    if rows.is_empty() {
        return Ok(());
    }
    let is_ended =
        old.is_empty() || ["\n", "\r"].iter().any(|x| end.ends_with(&encode(x, encoding)));
    let text = [if is_ended { "" } else { "\n" }, first_line.map_or(header, |_| ""), rows].concat();
    let written = file.write_all(&encode(&text.replace('\n', newline), encoding));
    // Half a row would spoil the next run's first.
    Ok(written.inspect_err(|_| _ = file.set_len(len))?)
}

fn encode(text: &str, encoding: &Encoding) -> Vec<u8> {
    match encoding {
        x if x == UTF_16LE => text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        x if x == UTF_16BE => text.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        _ => text.into(),
    }
}
