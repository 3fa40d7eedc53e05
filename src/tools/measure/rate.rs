//! Operations a second, for reading.

use std::fmt;

/// So many of a unit each second. It prints with the prefix that suits it: `680.00 TFLOP/s`.
pub struct Rate(pub f64, pub &'static str);

impl fmt::Display for Rate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self(rate, unit) = *self;
        let prefixes = [(1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k")];
        let (scale, prefix) = prefixes.into_iter().find(|x| rate >= x.0).unwrap_or((1.0, ""));
        f.pad(&format!("{:.2} {prefix}{unit}/s", rate / scale))
    }
}
