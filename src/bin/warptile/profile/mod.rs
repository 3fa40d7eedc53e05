//! `warptile profile`: checks and times products, beside cuBLAS where there is one.

mod console;
mod shapes;
mod sweep;
mod table;

use std::{io, path::PathBuf};

use anyhow::{Result, bail, ensure};
use warptile::{
    BackendKind, Device, ErrorKind, Kernel,
    measure::{Bench, Case, Measurement},
};

use crate::DeviceFlags;
use console::Console;
use sweep::{Problem, Sweep};
use table::Table;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    sweep: Sweep,
    /// Kernels to time: whole names, parts of shipped kernels' names, `all`, or `auto` for the
    /// selected one
    #[arg(long, value_name = "LIST", value_delimiter = ',', default_value = "auto")]
    kernels: Vec<String>,
    /// What to time [default: warptile, and cublas if it is there]
    #[arg(long, value_name = "LIST", value_delimiter = ',', ignore_case = true)]
    providers: Vec<Provider>,
    /// Also write the results as CSV, with the columns of CUTLASS's profiler
    #[arg(long, short, value_name = "FILE.csv")]
    output: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Provider {
    #[value(alias = "cutlass")]
    Warptile,
    Cublas,
}

/// A result in a word of CUTLASS's.
#[derive(Clone, Copy, PartialEq)]
enum Disposition {
    Passed,
    Incorrect,
    NotSupported,
    Failed,
}

impl Disposition {
    fn of(measurement: &Measurement) -> Self {
        match &measurement.outcome {
            Ok(timing) if timing.mismatch.is_none() => Self::Passed,
            Ok(_) => Self::Incorrect,
            Err(why) if why.kind() == ErrorKind::NotSupported => Self::NotSupported,
            Err(_) => Self::Failed,
        }
    }

    fn name(self) -> &'static str {
        match self {
            Self::Passed => "passed",
            Self::Incorrect => "incorrect",
            Self::NotSupported => "not_supported",
            Self::Failed => "failed",
        }
    }
}

pub fn run(args: &Args, flags: &DeviceFlags) -> Result<()> {
    let device = flags.open()?;
    let problems = args.sweep.problems(&device)?;
    let times_warptile = args.providers.is_empty() || args.providers.contains(&Provider::Warptile);
    let patterns = if times_warptile { &args.kernels[..] } else { &[] };
    let kernels = choose_kernels(patterns, &problems, &device)?;

    let mut bench = Bench::new(&device);
    let cublas = if args.providers.contains(&Provider::Cublas) {
        Some(Ok(bench.add_cublas()?))
    } else {
        let on_gpu = device.info().backend != BackendKind::Cpu && !device.info().software;
        (args.providers.is_empty() && on_gpu).then(|| bench.add_cublas())
    };
    let mut table = args.output.as_deref().map(Table::create).transpose()?;
    let mut console = Console::start(io::stdout(), &device, cublas)?;

    let mut dispositions = vec![];
    for (index, (problem, kernels)) in problems.iter().zip(&kernels).enumerate() {
        console.announce(problem)?;
        let report = bench.run(&problem.case, kernels);
        if let Some(table) = &mut table {
            table.append(index + 1, problem, &report)?;
        }
        console.report(problem, &report)?;
        let judged = if times_warptile { &report.warptile[..] } else { report.cublas.as_slice() };
        dispositions.extend(judged.iter().map(Disposition::of));
    }
    console.summarize()?;

    let count = |wanted| dispositions.iter().filter(|&&found| found == wanted).count();
    let bad = count(Disposition::Incorrect) + count(Disposition::Failed);
    ensure!(bad == 0, "{bad} of {} results failed or were incorrect", dispositions.len());
    ensure!(count(Disposition::Passed) > 0, "nothing that was asked for is supported here");
    Ok(())
}

/// Each problem's kernels, where `None` leaves the choice to selection.
fn choose_kernels(
    patterns: &[String],
    problems: &[Problem],
    device: &Device,
) -> Result<Vec<Vec<Option<Kernel>>>> {
    let shipped = |case: &Case| case.candidates(device).unwrap_or_default();
    let mut chosen = vec![vec![]; problems.len()];
    for pattern in patterns {
        let mut matched = false;
        for (Problem { case, .. }, chosen) in problems.iter().zip(&mut chosen) {
            let matches =
                |kernel: &Kernel| pattern == "all" || kernel.to_string().contains(pattern);
            let kernels = match pattern.parse() {
                Ok(kernel) => vec![Some(kernel)],
                Err(_) if pattern == "auto" => vec![None],
                Err(_) => shipped(case).into_iter().filter(matches).map(Some).collect(),
            };
            matched |= !kernels.is_empty();
            for kernel in kernels {
                if !chosen.contains(&kernel) {
                    chosen.push(kernel);
                }
            }
        }
        if let (false, Some(Problem { case, .. })) = (matched, problems.first()) {
            let names: Vec<String> = shipped(case).iter().map(Kernel::to_string).collect();
            bail!(
                "--kernels: {pattern:?} is neither a whole name nor part of a shipped one; \
                 for {} this device has [{}]",
                case.formats[0].ty,
                names.join(", ")
            );
        }
    }
    Ok(chosen)
}
