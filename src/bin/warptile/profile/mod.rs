//! `warptile profile`: checks and times products, beside cuBLAS where there is one.

mod append;
mod attention;
mod bandwidth;
pub mod console;
mod convolution;
mod disposition;
mod inert;
mod kernels;
mod listing;
mod method;
mod plot;
mod relative;
pub mod scores;
pub mod shapes;
mod sheet;
mod summary;
pub mod sweep;
mod table;
mod traits;

use std::{
    collections::HashSet,
    io::{self, Write},
    path::PathBuf,
};

use anyhow::{Result, ensure};
use clap::ArgAction::Set;
use warptile::{
    __cli::{Bench, Method},
    BackendKind, Device,
};

use crate::{
    DeviceFlags,
    output_file::{OutputFile, is_same_file},
    terminal::Stdout,
    values,
};
use disposition::Disposition;
use inert::Inert;
use kernels::{Job, Kernels};
use method::{MethodFlags, Provider};
use scores::Score;
use sweep::{Problem, Sweep};
use table::{Table, Tag};
use values::boolean;

#[derive(clap::Args)]
#[command(version)]
pub struct Args {
    /// What to do with the problems
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    mode: Mode,
    /// What to measure
    #[arg(long, alias = "function", value_enum, default_value_t, ignore_case = true)]
    operation: Operation,
    /// Only say what the device is
    #[arg(long)]
    device_info: bool,
    /// Also write the results as CSV, with the columns of CUTLASS's profiler
    #[arg(long, short, value_name = "FILE.csv")]
    output: Option<PathBuf>,
    /// Whether to add to that file, instead of replacing it
    #[arg(long, value_name = "BOOL", action = Set, value_parser = boolean, num_args = 0..=1)]
    #[arg(default_value = "false", default_missing_value = "true")]
    append: bool,
    /// Leading columns for the CSV, which also name the plot's series
    #[arg(long, value_name = "COLUMN:TEXT,..", value_delimiter = ',')]
    tags: Vec<Tag>,
    /// Draw each shape's rate, and its ratio to cuBLAS
    #[arg(long, value_name = "FILE.svg")]
    plot: Option<PathBuf>,
    /// Run nothing, but summarize and plot these saved results
    #[arg(long, value_name = "FILE.csv", num_args = 1.., value_delimiter = ',')]
    #[arg(conflicts_with_all = ["Sweep", "Kernels", "MethodFlags", "mode", "operation"])]
    #[arg(conflicts_with_all = ["output", "append", "tags"])]
    from: Vec<PathBuf>,
    /// With false, print only the CSV, or nothing if --output takes that
    #[arg(long, value_name = "BOOL", action = Set, value_parser = boolean, num_args = 0..=1)]
    #[arg(default_value = "true", default_missing_value = "true")]
    verbose: bool,
    #[command(flatten)]
    sweep: Sweep,
    #[command(flatten)]
    kernels: Kernels,
    #[command(flatten)]
    method: MethodFlags,
    #[command(flatten)]
    inert: Inert,
}

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
enum Operation {
    /// Products
    #[default]
    Gemm,
    /// Transposing copies, beside plain ones: --m by --n, from --A's type to --C's
    Copy,
    /// Norms, softmax, top-k and a map, beside plain copies: --m rows of --n, with k from --k
    Rows,
    /// The nearest of --n points for each of --m queries of width --k, beside cuBLAS's product
    Nearest,
    /// Products by the quantised --weights, beside dense ones
    #[value(alias = "quantised")]
    Quantized,
    /// Attention, from a file of --shapes, or else causal on 8 heads: --m queries and --n keys of width --k
    Attention,
    /// Groups of rows beside a batch, from a file of --shapes, or else --batch_count groups of --m rows in all
    Grouped,
    /// The same groups with gathered and scattered rows, beside those in order
    Indexed,
    /// A product's lower triangle, beside the whole
    Triangle,
    /// Convolutions beside products, from a file of --shapes, or else --n 3x3 filters on --m by --m pixels of --k channels
    #[value(alias = "conv2d")]
    Convolution,
}

impl Operation {
    /// Of one that is only printed: whether its kernels and splits can be chosen.
    fn has_kernels(self) -> bool {
        self.is_only_printed() && !matches!(self, Self::Copy | Self::Rows)
    }

    /// Whether it has a report of its own, and no CSV.
    fn is_only_printed(self) -> bool {
        !matches!(self, Self::Gemm | Self::Nearest)
    }

    fn has_weights(self) -> bool {
        matches!(self, Self::Quantized | Self::Grouped | Self::Indexed)
    }
}

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
enum Mode {
    /// Check and time them
    #[default]
    Profile,
    /// List them, with the kernels that would run
    #[value(name = "dry_run", aliases = ["dry", "dry-run"])]
    DryRun,
    /// List the kernels for their types
    Enumerate,
    /// Launch each kernel once, unchecked, for an outside profiler
    Trace,
}

