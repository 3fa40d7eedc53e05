//! Other people's compilers, as tests run them. What they make is kept between runs, by content.

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::Command,
    sync::LazyLock,
};

use super::cuda::store::digest;
use crate::base::error::{Result, ensure, error};

#[derive(Clone)]
pub(super) struct Tool {
    pub program: String,
    /// What it prints for `--version`.
    pub version: String,
}

impl Tool {
    pub fn find(program: &str) -> Result<Self> {
        let version = finish(Command::new(program).arg("--version"));
        let version = version.map_err(|_| error!(Unavailable, "`{program}` is not installed"))?;
        Ok(Self { program: program.into(), version })
    }

    pub fn command(&self) -> Command {
        Command::new(&self.program)
    }
}

/// What `command` prints, or its complaints as an error.
pub(super) fn finish(command: &mut Command) -> Result<String> {
    let output = command.output().map_err(|why| error!(Internal, "{command:?}: {why}"))?;
    let [out, err] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    ensure!(output.status.success(), Internal, "{err}{out}({})", output.status);
    Ok(out.into())
}

/// The file that `make` leaves as `made` in an empty folder. `inputs` are all that it depends on: if
/// they are an earlier run's, so is the file. Failures are not kept.
pub(super) fn kept(inputs: &[&[u8]], make: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
    static FOLDER: LazyLock<PathBuf> = LazyLock::new(|| {
        let root = env::var_os("WARPTILE_DEV_CACHE").map(PathBuf::from);
        let root = root.or_else(|| Some(dirs::cache_dir()?.join("warptile-dev")));
        let folder = root.unwrap_or_else(env::temp_dir).join("compiled");
        fs::create_dir_all(&folder).map(|()| folder).unwrap()
    });
    let path = FOLDER.join(digest(inputs.iter().copied()));
    if !path.exists() {
        let work = tempfile::tempdir_in(&*FOLDER).unwrap();
        make(work.path())?;
        fs::rename(work.path().join("made"), &path).unwrap();
    }
    Ok(path)
}

/// [`kept`], for a text.
pub(super) fn kept_text(
    inputs: &[&[u8]],
    make: impl FnOnce(&Path) -> Result<String>,
) -> Result<String> {
    let write = |work: &Path| make(work).map(|text| fs::write(work.join("made"), text).unwrap());
    Ok(fs::read_to_string(kept(inputs, write)?).unwrap())
}

/// Changes with the name or the bytes of any file under these paths of the repository.
pub(super) fn digest_of(paths: &[&str]) -> String {
    fn visit(path: &Path, parts: &mut Vec<Vec<u8>>) {
        parts.push(path.file_name().unwrap().as_encoded_bytes().into());
        let Ok(entries) = path.read_dir() else { return parts.push(fs::read(path).unwrap()) };
        let mut paths: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
        paths.sort();
        paths.iter().for_each(|path| visit(path, parts));
    }
    let (root, mut parts) = (Path::new(env!("CARGO_MANIFEST_DIR")), vec![]);
    paths.iter().for_each(|path| visit(&root.join(path), &mut parts));
    digest(parts.iter().map(Vec::as_slice))
}

#[test]
fn what_was_made_is_kept_and_a_failure_is_not() {
    let fresh = format!("{:?}", std::time::SystemTime::now());
    let get = |input: &str, made: Result<&str>| {
        kept_text(&[fresh.as_bytes(), input.as_bytes()], |_| made.map(String::from))
    };
    assert!(get("a", Err(error!(Internal, "no"))).is_err());
    let texts = [get("a", Ok("first")), get("a", Ok("second")), get("b", Ok("third"))];
    assert_eq!(texts.map(Result::unwrap), ["first", "first", "third"]);
}
