//! `--operation=quantized`, `grouped`, `indexed`, `triangle` and `convolution`: a line for each kernel
//! of each case, beside a plainer product.

use std::{fmt::Display, io::Write, path::Path};

use anyhow::Result;
use warptile::{
    __cli::{Bench, Check, Form, Relative},
    Device,
};

use super::{
    Args, Disposition, Operation, judge,
    sheet::{self, Row},
    values::extent,
};

/// Each row's groups, rows, N and K.
pub fn read_groups(path: &Path) -> Result<Vec<[usize; 4]>> {
    const COLUMNS: [&str; 4] = ["groups", "rows", "n", "k"];
    let extents = |row: Row<'_>| {
        let [groups, rows, n, k] = COLUMNS.map(|name| row.needed(name, extent));
        Ok([groups?, rows?, n?, k?])
    };
    sheet::read_cases(path, &COLUMNS, extents)
}

pub fn run(out: &mut impl Write, args: &Args, device: &Device) -> Result<()> {
    let is_wanted = |kernel| args.kernels.names(kernel);
    let (form, all) = match args.operation {
        Operation::Grouped => (Form::Grouped, "grouped products"),
        Operation::Indexed => (Form::Indexed, "grouped products"),
        Operation::Triangle => (Form::Triangle, "triangles"),
        Operation::Convolution => {
            args.check_only_printed("convolutions")?;
            let cases = args.sweep.convolutions(device)?;
            return each(out, args, device, &cases, |bench, case| {
                bench.convolution(case, is_wanted)
            });
        }
        _ => {
            args.check_only_printed("quantised products")?;
            let cases = args.sweep.quantized(device)?;
            return each(out, args, device, &cases, |bench, case| bench.quantized(case, is_wanted));
        }
    };
    args.check_only_printed(all)?;
    let cases = args.sweep.irregular(form, device)?;
    each(out, args, device, &cases, |bench, case| bench.irregular(case, is_wanted))
}

fn each<Case: Display>(
    out: &mut impl Write,
    args: &Args,
    device: &Device,
    cases: &[Case],
    measure: impl Fn(&Bench, &Case) -> warptile::Result<Relative>,
) -> Result<()> {
    let (bench, mut dispositions) = (Bench::new(device, args.method()), vec![]);
    writeln!(out, "{}", device.info())?;
    for case in cases {
        writeln!(out, "\n{case}")?;
        let report = match measure(&bench, case) {
            Ok(report) => report,
            Err(why) => {
                dispositions.push(Disposition::of_error(&why));
                writeln!(out, "  {:<9} {why}", Disposition::of_error(&why).name())?;
                continue;
            }
        };
        for kernel in &report.kernels {
            let text = match kernel.outcome.as_ref().map(|timing| &timing.check) {
                Ok(Check::Wrong(mismatch)) => mismatch.clone(),
                Ok(_) => report.rates(kernel).unwrap_or_default(),
                Err(why) => why.to_string(),
            };
            let slices = kernel.plan.as_ref().map_or(1, |plan| plan.split_k().slices());
            let split = if slices > 1 { format!(", K in {slices}") } else { String::new() };
            dispositions.push(Disposition::of(kernel));
            writeln!(
                out,
                "  {:<9} {text}  {}{split}",
                Disposition::of(kernel).name(),
                kernel.name
            )?;
        }
    }
    judge(&dispositions)
}
