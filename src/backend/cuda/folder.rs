//! A folder of compiled kernels: written with no GPU, and loaded with no NVRTC.
//!
//! ```text
//! manifest.txt                the format, then the release that started the folder
//! sm_75/NAME-DIGEST.cubin     machine code, after a line of checksum and one of `Needs`
//! sm_75/NAME-DIGEST.ptx       the same kernel as PTX, likewise
//! ```
//!
//! The digest is of the kernel's signature and not of its source, so later releases find it too.
//! There is no index to keep in step: writers need no lock, and folders can be copied together.

use std::{
    collections::HashSet,
    fmt, io,
    path::{Path, PathBuf},
};

use super::{store, target::Target};
use crate::{
    base::error::{Error, Result, ensure, error},
    codegen::source::Needs,
    ops::Spec,
};

const MANIFEST: &str = "manifest.txt";
const TITLE: &str = "warptile kernels, format ";
const FORMAT: &str = "1";
const RELEASE: &str = concat!("warptile ", env!("CARGO_PKG_VERSION"));
const MANIFEST_BYTES: u64 = 64 << 10;

/// The part of a folder that is for one architecture.
pub(super) struct Folder {
    path: PathBuf,
    pub arch: u32,
    /// The files that it had when it was opened.
    files: HashSet<String>,
}

impl Folder {
    /// Starts a folder, or adds to one.
    pub fn create(root: &Path, arch: u32) -> Result<Self> {
        if root.join(MANIFEST).exists() {
            check_format(root)?;
        } else {
            store::write(root, MANIFEST, format!("{TITLE}{FORMAT}\n{RELEASE}\n").as_bytes())
                .map_err(|why| error!(Unavailable, "cannot write to {}: {why}", root.display()))?;
        }
        Ok(Self::part(root, arch))
    }

    /// The part for the newest architecture whose code a card of capability `card` runs.
    pub fn open(root: &Path, card: u32) -> Result<Self> {
        check_format(root)?;
        let number = |name: String| {
            let arch: u32 = name.strip_prefix("sm_")?.parse().ok()?;
            (name == format!("sm_{arch}") && root.join(name).is_dir()).then_some(arch)
        };
        let mut archs: Vec<_> = names_in(root).filter_map(number).collect();
        archs.sort_unstable();
        // No later card has Hopper's own instructions.
        let runs = |&&arch: &&u32| arch == card || (arch < card && arch != 90);
        let Some(&arch) = archs.iter().rfind(runs) else {
            let names: Vec<_> = archs.iter().map(|arch| format!("sm_{arch}")).collect();
            return Err(error!(
                Unavailable,
                "{} has kernels for {}, but the card is sm_{card}: precompile for that",
                root.display(),
                if names.is_empty() { "no card".into() } else { names.join(", ") }
            ));
        };
        Ok(Self::part(root, arch))
    }

    fn part(root: &Path, arch: u32) -> Self {
        // The program may change its directory before it needs a kernel.
        let root = std::path::absolute(root).unwrap_or_else(|_| root.into());
        let path = root.join(format!("sm_{arch}"));
        Self { files: names_in(&path).collect(), path, arch }
    }

    /// The forms in which it keeps each kernel, the quicker to load first.
    pub fn targets(&self) -> [Target; 2] {
        [Target::Cubin(self.arch), Target::Ptx(self.arch)]
    }

    pub fn has(&self, spec: &Spec, target: Target) -> bool {
        self.files.contains(&name(spec, target))
    }

    pub fn write(&self, spec: &Spec, target: Target, needs: Needs, code: &[u8]) -> Result<()> {
        let (name, line) = (name(spec, target), format!("// {needs}\n"));
        store::write_sealed(&self.path, &name, &[line.as_bytes(), code].concat())
            .map_err(|why| error!(Unavailable, "cannot write {name} to {self}: {why}"))
    }

    pub fn read(&self, spec: &Spec, target: Target) -> Result<(Needs, Vec<u8>)> {
        let name = name(spec, target);
        let split = |bytes: Vec<u8>| {
            let mut parts = bytes.strip_prefix(b"// ")?.splitn(2, |&byte| byte == b'\n');
            Some((Needs::parse(str::from_utf8(parts.next()?).ok()?)?, parts.next()?.to_vec()))
        };
        let kernel = store::read_sealed(&self.path, &name).and_then(|bytes| {
            split(bytes).ok_or_else(|| io::Error::other("it does not say how it is launched"))
        });
        kernel.map_err(|why| {
            error!(Unavailable, "cannot use {name} in {self}: {why}; copy or precompile it again")
        })
    }

    /// Not `NotSupported`, which callers may take for a kernel that has no need to run.
    pub fn lacks(&self, what: impl fmt::Display) -> Error {
        error!(Unavailable, "{self} has no kernel for {what}: precompile that into the folder")
    }
}

impl fmt::Display for Folder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.path.display().fmt(f)
    }
}

/// Free of the compiler's version, which the machine that loads it cannot know.
fn name(spec: &Spec, target: Target) -> String {
    let extension = if let Target::Cubin(_) = target { "cubin" } else { "ptx" };
    let parts = [spec.signature(), target.arch().to_string()];
    format!("{}-{}.{extension}", spec.name(), store::digest(parts.iter().map(String::as_bytes)))
}

fn names_in(folder: &Path) -> impl Iterator<Item = String> + use<> {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().into_string().ok())
}

/// Only the manifest's first line counts. The others are for people, and for later releases.
fn check_format(root: &Path) -> Result<()> {
    let (manifest, shown) = (root.join(MANIFEST), root.display());
    let refusal = |why: &dyn fmt::Display| {
        error!(Unavailable, "{shown} is no folder of precompiled kernels: {MANIFEST} {why}")
    };
    let bytes = store::read(&manifest, MANIFEST_BYTES).map_err(|why| match why.kind() {
        io::ErrorKind::NotFound => refusal(&"is missing"),
        _ => refusal(&format_args!("cannot be read: {why}")),
    })?;
    let text = String::from_utf8_lossy(&bytes);
    let first = text.trim_start_matches('\u{feff}').lines().next();
    let format = first.and_then(|line| line.trim().strip_prefix(TITLE));
    let format =
        format.ok_or_else(|| refusal(&format_args!("does not start with \"{TITLE}{FORMAT}\"")))?;
    ensure!(
        format == FORMAT,
        Unavailable,
        "{shown} is of format {:?}, and {RELEASE} knows format {FORMAT}: precompile into a new folder",
        format.chars().take(40).collect::<String>()
    );
    Ok(())
}
