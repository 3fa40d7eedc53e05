//! `--operation=copy`: a line for each transposing copy.

use std::io::Write;

use anyhow::{Result, ensure};
use warptile::{
    __cli::{Bench, Check},
    Device,
};

use super::{Args, Disposition, Mode, judge};

pub fn run(out: &mut impl Write, args: &Args, device: &Device) -> Result<()> {
    let saves = args.output.is_some() || args.plot.is_some();
    ensure!(!saves, "copies are only printed: leave out --output and --plot");
    let runs = matches!(args.mode, Mode::Profile | Mode::Trace);
    ensure!(runs, "copies have no kernels to list: leave out --mode");
    let others = [
        args.kernels.were_given().then_some("a choice of kernels"),
        (!args.method.providers.is_empty()).then_some("--providers"),
        (!args.tags.is_empty()).then_some("--tags"),
    ];
    for flag in args.sweep.idle_in_copies().chain(others.into_iter().flatten()) {
        note!("{flag} has no effect on a copy");
    }
    let (transposes, bench) = (args.sweep.transposes(device)?, Bench::new(device, args.method()));
    writeln!(out, "{}\n", device.info())?;
    let mut dispositions = vec![];
    for transpose in transposes {
        let report = bench.transpose(&transpose);
        let disposition = match report.as_ref().map(|report| &report.check) {
            Ok(Check::Passed) => Disposition::Passed,
            Ok(Check::Skipped) => Disposition::NotVerified,
            Ok(Check::Wrong(_)) => Disposition::Incorrect,
            Err(why) => Disposition::of_error(why),
        };
        let text = report.map_or_else(|why| why.to_string(), |report| report.to_string());
        writeln!(out, "  {transpose:<24} {:<9} {text}", disposition.name())?;
        dispositions.push(disposition);
    }
    judge(&dispositions)
}
