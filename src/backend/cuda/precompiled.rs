//! Filling a folder of kernels, and loading from one.

use std::{
    collections::HashMap,
    path::Path,
    sync::{Arc, Mutex},
};

use super::{
    driver::{Card, Context},
    folder::Folder,
    module::Module,
    target::Target,
    toolchain::Toolchain,
};
use crate::{
    backend::absent::Absent,
    base::{
        caps::Caps,
        error::{Error, ErrorKind, Result},
        sync::lock,
    },
    codegen::{
        interface::{Access, Role},
        source::Source,
        tile::Major,
    },
    ops::{Spec, attention::uses_tma, gemm::Family, pass::PassKind},
};

/// A stand-in for a card of capability `arch`, which writes its plans' kernels into `root`.
pub(super) fn compiling_only(arch: u32, root: &Path) -> Result<Absent> {
    let (toolchain, folder) = (Toolchain::for_arch(arch)?, Folder::create(root, arch)?);
    let (name, driver) = (format!("sm_{arch}, compiling only"), toolchain.nvrtc.to_string());
    let caps = toolchain.limit(Caps::typical_cuda(arch));
    // A file that is there may be damaged or an older release's, so it is replaced.
    let write = move |spec: &Spec, source: &Source| {
        let mut forms = folder.targets().into_iter().zip(toolchain.cubin_and_ptx(source)?);
        forms.try_for_each(|(target, code)| folder.write(spec, target, source.needs, &code))
    };
    Ok(Absent::new(name, driver, caps, Box::new(write)).ignoring_launches())
}

/// A kernel that takes the same launches as `spec`, but assumes nothing of their layouts. All but
/// the products that index rows, are listed or are of other families than `cuda-simt`, and attention through
/// TMA, have one.
pub(crate) fn general(spec: &Spec) -> Option<Spec> {
    let mut spec = spec.clone();
    let encoded = match &spec {
        Spec::Multiply(multiply) => multiply.factors.weights.map(|_| Role::B),
        Spec::Pass(pass) => pass.weights.map(|_| Role::A),
        Spec::Rows(_) | Spec::Attention(_) | Spec::Routing(_) => None,
    };
    let (interface, has_loaders) = match &mut spec {
        Spec::Multiply(multiply) if multiply.irregular.is_indexed() || multiply.listed => {
            return None;
        }
        Spec::Multiply(multiply) if multiply.kernel.family == Family::CudaSimt => {
            // To a strided loader the major is only the order in which to walk.
            multiply.majors = [Major::K; 2];
            (&mut multiply.interface, true)
        }
        Spec::Multiply(_) => return None,
        Spec::Pass(pass) => {
            if let PassKind::Reduce(ways) = &mut pass.kind {
                *ways = 1;
            }
            (&mut pass.interface, false)
        }
        Spec::Rows(rows) => (&mut rows.interface, false),
        Spec::Routing(routing) => (&mut routing.interface, false),
        Spec::Attention(attention) if attention.kernel.is_some_and(uses_tma) => return None,
        Spec::Attention(attention) => (&mut attention.interface, false),
    };
    for tensor in &mut interface.tensors {
        // Quantised weights lie in one way only.
        if Some(tensor.role) == encoded {
            continue;
        }
        // A plain layout is an interleaved one with groups of one. Loaders are given only plain ones.
        tensor.interleaved = !(has_loaders && matches!(tensor.role, Role::A | Role::B));
        (tensor.access, tensor.writable) = (Access::Strided, tensor.written);
    }
    Some(spec)
}

/// The kernels of a folder that one card can run.
pub(crate) struct Precompiled {
    folder: Folder,
    /// A typical card's, as when precompiling, so that selection asks for the same kernels.
    pub(super) caps: Caps,
    targets: Vec<Target>,
    shared_bytes: u32,
    /// Whether the card has room for each of the folder's kernels that has been read.
    fitting: Mutex<HashMap<Spec, bool>>,
}

impl Precompiled {
    pub(super) fn open(root: &Path, card: &Card) -> Result<Self> {
        let folder = Folder::open(root, card.arch)?;
        // Machine code runs on the later cards of its own generation.
        let runs = |target: &Target| {
            matches!(target, Target::Ptx(_)) || target.arch() / 10 == card.arch / 10
        };
        Ok(Self {
            caps: Caps::typical_cuda(folder.arch),
            targets: folder.targets().into_iter().filter(runs).collect(),
            shared_bytes: card.shared_bytes,
            fitting: Mutex::default(),
            folder,
        })
    }

    pub(super) fn arch(&self) -> u32 {
        self.folder.arch
    }

    /// Whether it has this very kernel.
    pub fn has(&self, spec: &Spec) -> bool {
        if let Some(&fits) = lock(&self.fitting).get(spec) {
            return fits;
        }
        let Some(target) = self.forms(spec).next() else { return false };
        // A damaged file counts, so that loading it says what is wrong.
        let kernel = self.folder.read(spec, target).ok();
        let fits = kernel.is_none_or(|(needs, _)| needs.shared_bytes <= self.shared_bytes);
        lock(&self.fitting).insert(spec.clone(), fits);
        fits
    }

    /// Whether it has this kernel or its [`general`] form.
    pub fn serves(&self, spec: &Spec) -> bool {
        self.has(spec) || general(spec).is_some_and(|spec| self.has(&spec))
    }

    pub fn lacks(&self, what: &str) -> Error {
        self.folder.lacks(what)
    }

    pub(super) fn load(
        &self,
        context: &Arc<Context>,
        spec: &Spec,
        overlaps: bool,
    ) -> Result<Module> {
        let substitute = general(spec).filter(|general| !self.has(spec) && self.has(general));
        let present = substitute.as_ref().unwrap_or(spec);
        let mut failure = None;
        for target in self.forms(present) {
            let (needs, code) = self.folder.read(present, target)?;
            match Module::load(context, present.name(), needs, code, overlaps) {
                // A driver that refuses the machine code may still take the PTX.
                Err(why) if matches!(why.kind(), ErrorKind::NotSupported | ErrorKind::Internal) => {
                    log::info!("not using the {target} code in {}: {why}", self.folder);
                    failure = Some(why);
                }
                loaded => return loaded,
            }
        }
        Err(failure.unwrap_or_else(|| self.lacks(&describe(spec))))
    }

    fn forms(&self, spec: &Spec) -> impl Iterator<Item = Target> {
        self.targets.iter().copied().filter(|&target| self.folder.has(spec, target))
    }
}

fn describe(spec: &Spec) -> String {
    let to = spec.interface().tensor(Role::D).ty;
    match spec {
        Spec::Pass(pass) if pass.only_moves() => {
            let [from, _] = pass.types();
            if !pass.interface.scalars.is_empty() {
                format!("filling {to} tensors")
            } else if from == to
                || pass.kind != PassKind::Copy && pass.kind != PassKind::Transpose(1)
            {
                // Within one type, a copy moves bits as whatever integers suit it.
                format!("this copy within one type ({})", spec.name())
            } else {
                format!("converting {from} to {to}")
            }
        }
        _ => format!("{} into {to}, with these layouts and this epilogue", spec.name()),
    }
}
