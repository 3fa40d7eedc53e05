//! Fits the cost model's rates to timings. See `docs/internals/extending.md`.

use std::{io, path::PathBuf, time::Duration};

use anyhow::{Context, Result, bail};
use clap::Parser;
use warptile::{
    __cli::{Bench, Case, Format, Method, Sample, fit, random_case},
    Device, ElementType, Family, Kernel, Precision, SplitK,
};

const COLUMNS: [&str; 10] = ["type", "batch", "m", "n", "k", "a", "b", "kernel", "split", "µs"];

#[derive(Parser)]
struct Args {
    #[command(subcommand)]
    command: Option<Command>,
    /// Cargo passes this
    #[arg(long, global = true, hide = true)]
    bench: bool,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Time the likeliest ways to compute random products, and print them as CSV
    Measure {
        family: Family,
        /// The seeds of the products are from this on
        #[arg(long, default_value_t = 0)]
        first: u64,
        #[arg(long, default_value_t = 200)]
        products: u64,
        #[arg(long, default_value_t = 32)]
        ways: usize,
        #[arg(long = "type", default_value = "f16")]
        ty: ElementType,
        /// Kernels that are not shipped, to see whether they would earn a place
        further: Vec<Kernel>,
    },
    /// Fit one family's rates to three in four of those products, and judge them on the rest
    Solve {
        /// The stand-in for the card that was measured
        card: String,
        family: Family,
        files: Vec<PathBuf>,
    },
}

fn main() -> Result<()> {
    match Args::parse().command {
        Some(Command::Measure { family, first, products, ways, ty, further }) => {
            let cases = (first..first + products).map(|seed| random_case(ty, seed));
            measure(&Device::options().family(family).open()?, cases, &further, ways)
        }
        Some(Command::Solve { card, family, files }) => {
            let samples = files.iter().map(read).collect::<Result<Vec<_>>>()?.concat();
            println!("{}", fit(&Device::options().stand_in(&card).open()?, family, &samples)?);
            Ok(())
        }
        None => {
            println!("nothing is fitted without `measure` or `solve`: see --help");
            Ok(())
        }
    }
}

fn measure(
    device: &Device,
    cases: impl Iterator<Item = Case>,
    further: &[Kernel],
    ways: usize,
) -> Result<()> {
    let round = Duration::from_micros(1200);
    let bench =
        Bench::new(device, Method { checks: false, round, budget: 4 * round, ..Method::default() });
    let mut out = csv::Writer::from_writer(io::stdout());
    out.write_record(COLUMNS)?;
    for case in cases {
        let [a, b, _] = case.formats.map(|x| if x.column_major { "column" } else { "row" });
        for way in bench.survey(&case, further, ways)?.warptile {
            let Some((plan, time)) = way.plan.as_ref().zip(way.time()) else {
                bail!("{} failed on {case}: {:?}", way.name, way.outcome);
            };
            let split = match plan.split_k() {
                SplitK::Stream => "stream".into(),
                split => split.slices().to_string(),
            };
            let (ty, micros) = (case.formats[0].ty.to_string(), time.as_secs_f64() * 1e6);
            let [batch, m, n, k] = case.extents;
            out.serialize((ty, batch, m, n, k, a, b, &way.name, split, micros as f32))?;
        }
        out.flush()?;
    }
    Ok(())
}

fn read(file: &PathBuf) -> Result<Vec<Sample>> {
    type Row = (String, [usize; 4], [String; 2], String, String, f64);
    let sample = |row: csv::Result<Row>| -> Result<_> {
        let (ty, extents, orders, kernel, split, micros) = row?;
        let ty: ElementType = ty.parse()?;
        let [a, b] = orders.map(|order| Format { ty, column_major: order == "column" });
        let d = Format { ty: ty.default_output(), column_major: false };
        let split =
            if split == "stream" { SplitK::Stream } else { SplitK::Parallel(split.parse()?) };
        let case = Case::new(extents, [a, b, d], Precision::Full);
        Ok(Sample { case, kernel: kernel.parse()?, split, seconds: micros / 1e6 })
    };
    let samples =
        || csv::Reader::from_path(file)?.into_deserialize().map(sample).collect::<Result<_>>();
    samples().with_context(|| format!("cannot read {}", file.display()))
}
