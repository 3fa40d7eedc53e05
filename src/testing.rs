//! For tests that need something which a machine may lack.

use std::{env, io::Write};

use crate::Result;

/// The tool, if it was `found`. If not, `what` is named as not run, or the test fails because the
/// list in `WARPTILE_REQUIRE` has the tool's `name`.
pub(crate) fn need<T>(name: &str, what: &str, found: Result<T>) -> Option<T> {
    let required = env::var("WARPTILE_REQUIRE").unwrap_or_default();
    let required = required.split(',').any(|item| item.trim() == name);
    found
        .inspect_err(|why| {
            assert!(!required, "{name} is required, but {what} could not run: {why}");
            // The test harness hides `eprintln!` when a test passes.
            _ = writeln!(std::io::stderr(), "NOT RUN: {what}: {why}");
        })
        .ok()
}