/// `-h` has the flags of most runs, and leaves the rest to `--help`.
pub fn with_brief_help(command: clap::Command) -> clap::Command {
    const USUAL: &str = "mode operation output plot from m n k batch_count shapes types a b c alpha \
        beta epilogue precision kernels providers";
    let is_usual = |arg: &clap::Arg| USUAL.split(' ').any(|id| arg.get_id() == id);
    let command =
        command.mut_args(|arg| if is_usual(&arg) { arg } else { arg.hide_short_help(true) });
    command
        .after_help("--help adds the filters, the method, and the rest of CUTLASS's flags.")
        .after_long_help("")
}

pub fn run(args: &Args, flags: &DeviceFlags) -> Result<()> {
    args.notes().for_each(|note| note!("{note}"));
    let mut out = io::stdout();
    if !args.from.is_empty() {
        flags.note_idle(|_| true, "--from runs nothing");
        let (plot, scores) = (args.plot_file()?, scores::read(&args.from)?);
        let mut out = args.console([plot.as_ref(), None]);
        return conclude(&mut out, &scores, plot, true);
    }
    for file in args.output.iter().chain(&args.plot) {
        flags.check_output(file)?;
    }
    let device = flags.open()?;
    if args.device_info {
        return Ok(writeln!(out, "{}", device.info())?);
    }
    match args.operation {
        Operation::Copy | Operation::Rows => return bandwidth::run(&mut out, args, &device),
        Operation::Quantized
        | Operation::Grouped
        | Operation::Indexed
        | Operation::Triangle
        | Operation::Convolution => {
            return relative::run(&mut out, args, &device);
        }
        Operation::Attention => return attention::run(&mut out, args, &device),
        Operation::Gemm | Operation::Nearest => {}
    }
    let problems = args.sweep.problems(&device)?;
    let jobs = if args.method.runs_warptile() {
        args.kernels.assign(problems, &device, args.mode == Mode::Enumerate)?
    } else {
        problems.into_iter().map(|problem| (problem, vec![])).collect()
    };
    let list = match args.mode {
        Mode::Profile | Mode::Trace => return measure(args, &device, &jobs),
        Mode::DryRun => listing::dry_run,
        Mode::Enumerate => listing::enumerate,
    };
    writeln!(out, "{}", device.info())?;
    Ok(list(&mut out, &jobs, &device)?)
}

fn measure(args: &Args, device: &Device, jobs: &[Job]) -> Result<()> {
    // Whatever can be refused is, before the device's time is spent.
    let saves = args.output.is_some() || args.plot.is_some();
    ensure!(
        !(saves && args.operation == Operation::Nearest),
        "searches are only printed: leave out --output and --plot"
    );
    let (method, plot) = (args.method(), args.plot_file()?);
    for file in args.output.iter().chain(&args.plot) {
        let is_input = args.sweep.shapes.iter().any(|shapes| is_same_file(shapes, file));
        ensure!(!is_input, "{} holds the shapes: write the results elsewhere", file.display());
    }
    if plot.is_some() {
        ensure!(method.times && args.method.runs_warptile(), "--plot needs warptile to be timed");
        let shapes = jobs.iter().map(|(Problem { class, case }, _)| {
            (class, case.extents, case.formats.map(|format| format.column_major))
        });
        plot::check_size(shapes.collect::<HashSet<_>>().len())?;
    }
    let file = args.output.as_deref().map(OutputFile::check).transpose()?;
    let mut out = args.console([plot.as_ref(), file.as_ref()]);
    let mut table = Table::new(&args.tags, file, args.append)?;
    let overflows = jobs.iter().find_map(|(x, _)| x.case.may_overflow(method.distribution));
    if let Some(ty) = overflows.filter(|_| method.checks) {
        note!(
            "values could overflow {ty}, and a result that does is not verified: see --dist and --alpha"
        );
    }
    let bench = open_bench(&mut out, args, device)?;

    let bar = console::progress(jobs.len())?;
    let mut dispositions = vec![];
    let finished = (1..).zip(jobs).try_for_each(|(number, (problem, kernels))| -> Result<()> {
        bar.suspend(|| console::announce(&mut out, problem))?;
        let run = if args.operation == Operation::Nearest { Bench::nearest } else { Bench::run };
        let report = run(&bench, &problem.case, kernels);
        table.add(number, problem, &report)?;
        bar.suspend(|| console::report(&mut out, &problem.case, &report))?;
        bar.inc(1);
        let judged = if kernels.is_empty() { report.cublas.as_slice() } else { &report.warptile };
        dispositions.extend(judged.iter().map(Disposition::of));
        Ok(())
    });
    drop(bar);
    // What was measured is kept even if the console has gone.
    if finished.is_ok() || !dispositions.is_empty() {
        table.save()?;
    }
    finished?;
    if !args.verbose && args.output.is_none() {
        io::stdout().write_all(table.text().as_bytes())?;
    }
    let concluded = conclude(&mut out, &scores::parse(&table.text(), "")?, plot, false);
    judge(&dispositions).and(concluded)
}

