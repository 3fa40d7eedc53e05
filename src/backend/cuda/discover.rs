//! Where NVRTC may be installed.

use std::{
    env,
    ffi::OsString,
    path::{self, Path, PathBuf},
};

use super::{
    nvrtc::Nvrtc,
    target::{self, Compiler, Target},
};
use crate::base::error::{Result, error};

const OVERRIDE: &str = "WARPTILE_NVRTC";

const NAMES: &[&str] = if cfg!(windows) {
    &["nvrtc64_130_0.dll", "nvrtc64_120_0.dll"]
} else {
    &["libnvrtc.so.13", "libnvrtc.so.12", "libnvrtc.so"]
};

/// Where a toolkit, a conda prefix or a pip package keeps its libraries.
const LIBRARY_FOLDERS: &[&str] = if cfg!(windows) {
    &["", "bin", "bin/x64", "bin/x86_64", "Library/bin", "Library/bin/x64"]
} else {
    &["", "lib64", "lib"]
};

/// NVIDIA's pip packages for CUDA 13 and 12, within `site-packages`.
const PIP_PACKAGES: [&str; 2] = ["nvidia/cu13", "nvidia/cuda_nvrtc"];

/// The installed compiler for which `target_of` comes closest to `ideal`.
pub(super) fn find(
    ideal: Target,
    target_of: impl Fn(&Compiler) -> Result<Target>,
) -> Result<(Nvrtc, Target)> {
    let variable = |name: &str| env::var_os(name).filter(|value| !value.is_empty());
    // Python's own path is resolved past its virtual environment, but its first argument is not.
    let program = env::args_os().next().and_then(|name| path::absolute(name).ok());
    let compilers = candidates(&variable, program.filter(|file| file.is_file()))
        .into_iter()
        .filter_map(|path| {
            let nvrtc = Nvrtc::load(&path);
            log::debug!(
                "{}: {}",
                path.display(),
                nvrtc.as_ref().map_or_else(ToString::to_string, ToString::to_string)
            );
            // That the loader knows no library of some name is not worth telling.
            let tell = nvrtc.is_ok() || path.is_absolute();
            tell.then(|| nvrtc.and_then(|nvrtc| target_of(&nvrtc.compiler).map(|to| (nvrtc, to))))
        });
    target::choose(compilers, ideal).map_err(|reasons| match (&reasons[..], variable(OVERRIDE)) {
        ([], Some(place)) => error!(
            Unavailable,
            "{OVERRIDE} is {}, which is neither a file nor a folder with {}",
            place.display(),
            NAMES.join(" or ")
        ),
        ([], None) => error!(
            Unavailable,
            "NVRTC, which compiles the CUDA kernels, was not found: install it \
             (pip install nvidia-cuda-nvrtc-cu12, or conda install -c conda-forge cuda-nvrtc), \
             set {OVERRIDE} to its file or folder, or use a folder from `warptile precompile`"
        ),
        (reasons, _) => error!(Unavailable, "{}", reasons.join("; ")),
    })
}

/// Bare names for the system's loader, and the absolute paths of files that exist, best first.
/// `program` is the running one, which may be Python.
fn candidates(
    variable: &dyn Fn(&str) -> Option<OsString>,
    program: Option<PathBuf>,
) -> Vec<PathBuf> {
    let folder = |name| variable(name).and_then(|value| path::absolute(value).ok());
    if let Some(place) = folder(OVERRIDE) {
        return if place.is_file() { vec![place] } else { libraries_under(&place) };
    }
    // A relative entry would load code from wherever the program happens to be run.
    let folders = |name| -> Vec<PathBuf> {
        let list = variable(name).unwrap_or_default();
        env::split_paths(&list).filter(|entry| entry.is_absolute()).collect()
    };

    let mut pythons: Vec<_> =
        ["VIRTUAL_ENV", "CONDA_PREFIX"].into_iter().filter_map(folder).collect();
    pythons.extend(folder("HOME").map(|home| home.join(".local")));
    pythons.extend(
        folder("APPDATA").iter().flat_map(|data| children(&data.join("Python"), "Python3")),
    );
    for programs in
        program.and_then(|x| Some(x.parent()?.into())).into_iter().chain(folders("PATH"))
    {
        let is_below_prefix = programs.ends_with("bin") || programs.ends_with("Scripts");
        pythons.push(programs.parent().filter(|_| is_below_prefix).unwrap_or(&programs).into());
    }
    let sites =
        folders("PYTHONPATH").into_iter().chain(pythons.iter().flat_map(|p| site_packages(p)));

    let roots = (["CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX"].into_iter().filter_map(folder))
        .chain(sites.flat_map(|site| PIP_PACKAGES.map(|package| site.join(package))))
        .chain(
            ["/usr/local/cuda", "/opt/cuda"].map(PathBuf::from).into_iter().filter(|_| cfg!(unix)),
        );
    let mut found: Vec<_> = NAMES.iter().map(PathBuf::from).collect();
    for library in roots.flat_map(|root| libraries_under(&root)) {
        if !found.contains(&library) {
            found.push(library);
        }
    }
    found
}

