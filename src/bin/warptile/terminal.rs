//! Printing to a reader who may have left, as `head` does.

use std::io::{self, ErrorKind, Write};

/// `eprintln!`, without its panic if standard error is closed.
macro_rules! say {
    ($($text:tt)+) => {{
        use std::io::Write as _;
        _ = writeln!(std::io::stderr(), $($text)+);
    }};
}

macro_rules! note {
    ($($text:tt)+) => { say!("note: {}", format_args!($($text)+)) };
}

/// Standard output. A command that `has_files` to write goes on when it is closed.
pub struct Stdout {
    pub has_files: bool,
}

impl Stdout {
    fn excused<T>(&self, outcome: io::Result<T>, instead: T) -> io::Result<T> {
        match outcome {
            Err(why) if self.has_files && why.kind() == ErrorKind::BrokenPipe => Ok(instead),
            outcome => outcome,
        }
    }
}

impl Write for Stdout {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.excused(io::stdout().write(bytes), bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.excused(io::stdout().flush(), ())
    }
}
