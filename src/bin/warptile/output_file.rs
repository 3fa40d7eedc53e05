//! A file that appears whole or not at all.

use std::{
    fs::{self, File},
    io::{self, Write},
    iter,
    path::{self, Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use tempfile::NamedTempFile;

pub struct OutputFile {
    path: PathBuf,
    /// A pipe or a device, which must be written to and not replaced.
    special: bool,
}

impl OutputFile {
    /// Fails before the work, and not after it, if `path` will not do.
    pub fn check(path: &Path) -> Result<Self> {
        let is_folder = path.is_dir() || path.to_string_lossy().ends_with(path::is_separator);
        ensure!(!is_folder, "{} is a folder: name a file to write", path.display());
        if fs::metadata(path).is_ok_and(|found| !found.is_file()) {
            return Ok(Self { path: path.into(), special: true });
        }
        let file = Self { path: destination(path)?, special: false };
        file.temporary().with_context(|| format!("cannot write {}", path.display()))?;
        Ok(file)
    }

    /// Replaces the file with these parts, one after another.
    pub fn write(&self, parts: &[&[u8]]) -> Result<()> {
        let fill = |mut file: &File| parts.iter().try_for_each(|part| file.write_all(part));
        let replace = || {
            let temporary = self.temporary()?;
            fill(temporary.as_file())?;
            if let Ok(old) = fs::metadata(&self.path) {
                temporary.as_file().set_permissions(old.permissions())?;
            }
            temporary.as_file().sync_all()?;
            Ok(temporary.persist(&self.path).map(drop)?)
        };
        let written =
            if self.special { File::create(&self.path).and_then(|x| fill(&x)) } else { replace() };
        written.with_context(|| format!("cannot write {}", self.path.display()))
    }

    /// Beside the output, as only a rename within one file system is atomic.
    fn temporary(&self) -> io::Result<NamedTempFile> {
        let folder = self.path.parent().unwrap_or(Path::new("."));
        // The default would make a file that only its owner can read.
        tempfile::Builder::new().prefix(".warptile-").make_in(folder, |path| File::create_new(path))
    }
}

/// A link stays a link: the file that it leads to is replaced, or made.
fn destination(path: &Path) -> Result<PathBuf> {
    const MOST_LINKS: usize = 40;
    let follow = |link: &PathBuf| Some(link.with_file_name(fs::read_link(link).ok()?));
    let end = iter::successors(Some(path.to_owned()), follow).take(MOST_LINKS).last();
    end.filter(|end| !end.is_symlink())
        .with_context(|| format!("{} is a loop of links", path.display()))
}