fn libraries_under(root: &Path) -> Vec<PathBuf> {
    let files = |folder| NAMES.iter().map(move |name| root.join(folder).join(name));
    LIBRARY_FOLDERS.iter().flat_map(files).filter(|file| file.is_file()).collect()
}

/// Where the Python installed at `prefix` may keep its packages.
fn site_packages(prefix: &Path) -> Vec<PathBuf> {
    let mut libraries = children(&prefix.join("lib"), "python3");
    if cfg!(windows) {
        libraries.extend([prefix.join("Lib"), prefix.into()]);
    }
    let sites =
        |library: PathBuf| ["site-packages", "dist-packages"].map(|site| library.join(site));
    libraries.into_iter().flat_map(sites).collect()
}

fn children(folder: &Path, prefix: &str) -> Vec<PathBuf> {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    let named = entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(prefix));
    let mut paths: Vec<_> = named.map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

#[cfg(all(test, unix))]
mod tests {
    use std::fs;

    use super::*;

    /// In the order that they must be found in.
    const INSTALLED: [&str; 8] = [
        "toolkit/lib64/libnvrtc.so.13",
        "conda/lib/libnvrtc.so.12",
        "venv/lib/python3.12/site-packages/nvidia/cu13/lib/libnvrtc.so.13",
        "venv/lib/python3.12/site-packages/nvidia/cuda_nvrtc/lib/libnvrtc.so.12",
        "conda/lib/python3.11/site-packages/nvidia/cu13/lib/libnvrtc.so.13",
        "home/.local/lib/python3.9/site-packages/nvidia/cuda_nvrtc/lib/libnvrtc.so.12",
        "running/lib/python3.13/site-packages/nvidia/cu13/lib/libnvrtc.so.13",
        "usr/lib/python3/dist-packages/nvidia/cuda_nvrtc/lib/libnvrtc.so.12",
    ];

    fn search(nvrtc: Option<&str>) -> Vec<String> {
        let root = tempfile::tempdir().unwrap();
        for file in INSTALLED.map(|file| root.path().join(file)) {
            fs::create_dir_all(file.parent().unwrap()).unwrap();
            fs::write(file, "").unwrap();
        }
        let variable = |name: &str| {
            let folder = match name {
                OVERRIDE => nvrtc?,
                "CUDA_HOME" | "CUDA_PATH" => "toolkit",
                "CONDA_PREFIX" => "conda",
                "VIRTUAL_ENV" => "venv",
                "HOME" => "home",
                "PATH" => "usr/bin",
                _ => return None,
            };
            Some(root.path().join(folder).into())
        };
        let ours = |path: &PathBuf| {
            let relative = path.strip_prefix(&root).unwrap_or(path);
            relative.is_relative().then(|| relative.display().to_string())
        };
        candidates(&variable, Some(root.path().join("running/bin/python")))
            .iter()
            .filter_map(ours)
            .collect()
    }

    #[test]
    fn the_loader_comes_first_and_every_installation_is_found_once() {
        assert_eq!(search(None), [NAMES, &INSTALLED].concat());
    }

    #[test]
    fn the_variable_names_a_file_or_a_folder_and_nothing_else_is_tried() {
        for place in ["conda/lib/libnvrtc.so.12", "conda/lib", "conda"] {
            assert_eq!(search(Some(place)), ["conda/lib/libnvrtc.so.12"]);
        }
        assert_eq!(search(Some("nowhere")), [""; 0]);
    }

    #[test]
    fn a_file_that_is_no_library_is_an_error() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let why = Nvrtc::load(file.path()).err().unwrap();
        assert_eq!(why.kind(), crate::ErrorKind::Unavailable);
        assert!(why.to_string().contains("could not be loaded"), "{why}");
    }
}
