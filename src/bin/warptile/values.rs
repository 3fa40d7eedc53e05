//! The values that flags take, most of them as CUTLASS's profiler spells them.

use std::str::FromStr;

use anyhow::{Context, Error, Result, bail, ensure};
use warptile::{
    __cli::{Distribution, Values},
    Complex, ElementType,
};

/// `first[:last[:step]]`, with `last` included. It is counted before it is ever listed.
#[derive(Clone, Copy)]
pub struct Range {
    first: usize,
    last: usize,
    step: usize,
}

/// `type[:layout[:stride..]]`, where `*` leaves a part to its default.
#[derive(Clone, Copy)]
pub struct Tensor {
    pub ty: Option<ElementType>,
    pub column_major: Option<bool>,
    pub has_strides: bool,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Epilogue {
    /// Nothing
    Linear,
    /// gelu_tanh(.. + bias) + residual
    BiasGeluResidual,
}

impl Range {
    pub fn count(self) -> usize {
        (self.last - self.first) / self.step + 1
    }

    pub fn values(self) -> impl Iterator<Item = usize> {
        (self.first..=self.last).step_by(self.step)
    }

    pub fn contains(self, value: usize) -> bool {
        (self.first..=self.last).contains(&value) && (value - self.first).is_multiple_of(self.step)
    }
}

impl FromStr for Range {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (first, last, step) = match text.split(':').map(extent).collect::<Result<Vec<_>>>()?[..]
        {
            [only] => (only, only, 1),
            [first, last] => (first, last, 1),
            [first, last, step] => (first, last, step),
            _ => bail!("a range is first:last or first:last:step"),
        };
        ensure!(first <= last, "the range ends before it starts: write first:last:step");
        Ok(Self { first, last, step })
    }
}

impl FromStr for Tensor {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let mut parts = text.split(':');
        let [ty, layout] = [parts.next(), parts.next()].map(|part| part.filter(|&x| x != "*"));
        let strides = parts.map(extent).collect::<Result<Vec<_>>>()?;
        Ok(Self {
            ty: ty.map(str::parse).transpose()?,
            column_major: layout.map(is_column_major).transpose()?,
            has_strides: !strides.is_empty(),
        })
    }
}

pub fn extent(text: &str) -> Result<usize> {
    // pandas writes whole numbers so in a column that has a gap.
    match text.strip_suffix(".0").unwrap_or(text).parse::<i32>() {
        Ok(extent @ 1..) => Ok(extent as usize),
        _ => bail!("{text:?} is not a size: write 1 to {} in plain digits", i32::MAX),
    }
}

/// An [`extent`], or 0.
pub fn count(text: &str) -> Result<usize> {
    if matches!(text, "0" | "0.0") { Ok(0) } else { extent(text) }
}

/// The types of A and B: one for both, or a pair.
pub fn factors(text: &str) -> Result<[ElementType; 2]> {
    match text.split(',').map(str::parse).collect::<Result<Vec<_>, _>>()?[..] {
        [both] => Ok([both; 2]),
        [a, b] => Ok([a, b]),
        _ => bail!("give one type, or one for A and one for B"),
    }
}

pub fn scalar(text: &str) -> Result<f64> {
    let finite = text.parse().ok().filter(|number: &f64| number.is_finite());
    finite.with_context(|| format!("{text:?} is not a finite number"))
}

/// As Python prints it, or with `i` for `j`.
pub fn complex(text: &str) -> Result<Complex<f64>> {
    let number = text.trim_start_matches('(').trim_end_matches(')').parse().ok();
    number.with_context(|| format!("{text:?} is not a number like 0.5 or 1-2j"))
}

/// CUTLASS takes any other word for true, which would make `--append=no` append.
pub fn boolean(text: &str) -> Result<bool> {
    match text.to_ascii_lowercase().as_str() {
        "true" | "1" | "yes" | "on" => Ok(true),
        "false" | "0" | "no" | "off" => Ok(false),
        _ => bail!("write true or false"),
    }
}

/// CUTLASS's `n` and `t` are BLAS's, to which column-major is the normal order.
pub fn is_column_major(layout: &str) -> Result<bool> {
    match layout.to_ascii_lowercase().as_str() {
        "row" | "t" => Ok(false),
        "column" | "col" | "n" => Ok(true),
        _ => bail!("{layout:?} is not a layout: write row or column"),
    }
}

