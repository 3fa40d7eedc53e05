//! For tests that need something which a machine may lack.

use std::{env, fmt::Display, io::Write};

use crate::verify::Suite;

/// The tool, if it was `found`. If not, `what` is named as not run, or the test fails because the
/// list in `WARPTILE_REQUIRE` has the tool's `name`.
pub(crate) fn need<T>(name: &str, what: &str, found: Result<T, impl Display>) -> Option<T> {
    found
        .inspect_err(|why| {
            assert!(!is_required(name), "{name} is required, but {what} could not run: {why}");
            // The test harness hides `eprintln!` when a test passes.
            _ = writeln!(std::io::stderr(), "NOT RUN: {what}: {why}");
        })
        .ok()
}

pub(crate) fn is_required(name: &str) -> bool {
    env::var("WARPTILE_REQUIRE").is_ok_and(|list| list.split(',').any(|item| item.trim() == name))
}

/// Whether the variable `name` asks for everything, in place of a sample.
pub(crate) fn wants_all(name: &str) -> bool {
    env::var_os(name).is_some_and(|value| !value.is_empty() && value != "0")
}

/// Chooses every sample. `WARPTILE_SEED` sets it.
pub(crate) fn seed() -> usize {
    env::var("WARPTILE_SEED").map_or(0, |seed| seed.parse().expect("WARPTILE_SEED is no number"))
}

/// The seed's one of so many parts of `suite`, or all of it with `WARPTILE_TEST_ALL`.
pub(crate) fn part(suite: Suite, parts: usize) -> Suite {
    if wants_all("WARPTILE_TEST_ALL") { suite } else { suite.shard(1 + seed() % parts, parts) }
}

/// A [`part`] of the quick suite for one family, and its [`essentials`].
pub(crate) fn sample(parts: usize) -> Vec<Suite> {
    if wants_all("WARPTILE_TEST_ALL") {
        return vec![Suite::quick()];
    }
    [&[part(Suite::quick(), parts)][..], &essentials()].concat()
}

/// Whatever the seed, a kernel that meets every edge of a tile, and those that meet the ends of slices.
pub(crate) fn essentials() -> [Suite; 2] {
    [part(Suite::quick().kernels("sweep/"), 12), Suite::quick().kernels("split-k/")]
}
