//! `warptile tune`: finds each problem's fastest kernel, and says what that gains.

use std::{
    io::{self, Write},
    time::Duration,
};

use anyhow::{Result, ensure};
use warptile::__cli::{Bench, Case, Comparison, Method};

use crate::{
    DeviceFlags,
    profile::{
        console,
        scores::{geometric_mean, group},
        sweep::Sweep,
    },
    terminal::Stdout,
};

/// For each of the two kernels that are compared after the choice.
const BUDGET: Duration = Duration::from_millis(120);

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    sweep: Sweep,
}

pub fn run(args: &Args, flags: &DeviceFlags) -> Result<()> {
    let (device, mut out) = (flags.open()?, Stdout { has_files: flags.tuning_file.is_some() });
    let problems = args.sweep.problems(&device)?;
    let bench = Bench::new(&device, Method { budget: BUDGET, ..Method::default() });
    bench.check_tuning_file()?;
    if flags.tuning_file.is_none() {
        note!("without --tuning-file, the winners are not kept");
    }
    writeln!(out, "{}", device.info())?;

    let (bar, mut ratios) = (console::progress(problems.len())?, vec![]);
    for problem in &problems {
        bar.suspend(|| console::announce(&mut out, problem))?;
        let outcome = bench.tune(&problem.case);
        bar.suspend(|| match &outcome {
            Ok(comparison) => report(&mut out, &problem.case, comparison),
            Err(why) => writeln!(out, "  not tuned: {why}"),
        })?;
        bar.inc(1);
        ratios.extend(outcome.ok().and_then(|x| x.ratio()).map(|ratio| (&*problem.class, ratio)));
    }
    drop(bar);

    summarize(&mut out, &ratios)?;
    let (failed, all) = (problems.len() - ratios.len(), problems.len());
    ensure!(failed == 0, "{failed} of {all} problems failed or were incorrect");
    Ok(())
}

fn report(out: &mut impl Write, case: &Case, comparison: &Comparison) -> io::Result<()> {
    let Comparison { untuned, tuned } = comparison;
    for (label, found) in [("untuned", untuned), ("tuned", tuned.as_ref().unwrap_or(untuned))] {
        write!(out, "  {label:<7}")?;
        console::line(out, case, found, None)?;
    }
    comparison.ratio().map_or(Ok(()), |ratio| writeln!(out, "  untuned ÷ tuned speed: {ratio:.3}"))
}

/// `ratios` has each problem's class.
fn summarize(out: &mut impl Write, ratios: &[(&str, f64)]) -> io::Result<()> {
    let mut classes = group(ratios, |(class, _)| *class);
    classes.retain(|(class, _)| !class.is_empty());
    classes.push(("all", ratios.iter().collect()));
    writeln!(out, "\ngeometric means of untuned ÷ tuned speed")?;
    for (class, members) in classes {
        if let Some(mean) = geometric_mean(members.iter().map(|(_, ratio)| *ratio)) {
            writeln!(out, "  {class:<32} {mean:.3}, from {} shapes", members.len())?;
        }
    }
    Ok(())
}