fn open_bench(out: &mut impl Write, args: &Args, device: &Device) -> Result<Bench> {
    let (mut bench, info, providers) =
        (Bench::new(device, args.method()), device.info(), &args.method.providers);
    let on_gpu = info.backend != BackendKind::Cpu && !info.software;
    writeln!(out, "{info}")?;
    if providers.contains(&Provider::Cublas) {
        writeln!(out, "beside cuBLAS {}", bench.add_cublas()?)?;
    } else if providers.is_empty() && on_gpu && args.mode != Mode::Trace {
        match bench.add_cublas() {
            Ok(version) => writeln!(out, "beside cuBLAS {version}")?,
            Err(why) => writeln!(out, "without cuBLAS: {why}")?,
        }
    }
    if cfg!(debug_assertions) {
        note!("this is a debug build: use --release to time the CPU");
    }
    Ok(bench)
}

/// The summary of a lone shape is worth printing only if it was `saved` earlier.
fn conclude(
    out: &mut impl Write,
    scores: &[Score],
    plot: Option<OutputFile>,
    saved: bool,
) -> Result<()> {
    // Neither is lost to the other's failure.
    let drawn = plot.map_or(Ok(()), |file| file.write(&[plot::draw(scores)?.as_bytes()]));
    summary::print(out, scores, saved)?;
    drawn
}

fn judge(dispositions: &[Disposition]) -> Result<()> {
    let count = |wanted| dispositions.iter().filter(|&&found| found == wanted).count();
    let (bad, all) =
        (count(Disposition::Incorrect) + count(Disposition::Failed), dispositions.len());
    ensure!(bad == 0, "{bad} of {all} results failed or were incorrect");
    ensure!(count(Disposition::NotSupported) < all, "nothing that was asked for is supported here");
    Ok(())
}

impl Args {
    fn method(&self) -> Method {
        let method = self.method.method();
        if self.mode == Mode::Trace {
            Method { checks: false, times: false, ..method }
        } else {
            method
        }
    }

    /// Refuses or notes the flags that an operation with a report of its own has no use for.
    fn check_only_printed(&self, all: &str) -> Result<()> {
        let saves = self.output.is_some() || self.plot.is_some();
        ensure!(!saves, "{all} are only printed: leave out --output and --plot");
        let runs = matches!(self.mode, Mode::Profile | Mode::Trace);
        ensure!(runs, "{all} have no kernels to list: leave out --mode");
        let has_kernels = self.operation.has_kernels();
        let others = [
            (self.kernels.were_given() && !has_kernels).then_some("a choice of kernels"),
            (self.kernels.filters() && has_kernels).then_some("a filter of kernels"),
            (!self.method.providers.is_empty()).then_some("--providers"),
            (!self.tags.is_empty()).then_some("--tags"),
        ];
        let one = if self.operation == Operation::Copy { "a copy" } else { all };
        for flag in self.sweep.idle_in(self.operation).chain(others.into_iter().flatten()) {
            note!("{flag} has no effect on {one}");
        }
        Ok(())
    }

    /// Where the results go for reading: nowhere, if one of `files` is standard output.
    fn console(&self, files: [Option<&OutputFile>; 2]) -> Box<dyn Write> {
        let mut files = files.into_iter().flatten().peekable();
        let has_files = files.peek().is_some();
        let is_wanted = self.verbose && !files.any(OutputFile::is_stdout);
        if is_wanted { Box::new(Stdout { has_files }) } else { Box::new(io::sink()) }
    }

    fn plot_file(&self) -> Result<Option<OutputFile>> {
        let Some(plot) = &self.plot else { return Ok(None) };
        let clashes = self.from.iter().chain(&self.output).any(|csv| is_same_file(csv, plot));
        ensure!(!clashes, "--plot would replace the results in {}", plot.display());
        OutputFile::check(plot).map(Some)
    }

    /// One for each flag that was given and will do nothing.
    fn notes(&self) -> impl Iterator<Item = String> {
        let lists = matches!(self.mode, Mode::DryRun | Mode::Enumerate);
        let peer_only = !self.method.runs_warptile();
        let idle = [
            (
                peer_only && self.kernels.were_given(),
                "--kernels and filters have no effect on cuBLAS",
            ),
            (lists && self.output.is_some(), "--output has no effect: this mode runs nothing"),
            (lists && self.plot.is_some(), "--plot has no effect: this mode runs nothing"),
            (
                !self.verbose && (lists || self.operation.is_only_printed()),
                "--verbose has no effect: there is no CSV to print instead",
            ),
            (
                !self.sweep.weights.is_empty() && !self.operation.has_weights(),
                "--weights has no effect without --operation=quantized or grouped",
            ),
            (self.append && self.output.is_none(), "--append has no effect without --output"),
        ];
        let idle = idle.into_iter().filter(|(applies, _)| *applies).map(|(_, note)| note.into());
        self.inert.notes.iter().cloned().chain(idle)
    }
}
