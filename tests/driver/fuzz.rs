//! The files that warptile reads, damaged at random. None may cause a panic or a large allocation.

use std::{
    alloc::{GlobalAlloc, Layout, System},
    fs::{self, File},
    path::{Path, PathBuf},
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
};

use fastrand::Rng;
use warptile::{BackendKind, Device, ErrorKind, Result};

use crate::{cuda, mock, multiply};

const SIZES: [usize; 3] = [64, 64, 256];
/// Twice the largest file that is read, as a vector doubles.
const MOST_BYTES: usize = 16 << 20;

static LARGEST: AtomicUsize = AtomicUsize::new(0);

struct Watched;

#[global_allocator]
static ALLOCATOR: Watched = Watched;

// SAFETY: every request goes unchanged to the system's allocator.
unsafe impl GlobalAlloc for Watched {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        LARGEST.fetch_max(layout.size(), Relaxed);
        // SAFETY: the caller's promises are the same.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the caller's promises are the same.
        unsafe { System.dealloc(pointer, layout) }
    }
}

fn damage(random: &mut Rng, file: &Path) {
    const WORDS: [&str; 12] = [
        "0",
        "-1",
        "4097",
        "4294967295",
        "99999999999999999999",
        "\t",
        "\n",
        "\r\n",
        "_",
        "x",
        "\0",
        "é",
    ];
    let mut bytes = fs::read(file).unwrap();
    let at = random.usize(..bytes.len());
    let (span, word) = (at..random.usize(at..=bytes.len()), random.choice(WORDS).unwrap());
    match random.u8(..16) {
        0 => bytes.truncate(at),
        1 => bytes.extend_from_within(span),
        2 => _ = bytes.drain(span),
        3 => random.fill(&mut bytes[span]),
        4 => _ = bytes.splice(at..at, word.repeat(3_000_000 / word.len()).into_bytes()),
        5 => return File::options().write(true).open(file).unwrap().set_len(1 << 32).unwrap(),
        6..9 => bytes[at] ^= 1 << random.u8(..8),
        9..12 => _ = bytes.splice(at..=at, word.bytes()),
        // Numbers are where a parser is hurt most.
        _ => {
            let digit = (at..bytes.len()).find(|&at| bytes[at].is_ascii_digit()).unwrap_or(at);
            bytes.splice(digit..=digit, word.bytes());
        }
    }
    fs::write(file, bytes).unwrap();
}

/// Calls `check` again and again, each time with one of `files` damaged afresh.
fn fuzz(files: &[PathBuf], rounds: u64, check: impl Fn() -> Result<()>) -> Result<()> {
    (0..rounds).try_for_each(|seed| {
        println!("seed {seed}");
        let mut random = Rng::with_seed(seed);
        let file = random.choice(files).unwrap();
        let sound = fs::read(file).unwrap();
        damage(&mut random, file);
        LARGEST.store(0, Relaxed);
        check()?;
        assert!(LARGEST.load(Relaxed) <= MOST_BYTES, "{LARGEST:?} bytes were allocated at once");
        fs::write(file, sound).unwrap();
        Ok(())
    })
}

/// The code that the driver was given.
fn loads() -> Vec<String> {
    mock::journal().into_iter().filter(|line| line.starts_with("load")).collect()
}

#[test]
fn a_damaged_tuning_file_stops_neither_a_product_nor_tuning() {
    mock::run(|| {
        let options = cuda().tuning_file("winners");
        multiply(&options.clone().tune_on_first_use(true).open()?, SIZES)?;
        let file = ["winners".into()];
        // With one way to choose from, the CPU goes straight to adding its line.
        let writer = options.clone().backend(BackendKind::Cpu).tune_on_first_use(true);
        fuzz(&file, 120, || {
            multiply(&options.open()?, SIZES)?;
            multiply(&writer.open()?, [1; 3])
                .map(|plan| assert!(plan.to_string().contains("tuned")))
        })
    });
}

#[test]
fn a_damaged_cache_gives_the_driver_the_same_code() {
    mock::run(|| {
        let run = || multiply(&cuda().open()?, [64; 3]).map(|_| loads());
        let expected = run()?;
        fuzz(&crate::files("cache"), 100, || run().map(|loads| assert_eq!(loads, expected)))
    });
}

#[test]
fn a_damaged_folder_gives_the_driver_the_same_code_or_none() {
    mock::run(|| {
        multiply(&Device::options().compile_only(75, "kernels").open()?, [64; 3])?;
        for stray in ["sm_", "sm_0", "sm_075", "sm_-1", "sm_4294967295", "sm_99999999999"] {
            fs::create_dir(Path::new("kernels").join(stray)).unwrap();
        }
        let run = || multiply(&cuda().precompiled("kernels").open()?, [64; 3]);
        let (kernel, expected) = (run()?.kernel().to_string(), loads());
        let mut files = crate::files("kernels/sm_75");
        files.retain(|file| file.to_string_lossy().contains(&kernel));
        files.push("kernels/manifest.txt".into());
        fuzz(&files, 200, || {
            match run() {
                Ok(_) => assert_eq!(loads(), expected),
                Err(why) => {
                    assert_eq!((why.kind(), loads()), (ErrorKind::Unavailable, vec![]), "{why}");
                    assert!(why.to_string().len() < 1000);
                }
            }
            Ok(())
        })
    });
}
