//! The tuning file: a version line, then a line for each winner, oldest first.

use std::{
    fs::{self, File},
    io::{self, Error, ErrorKind, Read, Write},
    path::Path,
    process,
};

use super::{Class, lock_file::LockFile};
use crate::ops::gemm::{SplitK, Way};

const TITLE: &str = "warptile tuning ";
const VERSION: &str = "1";
/// Room for some 20,000 winners. Beyond it the oldest go, so a larger file is not one of ours.
const MOST_BYTES: usize = 4 << 20;
/// Ours are some 200 bytes long, and a few more for each tensor of an epilogue.
const LONGEST_LINE: usize = 64 << 10;

pub(super) struct Record {
    pub device: String,
    pub class: Class,
    pub way: Way,
}

impl Record {
    /// A line without its end may have been cut short, and is refused.
    fn parse(line: &[u8]) -> Option<Self> {
        let line = str::from_utf8(line).ok().filter(|line| line.len() <= LONGEST_LINE)?;
        let line = line.strip_suffix('\n')?.trim_end();
        let [device, class, kernel, split] = line.split('\t').collect::<Vec<_>>()[..] else {
            return None;
        };
        let split = match split.split_once(':').unwrap_or((split, "")) {
            ("stream", "") => SplitK::Stream,
            ("parallel", slices) => SplitK::Parallel(slices.parse().ok()?),
            ("serial", slices) => SplitK::Serial(slices.parse().ok()?),
            _ => return None,
        };
        let way = Way { kernel: kernel.parse().ok()?, split };
        Some(Self { device: device.into(), class: Class(class.into()), way })
    }

    fn line(&self) -> String {
        let Self { device, class: Class(class), way: Way { kernel, split } } = self;
        format!("{device}\t{class}\t{kernel}\t{}\n", spell(*split))
    }
}

pub(super) fn spell(split: SplitK) -> String {
    match split {
        SplitK::Parallel(slices) => format!("parallel:{slices}"),
        SplitK::Serial(slices) => format!("serial:{slices}"),
        SplitK::Stream => "stream".into(),
    }
}

/// The file's sound records.
pub(super) fn read(path: &Path) -> io::Result<Vec<Record>> {
    let body = body(path)?;
    let records: Vec<Record> = lines(&body).filter_map(Record::parse).collect();
    if let damaged @ 1.. = lines(&body).count() - records.len() {
        log::warn!("ignoring {damaged} damaged lines of the tuning file {}", path.display());
    }
    Ok(records)
}

/// Adds `record` to what the file holds by now. Readers see the old file or the new, never a part.
pub(super) fn merge(path: &Path, record: Option<Record>) -> io::Result<()> {
    // A link is followed, and not replaced.
    let path = &path.canonicalize().unwrap_or_else(|_| path.into());
    let permissions = fs::metadata(path).ok().map(|found| found.permissions());
    if permissions.as_ref().is_some_and(fs::Permissions::readonly) {
        return Err(Error::other("it is read-only"));
    }
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    let lock = LockFile::take(path)?;

    // Whole lines stay even if they do not parse: a later release may have more families.
    let is_whole = |line: &&[u8]| line.ends_with(b"\n") && line.split(|&x| x == b'\t').count() == 4;
    let (old, new) = (body(path)?, record.as_ref().map(Record::line).unwrap_or_default());
    let mut lines: Vec<_> = lines(&old).filter(is_whole).collect();
    if let Some(record) = record {
        let key = format!("{}\t{}\t", record.device, record.class.0);
        lines.retain(|line| !line.starts_with(key.as_bytes()));
        lines.push(new.as_bytes());
    }
    let (header, mut bytes) = (format!("{TITLE}{VERSION}\n"), 0);
    let too_old = lines.iter().rposition(|line| {
        bytes += line.len();
        header.len() + bytes > MOST_BYTES
    });
    let body = lines[too_old.map_or(0, |index| index + 1)..].concat();

    let draft = lock.path().with_extension(format!("warptile-{}", process::id()));
    let written = File::create(&draft).and_then(|mut file| {
        file.write_all(&[header.as_bytes(), &body].concat())?;
        permissions.map_or(Ok(()), |permissions| file.set_permissions(permissions))
    });
    written.and_then(|()| fs::rename(&draft, path)).inspect_err(|_| _ = fs::remove_file(&draft))
}

/// Each with its end, if it has one.
fn lines(bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    bytes.split_inclusive(|&byte| byte == b'\n')
}

/// What follows the version line. A missing or empty file has nothing, and one that is not ours to
/// read is an error.
fn body(path: &Path) -> io::Result<Vec<u8>> {
    match fs::metadata(path) {
        Err(why) if why.kind() == ErrorKind::NotFound => return Ok(vec![]),
        Ok(found) if !found.is_file() => return Err(Error::other("it is not a plain file")),
        _ => {}
    }
    let mut bytes = vec![];
    File::open(path)?.take(MOST_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    let Some(first) = lines(&bytes).next() else { return Ok(vec![]) };
    let title = str::from_utf8(first).unwrap_or_default();
    let why = match title.trim_start_matches('\u{feff}').trim_end().strip_prefix(TITLE) {
        None => format!("it does not start with \"{TITLE}{VERSION}\""),
        Some(VERSION) if bytes.len() > MOST_BYTES => format!("it is over {MOST_BYTES} bytes long"),
        Some(VERSION) => return Ok(bytes[first.len()..].into()),
        Some(_) => format!("it is not of version {VERSION}, the one that this warptile knows"),
    };
    Err(Error::other(why))
}
