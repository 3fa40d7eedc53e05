//! What users wrote and stored for each release. A later release adds a folder and edits none.
//!
//! Precompiled folders need the mock driver, so `tests/driver` runs each release's `folder.rs`.
//! The library's own tests read its `kernel_words.txt` and `launches.txt`, and `scripts/bindings` runs
//! its C and Python.

mod v0_1 {
    #[cfg(feature = "cli")]
    mod command_line;
    #[cfg(any(feature = "wgpu", feature = "cuda"))]
    mod embedding;
    mod library;
    mod tuning_file;
}

mod v0_1_1 {
    #[cfg(feature = "cli")]
    mod command_line;
    mod library;
}
