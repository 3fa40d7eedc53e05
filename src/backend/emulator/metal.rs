//! naga's MSL, compiled by Clang against the stand-in library in `tests/emulator/metal`.

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::Command,
    sync::LazyLock,
};

use super::builder::{Builder, CHECKED, EMULATOR};
use crate::{
    backend::external::{Tool, digest_of, finish, kept, kept_text},
    base::error::{Result, error},
};

const LANGUAGE: &[&str] = &[
    "-xclcpp",
    "-cl-std=clc++2021",
    "-cl-no-stdinc",
    "-cl-single-precision-constant",
    // Those of the entry's arguments, which `call` reads.
    "-Wno-unknown-attributes",
];

pub(in crate::backend) struct Clang {
    tool: Tool,
    /// Changes with all that its verdicts depend on.
    pub version: String,
}

impl Clang {
    pub fn get() -> Result<&'static Self> {
        static CLANG: LazyLock<Result<Clang>> = LazyLock::new(|| {
            let tool = Tool::find(&env::var("WARPTILE_CLANG").unwrap_or("clang-20".into()))?;
            let files = digest_of(&["tests/emulator/metal", "src/backend/emulator/metal.rs"]);
            Ok(Clang { version: format!("{} {files}", tool.version), tool })
        });
        CLANG.as_ref().map_err(Clone::clone)
    }

    /// Fails if `msl` does not compile.
    pub fn check(&self, msl: &str) -> Result<String> {
        kept_text(&[self.version.as_bytes(), msl.as_bytes()], |work| {
            finish(self.command(work, msl).arg("-fsyntax-only"))
        })
    }

    pub(super) fn build(&self, msl: &str) -> Result<PathBuf> {
        let builder = Builder::get()?;
        kept(&[self.version.as_str(), builder.version.as_str(), msl].map(str::as_bytes), |work| {
            let text = format!("{msl}\n{}", call(msl)?);
            finish(self.command(work, &text).args(CHECKED).args(["-O1", "-fPIE", "-c"]))?;
            builder.link(work, &["runtime", "metal"])
        })
    }

    fn command(&self, work: &Path, text: &str) -> Command {
        fs::write(work.join("kernel.metal"), text).unwrap();
        let mut command = self.tool.command();
        command.current_dir(work).args(LANGUAGE).arg(format!("-I{EMULATOR}/metal"));
        command.arg("kernel.metal");
        command
    }
}

/// `metal_kernel`, which gives each of the entry's arguments what its attribute names. naga writes
/// one to a line, and threadgroup memory has none.
fn call(msl: &str) -> Result<String> {
    let lines = msl.lines().skip_while(|line| !line.contains("kernel void")).skip(1);
    let (mut arguments, mut shared) = (vec![], String::from("own->threadgroup_memory"));
    for line in lines.take_while(|line| !line.starts_with(')')) {
        let line = line.trim_start_matches([',', ' ']).trim_end_matches("]]");
        let (declaration, attribute) = line.split_once(" [[").unwrap_or((line, ""));
        let ty = declaration.split('&').next().unwrap();
        arguments.push(match attribute.split(['(', ')']).collect::<Vec<_>>()[..] {
            ["buffer", slot, _] => format!("*({ty} *)own->buffers[{slot}]"),
            ["thread_index_in_threadgroup"] => "own->index".into(),
            ["thread_index_in_simdgroup"] => "own->index % 32".into(),
            ["simdgroup_index_in_threadgroup"] => "own->index / 32".into(),
            ["threadgroup_position_in_grid"] => vector("own->group"),
            ["threadgroups_per_grid"] => vector("own->groups"),
            [""] => {
                let argument = format!("*({ty} *)({shared})");
                shared += &format!(" + sizeof({ty})");
                argument
            }
            _ => return Err(error!(Internal, "the emulator has no [[{attribute}]]")),
        });
    }
    Ok(format!(
        "void metal_kernel(const MetalThread *own) {{ warptile({}); }}",
        arguments.join(", ")
    ))
}

fn vector(array: &str) -> String {
    format!("metal::uint3({array}[0], {array}[1], {array}[2])")
}
