//! Turns for the writers of a file, across processes. Release 0.1.0 heeds this lock, and no other.

use std::{
    fs::{self, File},
    io::{self, ErrorKind},
    path::{Path, PathBuf},
    thread,
    time::{Duration, Instant},
};

/// A writer needs milliseconds, so a lock of this age was left by one that died.
const ABANDONED: Duration = Duration::from_secs(5);
const PAUSE: Duration = Duration::from_millis(2);

/// An empty file beside the one that it guards, for as long as this lives.
pub(super) struct LockFile(PathBuf);

impl LockFile {
    pub fn take(guarded: &Path) -> io::Result<Self> {
        let mut path = guarded.as_os_str().to_owned();
        path.push(".warptile-lock");
        let (path, start) = (PathBuf::from(path), Instant::now());
        while start.elapsed() < 2 * ABANDONED {
            match File::create_new(&path) {
                Err(why) if why.kind() == ErrorKind::AlreadyExists => {}
                created => return created.map(|_| Self(path)),
            }
            let made = fs::metadata(&path).and_then(|found| found.modified());
            // A time in the future counts too, as a clock may have been set back.
            let age = made.map(|made| made.elapsed().unwrap_or_else(|ahead| ahead.duration()));
            if age.is_ok_and(|age| age > ABANDONED) {
                _ = fs::remove_file(&path);
            }
            thread::sleep(PAUSE);
        }
        Err(io::Error::new(ErrorKind::TimedOut, format!("{} is in the way", path.display())))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }
}

impl Drop for LockFile {
    fn drop(&mut self) {
        _ = fs::remove_file(&self.0);
    }
}
