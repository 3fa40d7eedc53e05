//! What tuning has found for one device: the winner of each class of problems.

mod class;
mod file;
mod lock_file;

use std::{
    collections::{HashMap, HashSet},
    path::{self, Path, PathBuf},
    sync::{Mutex, MutexGuard},
};

pub(crate) use class::Class;
use file::Record;

use crate::{
    backend::{BackendKind, DeviceInfo, Options},
    base::{
        error::{Result, error},
        parallel::cores,
        sync::lock,
    },
    ops::gemm::Way,
};

#[derive(Default)]
pub(crate) struct Winners {
    /// Whether a class without a winner is tuned when it is first planned.
    pub on_first_use: bool,
    file: Option<PathBuf>,
    /// What the file calls this device: all that a timing depends on, beside the problem.
    device: String,
    /// What release 0.1.0 called it, if that differs.
    former: Option<String>,
    known: Mutex<HashMap<Class, Way>>,
    attempted: Mutex<HashSet<Class>>,
}

impl Winners {
    pub fn new(
        info: &DeviceInfo,
        options: &Options,
        file: Option<&Path>,
        on_first_use: bool,
    ) -> Self {
        let DeviceInfo { backend, name, driver, .. } = info;
        let mut device = format!("{backend}, {name} ({driver})");
        let settings = [
            (options.runtime_checks, ", runtime checks"),
            (options.no_cooperative_matrices, ", no cooperative matrices"),
            (options.minimum_limits, ", minimum limits"),
        ];
        device.extend(settings.into_iter().filter_map(|(is_set, words)| is_set.then_some(words)));
        let device = device.replace(char::is_control, " ");
        let former = (*backend == BackendKind::Cpu && options.threads == 0)
            .then(|| device.replace(driver, &format!("matrixmultiply, {} threads", cores())));
        // The program may change its directory later.
        let file = file.map(|file| path::absolute(file).unwrap_or_else(|_| file.into()));
        let winners = Self { on_first_use, file, device, former, ..Self::default() };
        winners.load();
        winners
    }

    /// Takes from the file the classes that have no winner here.
    pub fn load(&self) {
        let Some(path) = &self.file else { return };
        match file::read(path) {
            Ok(records) => {
                let mut known = lock(&self.known);
                let names = [Some(&self.device), self.former.as_ref()];
                for record in records.into_iter().rev().filter(|x| names.contains(&Some(&x.device)))
                {
                    known.entry(record.class).or_insert(record.way);
                }
            }
            Err(why) => log::warn!("ignoring the tuning file {}: {why}", path.display()),
        }
    }

    /// A device that has tuned nothing does not even work out the class.
    pub(super) fn get(&self, class: impl FnOnce() -> Option<Class>) -> Option<Way> {
        let known = lock(&self.known);
        if known.is_empty() { None } else { known.get(&class()?).copied() }
    }

    pub(super) fn insert(&self, class: Class, way: Way) {
        lock(&self.known).insert(class.clone(), way);
        if let Err(why) = self.save(Some(Record { device: self.device.clone(), class, way })) {
            log::warn!("{why}");
        }
    }

    /// Fails if there is a file, and winners could not be kept in it.
    #[cfg(feature = "cli")]
    pub fn check_file(&self) -> Result<()> {
        self.save(None)
    }

    /// The classes whose tuning has been attempted. Whoever tunes holds this, so that threads do
    /// not disturb each other's timings.
    pub fn turn(&self) -> MutexGuard<'_, HashSet<Class>> {
        lock(&self.attempted)
    }

    fn save(&self, record: Option<Record>) -> Result<()> {
        let Some(path) = &self.file else { return Ok(()) };
        file::merge(path, record).map_err(|why| {
            error!(Unavailable, "cannot write the tuning file {}: {why}", path.display())
        })
    }
}
