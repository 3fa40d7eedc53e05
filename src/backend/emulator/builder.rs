//! Turns a kernel's text into a program, with the host's C++ compiler.

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::Command,
    sync::LazyLock,
};

use crate::{
    backend::external::{Tool, digest_of, finish, kept},
    base::error::Result,
    codegen::source::Source,
    testing,
};

pub(super) const EMULATOR: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/emulator");

/// The sanitizers only add calls, which the runtime answers: their libraries are not linked.
pub(super) const CHECKED: &[&str] =
    &["-fsanitize=thread,alignment", "-fno-strict-aliasing", "-ffp-contract=off"];

const CUDA_FLAGS: &[&str] = &[
    "-O1",
    // The header has constants and arguments that only some kernels use.
    "-Wno-unused-parameter",
    "-Wno-unused-const-variable",
    // An epilogue computes both parts of a complex number, and may keep one.
    "-Wno-unused-but-set-variable",
    // A test for NaN compares a value with itself, also where that is an integer.
    "-Wno-tautological-compare",
    "-Wno-unknown-pragmas",
];

/// Sees the text of each kernel and each `.cuh` file, and may put a mistake in.
pub(crate) type Edit = fn(&str) -> String;

pub(super) struct Builder {
    compiler: Tool,
    /// Changes with all that a program depends on but its kernel.
    pub version: String,
}

impl Builder {
    pub fn get() -> Result<&'static Self> {
        static BUILDER: LazyLock<Result<Builder>> = LazyLock::new(|| {
            let compiler = Tool::find(&env::var("CXX").unwrap_or("c++".into()))?;
            let files = digest_of(&["tests/emulator", "src/backend/emulator/builder.rs"]);
            let is_strict = testing::is_required("emulator");
            Ok(Builder { version: format!("{} {files} {is_strict}", compiler.version), compiler })
        });
        BUILDER.as_ref().map_err(Clone::clone)
    }

    pub fn cuda(&self, source: &Source, edit: Edit) -> Result<PathBuf> {
        kept(&[self.version.as_bytes(), edit(&source.standalone()).as_bytes()], |work| {
            // `arch/` has stand-ins.
            for (name, text) in Source::CUDA_FILES.iter().filter(|x| !x.0.starts_with("arch/")) {
                let path = work.join(name);
                fs::create_dir_all(path.parent().unwrap()).unwrap();
                fs::write(path, edit(text)).unwrap();
            }
            let text = edit(&source.text) + "\n#include \"entry.h\"\n";
            fs::write(work.join("kernel.cpp"), text).unwrap();
            let mut compile = self.command(work);
            finish(compile.args(CHECKED).args(CUDA_FLAGS).args(["-I.", "-c", "kernel.cpp"]))?;
            self.link(work, &["runtime"])
        })
    }

    /// Makes a program of `kernel.o` and the C++ files in these folders of the emulator.
    pub fn link(&self, work: &Path, folders: &[&str]) -> Result<()> {
        let objects = folders.iter().map(|folder| {
            kept(&[self.version.as_bytes(), folder.as_bytes()], |work| {
                let files = Path::new(EMULATOR).join(folder).read_dir().unwrap();
                let files = files.map(|entry| entry.unwrap().path());
                let sources = files.filter(|path| path.extension().is_some_and(|end| end == "cpp"));
                let flags = ["-O2", "-r", "-nostdlib", "-o", "made"];
                finish(self.command(work).args(flags).args(sources)).map(drop)
            })
        });
        let objects = objects.collect::<Result<Vec<_>>>()?;
        finish(self.command(work).arg("kernel.o").args(objects).args(["-o", "made"])).map(drop)
    }

    fn command(&self, work: &Path) -> Command {
        let mut command = self.compiler.command();
        command.current_dir(work);
        command.args(["-std=c++17", "-fno-exceptions", "-Wall", "-Wextra", "-I", EMULATOR]);
        // Where the compiler is a known one, its warnings are the kernels' linter.
        command.args(testing::is_required("emulator").then_some("-Werror"));
        command
    }
}
