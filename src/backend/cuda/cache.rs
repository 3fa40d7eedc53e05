//! Compiled kernels on disk. Whatever is wrong with it costs a compilation and nothing more.

use std::{env, ffi::OsString, io, path::PathBuf, sync::LazyLock};

use super::{
    nvrtc::Nvrtc,
    store::{self, digest},
    target::Target,
};
use crate::{base::error::Result, codegen::source::Source};

pub(super) struct Cache {
    folder: Option<PathBuf>,
}

impl Cache {
    pub fn from_env() -> Self {
        Self::new(env::var_os("WARPTILE_CACHE_DIR"))
    }

    fn new(setting: Option<OsString>) -> Self {
        let folder = match setting {
            Some(folder) => (!folder.is_empty()).then(|| folder.into()),
            None => dirs::cache_dir().map(|folder| folder.join("warptile")),
        };
        Self { folder }
    }

    /// What NVRTC of this `build` makes of `source`: from disk, or else from `compile`.
    pub fn get(
        &self,
        source: &Source,
        build: &str,
        target: Target,
        compile: impl FnOnce() -> Result<Vec<u8>>,
    ) -> Result<Vec<u8>> {
        let Some(folder) = &self.folder else { return compile() };
        let settings = [vec![build.into()], Nvrtc::options(target)].concat();
        let name = format!("{}.{target}", name(source, &settings));
        match store::read_sealed(folder, &name) {
            Ok(code) => return Ok(code),
            Err(why) if why.kind() == io::ErrorKind::NotFound => {}
            Err(why) => log::info!("not using {name} in {}: {why}", folder.display()),
        }
        let code = compile()?;
        if let Err(why) = store::write_sealed(folder, &name, &code) {
            log::info!("not keeping {name} in {}: {why}", folder.display());
        }
        Ok(code)
    }
}

/// A file name that changes with the kernel's text, the files it may include, and `settings`.
fn name(source: &Source, settings: &[String]) -> String {
    static FILES: LazyLock<String> = LazyLock::new(|| {
        digest(Source::CUDA_FILES.iter().flat_map(|&(name, text)| [name, text]).map(str::as_bytes))
    });
    let parts = [&*FILES, &source.text].into_iter().chain(settings);
    format!("{}-{}", source.name, digest(parts.map(String::as_bytes)))
}

#[cfg(test)]
mod tests {
    use std::{fs, path::Path, thread};

    use super::{super::tests::source, *};
    use crate::base::error::error;

    /// Whether it had to compile.
    fn misses_with(folder: &Path, text: &str, build: &str, target: Target) -> bool {
        let (mut compiled, code) = (false, format!("{text} {build} {target}").repeat(999));
        let got = Cache::new(Some(folder.into())).get(&source(text), build, target, || {
            compiled = true;
            Ok(code.clone().into())
        });
        assert_eq!(got, Ok(code.into()));
        compiled
    }

    fn misses(folder: &Path) -> bool {
        misses_with(folder, "a", "12.9.86", Target::Cubin(75))
    }

    fn files(folder: &Path) -> Vec<PathBuf> {
        folder.read_dir().unwrap().map(|entry| entry.unwrap().path()).collect()
    }

    #[test]
    fn source_compiler_and_target_each_make_another_entry() {
        let root = tempfile::tempdir().unwrap();
        let folder = &root.path().join("not/there/yet");
        for first_time in [true, false] {
            assert_eq!(misses(folder), first_time);
            assert_eq!(misses_with(folder, "b", "12.9.86", Target::Cubin(75)), first_time);
            assert_eq!(misses_with(folder, "a", "12.9.41", Target::Cubin(75)), first_time);
            assert_eq!(misses_with(folder, "a", "12.9.86", Target::Cubin(80)), first_time);
            assert_eq!(misses_with(folder, "a", "12.9.86", Target::Ptx(75)), first_time);
        }
    }

    #[test]
    fn a_damaged_entry_is_compiled_again_and_replaced() {
        let folder = tempfile::tempdir().unwrap();
        let damages: [fn(&mut Vec<u8>); 4] =
            [Vec::clear, |file| file.truncate(500), |file| file[30] ^= 1, |file| file[900] ^= 1];
        assert!(misses(folder.path()));
        for damage in damages {
            let file = &files(folder.path())[0];
            let mut bytes = fs::read(file).unwrap();
            damage(&mut bytes);
            fs::write(file, bytes).unwrap();
            assert!(misses(folder.path()));
            assert!(!misses(folder.path()));
        }
    }

    /// Permissions do not stop root, so these put something else in the way.
    #[test]
    fn a_cache_that_cannot_be_written_only_costs_compiling() {
        let file = tempfile::NamedTempFile::new().unwrap();
        assert!(misses(file.path()) && misses(file.path()));

        let folder = tempfile::tempdir().unwrap();
        assert!(misses(folder.path()));
        let entry = files(folder.path()).remove(0);
        fs::remove_file(&entry).unwrap();
        fs::create_dir(&entry).unwrap();
        assert!(misses(folder.path()) && misses(folder.path()));
        assert_eq!(files(folder.path()), [entry], "a temporary file was left");
    }

    #[test]
    fn writers_may_race() {
        let folder = tempfile::tempdir().unwrap();
        thread::scope(|scope| (0..8).for_each(|_| _ = scope.spawn(|| misses(folder.path()))));
        assert!(!misses(folder.path()));
        assert_eq!(files(folder.path()).len(), 1);
    }

    #[test]
    fn failures_are_not_kept() {
        let folder = tempfile::tempdir().unwrap();
        let cache = Cache::new(Some(folder.path().into()));
        let failed =
            cache.get(&source("a"), "12.9", Target::Ptx(75), || Err(error!(Internal, "no")));
        assert!(failed.is_err() && files(folder.path()).is_empty());
    }

    #[test]
    fn an_empty_setting_turns_it_off() {
        assert_eq!(Cache::new(Some("".into())).folder, None);
    }
}
