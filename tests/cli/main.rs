//! The command line, run as a user runs it.

mod devices;
mod emit;
mod files;
mod flags;
mod layout;
mod manual;
mod matmul;
mod models;
#[cfg(unix)]
mod outputs;
#[cfg(feature = "cuda")]
mod precompile;
mod profile;
mod quantized;
#[allow(dead_code, reason = "the library's own tests use the rest")]
#[path = "../../src/testing.rs"]
mod testing;
mod tune;

use std::{fs, process::Command};

use warptile::verify;

use npyz::{Deserialize, NpyFile};

/// A scratch folder, in which the program runs.
struct Folder(tempfile::TempDir);

struct Printed {
    out: String,
    err: String,
}

impl Folder {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::write(self.0.path().join(name), bytes).unwrap();
    }

    fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.0.path().join(name)).unwrap()
    }

    /// Writes a `.npy` file. `shape` is Python, and may be followed by ` F` for Fortran order.
    fn npy<T: bytemuck::NoUninit>(&self, name: &str, dtype: &str, shape: &str, values: &[T]) {
        let (shape, fortran) = shape.strip_suffix(" F").map_or((shape, "False"), |s| (s, "True"));
        let header =
            format!("{{'descr': '{dtype}', 'fortran_order': {fortran}, 'shape': {shape}}}\n");
        let len = (header.len() as u16).to_le_bytes();
        let parts =
            [b"\x93NUMPY\x01\x00", &len[..], header.as_bytes(), bytemuck::cast_slice(values)];
        self.write(name, parts.concat());
    }

    fn floats(&self, name: &str, shape: &str, values: &[f32]) {
        self.npy(name, "<f4", shape, values);
    }

    /// The shape and values of `d.npy`, whose type must be `T`.
    fn d<T: Deserialize>(&self) -> (Vec<u64>, Vec<T>) {
        let bytes = self.read("d.npy");
        let file = NpyFile::new(&bytes[..]).unwrap();
        (file.shape().to_vec(), file.into_vec().unwrap())
    }

    /// `warptile` with these words, on the CPU unless they choose.
    fn command(&self, words: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_warptile"));
        command.current_dir(&self.0).args(words.split_whitespace());
        if !words.contains("--backend") && !words.contains("--card") {
            command.arg("--backend=cpu");
        }
        command
    }

    #[track_caller]
    fn run(&self, words: &str, codes: &[i32]) -> Printed {
        let output = self.command(words).output().unwrap();
        let [out, err] = [output.stdout, output.stderr].map(|x| String::from_utf8(x).unwrap());
        assert!(codes.contains(&output.status.code().unwrap_or(-1)), "{words}:\n{out}\n{err}");
        Printed { out, err }
    }

    #[track_caller]
    fn succeeds(&self, words: &str) -> Printed {
        self.run(words, &[0])
    }

    /// It must fail, and not by a panic, with `expected` in its message.
    #[track_caller]
    fn fails(&self, words: &str, expected: &str) {
        let message = self.run(words, &[1, 2]).err;
        assert!(message.contains(expected), "{words}: {expected:?} is not in: {message}");
    }

    /// Multiplies `a.npy` by `b.npy` into `d.npy`, and returns the notes.
    #[track_caller]
    fn matmul(&self, flags: &str) -> String {
        self.succeeds(&format!("matmul a.npy b.npy -o d.npy {flags}")).err
    }

    #[track_caller]
    fn matmul_fails(&self, flags: &str, expected: &str) {
        self.fails(&format!("matmul a.npy b.npy -o d.npy {flags}"), expected);
    }
}
