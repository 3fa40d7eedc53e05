//! A folder of PTX for one architecture: written with no GPU, and loaded with no NVRTC.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use super::store;
use crate::{
    error::{Result, ensure, error},
    kernel::Source,
};

const MANIFEST: &str = "manifest.txt";
const FORMAT: &str = "warptile PTX folder, format 1";

pub(super) struct Folder {
    path: PathBuf,
    pub arch: u32,
}

impl Folder {
    /// Starts a folder, or adds to one that is for the same architecture.
    pub fn create(path: &Path, arch: u32) -> Result<Self> {
        let shown = path.display();
        if path.join(MANIFEST).exists() {
            let folder = Self::open(path)?;
            let old = folder.arch;
            ensure!(
                old == arch,
                InvalidProblem,
                "{shown} holds PTX for sm_{old}: use another folder for sm_{arch}"
            );
            return Ok(folder);
        }
        store::write(path, MANIFEST, format!("{FORMAT}\nsm_{arch}\n").as_bytes())
            .map_err(|why| error!(Unavailable, "cannot write to {shown}: {why}"))?;
        Ok(Self { path: path.into(), arch })
    }

    pub fn open(path: &Path) -> Result<Self> {
        let manifest = path.join(MANIFEST);
        let shown = manifest.display();
        let text = fs::read_to_string(&manifest).map_err(|why| {
            error!(
                Unavailable,
                "{} is no folder of PTX: cannot read {shown}: {why}",
                path.display()
            )
        })?;
        let arch = match text.lines().collect::<Vec<_>>()[..] {
            [FORMAT, arch] => arch.strip_prefix("sm_").and_then(|arch| arch.parse().ok()),
            _ => None,
        };
        let arch = arch.ok_or_else(|| {
            error!(
                Unavailable,
                "{shown} is not {FORMAT:?} and a line like sm_70: compile into a new folder"
            )
        })?;
        Ok(Self { path: path.into(), arch })
    }

    pub fn write(&self, source: &Source, ptx: &[u8]) -> Result<()> {
        let name = self.name(source);
        store::write_sealed(&self.path, &name, ptx).map_err(|why| {
            error!(Unavailable, "cannot write {name} to {}: {why}", self.path.display())
        })
    }

    pub fn read(&self, source: &Source) -> Result<Vec<u8>> {
        let (name, shown) = (self.name(source), self.path.display());
        // Not `NotSupported`, which callers may take for a kernel that has no need to run.
        store::read_sealed(&self.path, &name).map_err(|why| match why.kind() {
            io::ErrorKind::NotFound => error!(
                Unavailable,
                "{shown} has no {name}: compile this product into it for sm_{}, with warptile {}",
                self.arch,
                env!("CARGO_PKG_VERSION")
            ),
            _ => {
                error!(Unavailable, "cannot use {name} in {shown}: {why}; copy or compile it again")
            }
        })
    }

    /// Free of the compiler's version, which the machine that loads it cannot know.
    fn name(&self, source: &Source) -> String {
        format!("{}.ptx", store::name(source, &[self.arch.to_string()]))
    }
}

#[cfg(test)]
mod tests {
    use super::{super::tests::source, *};

    fn message<T>(result: Result<T>) -> String {
        result.err().expect("it should have failed").to_string()
    }

    #[test]
    fn a_folder_gives_back_what_was_put_in_and_names_what_it_lacks() {
        let root = tempfile::tempdir().unwrap();
        let path = root.path().join("ptx");
        Folder::create(&path, 70).unwrap().write(&source("a"), b"first").unwrap();
        Folder::create(&path, 70).unwrap().write(&source("b"), b"second").unwrap();

        let folder = Folder::open(&path).unwrap();
        assert_eq!(folder.arch, 70);
        assert_eq!(folder.read(&source("a")).unwrap(), b"first");
        assert_eq!(folder.read(&source("b")).unwrap(), b"second");
        assert!(message(folder.read(&source("c"))).contains("has no test-"));

        let [a, b] = ["a", "b"].map(|text| path.join(folder.name(&source(text))));
        fs::copy(a, b).unwrap();
        assert!(message(folder.read(&source("b"))).contains("checksum is wrong"));
    }

    #[test]
    fn a_folder_has_one_architecture_and_one_format() {
        let root = tempfile::tempdir().unwrap();
        let path = root.path();
        assert!(message(Folder::open(path)).contains("is no folder of PTX"));
        Folder::create(path, 70).unwrap();
        assert!(message(Folder::create(path, 75)).contains("holds PTX for sm_70"));

        for manifest in ["", "warptile PTX folder, format 2\nsm_70\n", &format!("{FORMAT}\nsm_x")] {
            fs::write(path.join(MANIFEST), manifest).unwrap();
            assert!(message(Folder::open(path)).contains("compile into a new folder"));
            assert!(Folder::create(path, 70).is_err(), "someone's file was overwritten");
        }
    }
}
