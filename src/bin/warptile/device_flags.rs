//! The flags that choose a device, which every subcommand takes.

use std::path::{Path, PathBuf};

use warptile::{__cli, BackendKind, Device, DeviceOptions, Family, Kernel};

use crate::output_file::is_same_file;

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Device")]
pub struct DeviceFlags {
    /// How to reach the device; auto tries the others in order
    #[arg(long, global = true, value_enum, default_value_t, ignore_case = true)]
    backend: Backend,
    /// The device's number within its backend, as `warptile devices` lists it
    #[arg(long = "device", global = true, value_name = "N")]
    pub index: Option<usize>,
    #[arg(long, global = true, value_name = "NAME", help = family_help())]
    pub family: Option<Family>,
    /// Use the kernels that `warptile tune` has chosen and kept in this file
    #[arg(long, global = true, value_name = "FILE")]
    pub tuning_file: Option<PathBuf>,
    /// On the CPU, use this many threads [default: one for each core]
    #[arg(long, global = true, value_name = "N")]
    threads: Option<usize>,
    /// On wgpu, keep its bounds checks in the shaders
    #[arg(long, global = true)]
    runtime_checks: bool,
    /// On wgpu, leave cooperative matrices unused
    #[arg(long, global = true)]
    no_cooperative_matrices: bool,
    /// On wgpu, imitate the weakest WebGPU device
    #[arg(long, global = true)]
    minimum_limits: bool,
    /// On CUDA, take kernels from a folder that `warptile precompile` made
    #[arg(long, global = true, value_name = "DIR")]
    precompiled: Option<PathBuf>,
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
enum Backend {
    #[default]
    Auto,
    Cuda,
    Wgpu,
    Cpu,
}

fn family_help() -> String {
    let names: Vec<String> = __cli::families().map(|family| family.to_string()).collect();
    format!("Use only this kernel family: {}", names.join(", "))
}

impl DeviceFlags {
    /// The backend that the flags name or imply, if any.
    pub fn backend(&self) -> Option<BackendKind> {
        let precompiled = self.precompiled.as_ref().map(|_| BackendKind::Cuda);
        match self.backend {
            Backend::Auto => self.family.map(Family::backend).or(precompiled),
            Backend::Cuda => Some(BackendKind::Cuda),
            Backend::Wgpu => Some(BackendKind::Wgpu),
            Backend::Cpu => Some(BackendKind::Cpu),
        }
    }

    /// A kernel that is asked for implies its family.
    pub fn for_kernel(&self, kernel: Option<Kernel>) -> Self {
        Self { family: self.family.or(kernel.map(|kernel| kernel.family())), ..self.clone() }
    }

    pub fn options(&self) -> DeviceOptions {
        let options = Device::options()
            .runtime_checks(self.runtime_checks)
            .cooperative_matrices(!self.no_cooperative_matrices)
            .minimum_limits(self.minimum_limits);
        let options = self.index.into_iter().fold(options, DeviceOptions::index);
        let options = self.threads.into_iter().fold(options, DeviceOptions::threads);
        let options = self.backend().into_iter().fold(options, DeviceOptions::backend);
        let options = self.family.into_iter().fold(options, DeviceOptions::family);
        let options = self.tuning_file.iter().fold(options, DeviceOptions::tuning_file);
        self.precompiled.iter().fold(options, DeviceOptions::precompiled)
    }

    pub fn check_output(&self, path: &Path) -> anyhow::Result<()> {
        let clashes = self.tuning_file.as_ref().is_some_and(|file| is_same_file(file, path));
        anyhow::ensure!(!clashes, "{} is the tuning file: write elsewhere", path.display());
        Ok(())
    }

    /// Notes which of the flags `idle` were given, and `why` they do nothing.
    pub fn note_idle(&self, idle: impl Fn(&str) -> bool, why: &str) {
        let flags = [
            ("--device", self.index.is_some()),
            ("--family", self.family.is_some()),
            ("--tuning-file", self.tuning_file.is_some()),
            ("--threads", self.threads.is_some()),
            ("--runtime-checks", self.runtime_checks),
            ("--no-cooperative-matrices", self.no_cooperative_matrices),
            ("--minimum-limits", self.minimum_limits),
            ("--precompiled", self.precompiled.is_some()),
            ("--backend", !matches!(self.backend, Backend::Auto)),
        ];
        for (flag, _) in flags.into_iter().filter(|&(flag, given)| given && idle(flag)) {
            note!("{flag} has no effect: {why}");
        }
    }

    pub fn note_idle_on(&self, backend: BackendKind) {
        let for_wgpu = ["--runtime-checks", "--no-cooperative-matrices", "--minimum-limits"];
        let is_idle = |flag: &str| backend != BackendKind::Wgpu && for_wgpu.contains(&flag);
        self.note_idle(is_idle, &format!("it is for wgpu, and the backend is {backend}"));
        let is_idle = |flag: &str| backend != BackendKind::Cpu && flag == "--threads";
        self.note_idle(is_idle, &format!("it is for the CPU, and the backend is {backend}"));
    }

    /// For a command that plans for a card which is not there.
    pub fn note_idle_on_stand_in(&self, backend: BackendKind) {
        self.note_idle_on(backend);
        let runs = |flag: &str| {
            matches!(flag, "--device" | "--precompiled" | "--tuning-file")
                || (flag == "--runtime-checks" && backend == BackendKind::Wgpu)
        };
        self.note_idle(runs, "no real device is opened");
    }

    /// Opens the device. Ending up on the CPU unasked is worth a note, with the reasons.
    pub fn open(&self) -> warptile::Result<Device> {
        let device = self.options().open()?;
        if device.info().backend == BackendKind::Cpu {
            for (backend, why) in device.passed_over() {
                note!("not using {backend}: {why}");
            }
        }
        self.note_idle_on(device.info().backend);
        if let Some(file) = self.tuning_file.as_ref().filter(|file| !file.exists()) {
            note!("the tuning file {} does not exist yet", file.display());
        }
        Ok(device)
    }
}