/// `kind,key:value,..`
pub fn distribution(text: &str) -> Result<Distribution> {
    let (kind, settings) = text.split_once(',').unwrap_or((text, ""));
    let mut values = match kind.to_ascii_lowercase().as_str() {
        "uniform" => Values::Uniform { min: -4.0, max: 4.0 },
        "gaussian" => Values::Gaussian { mean: 0.0, stddev: 4.0 },
        "sequential" => Values::Sequential { start: 0.0, delta: 1.0 },
        "identity" => Values::Identity,
        _ => bail!("{kind:?} is not uniform, gaussian, sequential or identity"),
    };
    let mut fraction_bits = None;
    for setting in settings.split_terminator(',') {
        let (key, number) = setting.split_once(':').unwrap_or((setting, ""));
        match (&mut values, key) {
            (Values::Uniform { min: field, .. }, "min")
            | (Values::Uniform { max: field, .. }, "max")
            | (Values::Gaussian { mean: field, .. }, "mean")
            | (Values::Gaussian { stddev: field, .. }, "stddev")
            | (Values::Sequential { start: field, .. }, "start")
            | (Values::Sequential { delta: field, .. }, "delta") => *field = scalar(number)?,
            (_, "integer") => fraction_bits = Some(0),
            (_, "scale") => match number.parse() {
                Ok(-1) => fraction_bits = None,
                Ok(bits @ 0..=52) => fraction_bits = Some(bits),
                _ => bail!("scale is 0 to 52 bits after the point, or -1 to keep them all"),
            },
            _ => bail!("{kind} has no setting {key:?}"),
        }
    }
    match values {
        Values::Uniform { min, max } if min > max => bail!("min is {min}, but max is only {max}"),
        Values::Gaussian { stddev: ..0.0, .. } => bail!("stddev is negative"),
        _ => Ok(Distribution { values, fraction_bits }),
    }
}

/// A compute capability, as in `sm_90a`, `compute_75` or `8.6`. `sm_90a` is `sm_90`: kernels use
/// Hopper's own instructions wherever they gain by it.
pub fn arch(text: &str) -> Result<u32> {
    let lower = text.trim().to_ascii_lowercase();
    let number = ["sm_", "compute_", "sm"].iter().find_map(|prefix| lower.strip_prefix(prefix));
    let number = number.unwrap_or(&lower);
    let number = number.strip_suffix('a').unwrap_or(number).replacen('.', "", 1);
    number.parse().ok().context("expected a name like sm_70")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::fuzz::{damaged_text, seeded};

    proptest! {
        #![proptest_config(seeded(4000))]

        #[test]
        fn a_range_is_refused_or_lists_what_it_counts(
            text in damaged_text(&["7", "8:20", "16:4096:16", "1:9:2147483647"], &[":", ".0", "+"]),
        ) {
            if let Ok(range) = text.parse::<Range>() {
                let sizes = 1..=i32::MAX as usize;
                let last = range.values().nth(range.count() - 1).unwrap();
                prop_assert!(sizes.contains(&range.first) && sizes.contains(&last));
                prop_assert!(range.contains(last) && !range.contains(last + range.step));
                prop_assert_eq!(range.values().nth(range.count()), None);
            }
        }

        #[test]
        fn a_tensor_is_refused_or_has_the_parts_written(
            text in damaged_text(&["f16", "s8:column", "*:t:64", "CF32:*"], &[":", "*", "s", "row"]),
        ) {
            if let Ok(Tensor { ty, column_major, has_strides }) = text.parse() {
                let parts: Vec<&str> = text.split(':').collect();
                prop_assert_eq!(ty.is_some(), parts[0] != "*");
                prop_assert_eq!(column_major.is_some(), parts.get(1).is_some_and(|&x| x != "*"));
                prop_assert_eq!(has_strides, parts.len() > 2);
            }
        }

        #[test]
        fn a_distribution_is_refused_or_can_be_drawn_from(
            text in damaged_text(
                &["uniform,min:-1,max:2,scale:3", "gaussian,stddev:2,integer", "sequential,delta:1"],
                &[",", ":", "-", "inf", "e308", ",mean:1", ",start:"],
            ),
        ) {
            if let Ok(Distribution { values, fraction_bits }) = distribution(&text) {
                let sound = match values {
                    Values::Uniform { min, max } => min.is_finite() && max.is_finite() && min <= max,
                    Values::Gaussian { mean, stddev } => {
                        mean.is_finite() && stddev.is_finite() && stddev >= 0.0
                    }
                    Values::Sequential { start, delta } => start.is_finite() && delta.is_finite(),
                    Values::Identity => true,
                };
                prop_assert!(sound && fraction_bits <= Some(52));
            }
        }

        #[test]
        fn a_complex_number_is_refused_or_survives_printing(
            text in damaged_text(&["0.5", "(1-2j)", "-3e4i"], &["+", "-", "j", "e", "(", " "]),
        ) {
            if let Some(number) = complex(&text).ok().filter(|number| number.is_finite()) {
                prop_assert_eq!(complex(&number.to_string()).unwrap(), number);
            }
        }
    }
}
