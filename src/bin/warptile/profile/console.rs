//! The results for reading: a line for each problem, and one under it for each kernel.

use std::io::{Result, Write};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use warptile::{
    __cli::{Case, Check, Measurement, Report},
    Plan, SplitK,
};

use super::{Disposition, Problem};
use crate::split::SplitMode;

pub fn progress(problems: usize) -> anyhow::Result<ProgressBar> {
    let style = ProgressStyle::with_template("{wide_bar} {pos}/{len} problems, {eta} left")?;
    Ok(ProgressBar::new(problems as u64).with_style(style).with_finish(ProgressFinish::AndClear))
}

pub fn announce(out: &mut impl Write, Problem { class, case }: &Problem) -> Result<()> {
    let colon = if class.is_empty() { "" } else { ": " };
    writeln!(out, "\n{class}{colon}{case}")
}

pub fn report(out: &mut impl Write, case: &Case, report: &Report) -> Result<()> {
    for measurement in &report.warptile {
        line(out, case, measurement, report.ratio(measurement))?;
    }
    report.cublas.iter().try_for_each(|cublas| line(out, case, cublas, None))
}

pub fn line(
    out: &mut impl Write,
    case: &Case,
    found: &Measurement,
    ratio: Option<f64>,
) -> Result<()> {
    let name = if found.name.is_empty() { "warptile" } else { &found.name };
    write!(out, "  {name:<32} {:<9}", Disposition::of(found).name())?;
    let timing = match &found.outcome {
        Ok(timing) => timing,
        Err(why) => return writeln!(out, " {why}"),
    };
    if let Some(time) = timing.time {
        write!(out, " {:>10.4} ms {:>15}", time.as_secs_f64() * 1e3, case.rate(time))?;
    }
    if let Some(ratio) = ratio {
        write!(out, "  {ratio:.3}x cuBLAS")?;
    }
    if let Some(split) =
        found.plan.as_ref().map(Plan::split_k).filter(|&x| x != SplitK::Parallel(1))
    {
        write!(out, "  split-K {}", SplitMode::describe(split))?;
    }
    match &timing.check {
        Check::Wrong(mismatch) => writeln!(out, "  {mismatch}"),
        _ => writeln!(out),
    }
}
