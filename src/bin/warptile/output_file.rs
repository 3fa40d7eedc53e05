//! A file that appears whole or not at all, and in place of nothing that is worth more.

use std::{
    fs::{self, File},
    io::{self, Write},
    iter,
    path::{self, Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use tempfile::NamedTempFile;

use crate::{arrays::Kind, interrupt};

/// An interrupt is heeded after so many bytes.
const PIECE_BYTES: usize = 4 << 20;

pub struct OutputFile {
    path: PathBuf,
    way: Way,
}

#[derive(PartialEq)]
enum Way {
    Replace,
    /// A pipe, a device, or a descriptor that the shell has opened.
    Append,
    Stdout,
}

impl OutputFile {
    /// For text. It fails before the work, and not after it, if `path` will not do.
    pub fn check(path: &Path) -> Result<Self> {
        Self::check_for(None, path)
    }

    /// The same, for a file that may replace one of its own `kind`.
    pub fn check_for(kind: Option<Kind>, path: &Path) -> Result<Self> {
        let shown = path.display();
        if path.as_os_str() == "-" {
            return Ok(Self { path: "standard output".into(), way: Way::Stdout });
        }
        let is_folder = path.is_dir() || path.to_string_lossy().ends_with(path::is_separator);
        ensure!(!is_folder, "{shown} is a folder: name a file to write");
        let end = destination(path)?;
        if is_descriptor(&end) && end.ends_with("1") {
            return Ok(Self { path: path.into(), way: Way::Stdout });
        }
        let found = fs::metadata(path).ok();
        if is_descriptor(&end) || found.as_ref().is_some_and(|found| !found.is_file()) {
            return Ok(Self { path: path.into(), way: Way::Append });
        }
        if let Some(found) = found {
            if let Some(other) = Kind::of_file(path).filter(|&other| Some(other) != kind) {
                bail!(
                    "{shown} holds other arrays, as {other}, and they would be lost: name a new file"
                );
            }
            // Renaming asks nothing of the file itself.
            let may_write =
                !found.permissions().readonly() && File::options().append(true).open(path).is_ok();
            ensure!(may_write, "{shown} is read-only: name another file, or make it writable");
        }
        let file = Self { path: end, way: Way::Replace };
        interrupt::deferred(|_| file.draft().map(drop))
            .with_context(|| format!("cannot write {shown}"))?;
        Ok(file)
    }

    /// Where it lies, unless it is a stream, which can be written only once.
    pub fn path(&self) -> Option<&Path> {
        (self.way == Way::Replace).then_some(&self.path)
    }

    pub fn is_stdout(&self) -> bool {
        self.way == Way::Stdout
    }

    /// Replaces the file with these parts, one after another.
    pub fn write(&self, parts: &[&[u8]]) -> Result<()> {
        let fill = |file: &mut dyn Write| {
            parts.iter().try_for_each(|part| file.write_all(part)).and_then(|()| file.flush())
        };
        let written = match self.way {
            Way::Replace => interrupt::deferred(|check| self.replace(parts, check)),
            Way::Append => {
                File::options().append(true).open(&self.path).and_then(|mut x| fill(&mut x))
            }
            Way::Stdout => fill(&mut io::stdout().lock()),
        };
        written.with_context(|| format!("cannot write {}", self.path.display()))
    }

    fn replace(&self, parts: &[&[u8]], check: interrupt::Check) -> io::Result<()> {
        let mut draft = self.draft()?;
        for piece in parts.iter().flat_map(|part| part.chunks(PIECE_BYTES)) {
            check().and_then(|()| draft.as_file_mut().write_all(piece))?;
        }
        if let Ok(old) = fs::metadata(&self.path) {
            draft.as_file().set_permissions(old.permissions())?;
        }
        draft.as_file().sync_all().and_then(|()| check())?;
        Ok(draft.persist(&self.path).map(drop)?)
    }

    /// Beside the output, as only a rename within one file system is atomic.
    fn draft(&self) -> io::Result<NamedTempFile> {
        let folder = self.path.parent().unwrap_or(Path::new("."));
        // The default would make a file that only its owner can read.
        tempfile::Builder::new().prefix(".warptile-").make_in(folder, |path| File::create_new(path))
    }
}

pub fn is_same_file(a: &Path, b: &Path) -> bool {
    let resolve = |path: &Path| path.canonicalize().or_else(|_| path::absolute(path)).ok();
    resolve(a) == resolve(b)
}

/// A link stays a link: the file that it leads to is replaced, or made.
fn destination(path: &Path) -> Result<PathBuf> {
    const MOST_LINKS: usize = 40;
    let follow = |link: &PathBuf| {
        Some(link.with_file_name(fs::read_link(link).ok().filter(|_| !is_descriptor(link))?))
    };
    let end = iter::successors(Some(path.to_owned()), follow).take(MOST_LINKS).last();
    end.filter(|end| !end.is_symlink() || is_descriptor(end))
        .with_context(|| format!("{} is a loop of links", path.display()))
}

fn is_descriptor(path: &Path) -> bool {
    path.parent().is_some_and(|folder| is_same_file(folder, Path::new("/dev/fd")))
}
