//! `--operation=copy` and `rows`: a line for each case, beside plain copies.

use std::io::Write;

use anyhow::Result;
use warptile::{
    __cli::{Bandwidth, Bench, Check},
    Device,
};

use super::{Args, Disposition, Operation, judge};

pub fn run(out: &mut impl Write, args: &Args, device: &Device) -> Result<()> {
    let is_copy = args.operation == Operation::Copy;
    args.check_only_printed(if is_copy { "copies" } else { "rows" })?;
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
