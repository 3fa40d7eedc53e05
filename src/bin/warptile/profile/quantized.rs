//! `--operation=quantized`: a line for each kernel of each case, beside the dense product.

use std::io::Write;

use anyhow::Result;
use warptile::{
    __cli::{Bench, Check},
    Device,
};

use super::{Args, Disposition, judge};

pub fn run(out: &mut impl Write, args: &Args, device: &Device) -> Result<()> {
    args.check_only_printed("quantised products")?;
    let cases = args.sweep.quantized(device)?;
    let (bench, mut dispositions) = (Bench::new(device, args.method()), vec![]);
    writeln!(out, "{}", device.info())?;
    for case in cases {
        writeln!(out, "\n{case}")?;
        let report = match bench.quantized(&case, |kernel| args.kernels.names(kernel)) {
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
