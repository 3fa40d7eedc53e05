//! Keeping threads out of each other's way.
//!
//! A launch's submissions must not interleave with another's. On OpenGL nothing may overlap at all:
//! wgpu panics in a thread that waits long for the one context, even to drop a buffer. A forked
//! process gets no turn.

use std::{
    any::Any,
    mem,
    sync::{Arc, Mutex, MutexGuard},
};

use crate::{
    backend::{Handle, process::Process},
    base::{
        error::{Result, error},
        sync::lock,
    },
};

#[derive(Clone)]
pub(super) struct Turns {
    lock: Arc<Mutex<()>>,
    single_file: bool,
    process: Process,
}

/// A wgpu object that waits its turn to be dropped.
struct Owned<T>(Option<T>, Turns);

impl Turns {
    pub fn new(single_file: bool) -> Self {
        Self { lock: Arc::default(), single_file, process: Process::current() }
    }

    /// No handle may be dropped during a turn.
    pub fn take(&self) -> Result<MutexGuard<'_, ()>> {
        self.process.check().map(|()| lock(&self.lock))
    }

    pub fn take_if_single_file(&self) -> Result<Option<MutexGuard<'_, ()>>> {
        self.process.check().map(|()| self.single_file.then(|| lock(&self.lock)))
    }

    pub fn create<T: Any + Send + Sync>(&self, make: impl FnOnce() -> Result<T>) -> Result<Handle> {
        let _turn = self.take_if_single_file()?;
        Ok(Handle::new(Owned(Some(make()?), self.clone())))
    }
}

/// What [`Turns::create`] made.
pub(super) fn object<T: Any>(handle: &Handle) -> Result<&T> {
    handle.get::<Owned<T>>()?.0.as_ref().ok_or_else(|| error!(Internal, "a dropped object"))
}

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        match self.1.take_if_single_file() {
            Ok(_turn) => self.0 = None,
            Err(_) => mem::forget(self.0.take()),
        }
    }
}
