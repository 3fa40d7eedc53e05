//! `--operation=copy` and `rows`: a line for each case, beside plain copies.

use std::io::Write;

use anyhow::{Result, ensure};
use warptile::{
    __cli::{Bandwidth, Bench, Check},
    Device,
};

use super::{Args, Disposition, Mode, Operation, judge};

pub fn run(out: &mut impl Write, args: &Args, device: &Device) -> Result<()> {
    let is_copy = args.operation == Operation::Copy;
    let (all, one) = if is_copy { ("copies", "a copy") } else { ("rows", "rows") };
    let saves = args.output.is_some() || args.plot.is_some();
    ensure!(!saves, "{all} are only printed: leave out --output and --plot");
    let runs = matches!(args.mode, Mode::Profile | Mode::Trace);
    ensure!(runs, "{all} have no kernels to list: leave out --mode");
    let others = [
        args.kernels.were_given().then_some("a choice of kernels"),
        (!args.method.providers.is_empty()).then_some("--providers"),
        (!args.tags.is_empty()).then_some("--tags"),
    ];
    for flag in args.sweep.idle_in(args.operation).chain(others.into_iter().flatten()) {
        note!("{flag} has no effect on {one}");
    }
    let transposes = if is_copy { args.sweep.transposes(device)? } else { vec![] };
    let rows = if is_copy { vec![] } else { args.sweep.rows(device)? };
    let (bench, mut dispositions) = (Bench::new(device, args.method()), vec![]);
    writeln!(out, "{}\n", device.info())?;

    let mut print = |case: String, report: warptile::Result<Bandwidth>| {
        let disposition = match report.as_ref().map(|report| &report.check) {
            Ok(Check::Passed) => Disposition::Passed,
            Ok(Check::Skipped) => Disposition::NotVerified,
            Ok(Check::Wrong(_)) => Disposition::Incorrect,
            Err(why) => Disposition::of_error(why),
        };
        dispositions.push(disposition);
        let time = report.as_ref().ok().and_then(Bandwidth::time).filter(|_| !is_copy);
        let time = time.map(|time| format!("{time:>9.2?} ")).unwrap_or_default();
        let text = report.map_or_else(|why| why.to_string(), |report| report.to_string());
        writeln!(out, "  {case} {:<9} {time}{text}", disposition.name())
    };
    transposes.iter().try_for_each(|case| print(format!("{case:<24}"), bench.transpose(case)))?;
    rows.iter().try_for_each(|case| print(format!("{case:<28}"), bench.rows(case)))?;
    judge(&dispositions)
}
