//! The results as CSV, in the columns of CUTLASS's profiler.

use std::{str::FromStr, time::Instant};

use anyhow::{Context, Error, Result, ensure};
use warptile::{
    __cli::{Measurement, Report},
    ErrorKind, Precision, SplitK,
};

use super::{Disposition, Problem, append::append, sheet::guarded, traits::Traits};
use crate::{output_file::OutputFile, split::SplitMode};

pub const HEADER: &str = "class,Problem,Provider,Operation,Disposition,Status,Gemm_kind,m,n,k,A,B,C,\
    alpha,beta,split_k_slices,batch_count,op_class,accum,cta_m,cta_n,cta_k,stages,warps_m,warps_n,\
    warps_k,inst_m,inst_n,inst_k,min_cc,max_cc,Bytes,Flops,Runtime,GB/s,GFLOPs,\
    epilogue,split_k_mode,split_k_used";

/// A run spends at most one part in this many on saving its rows as it goes.
const SAVING_RATIO: u32 = 50;

/// `column:text`, for every row.
#[derive(Clone)]
pub struct Tag {
    column: String,
    text: String,
}

pub struct Table {
    tags: Vec<String>,
    header: String,
    rows: String,
    file: Option<OutputFile>,
    /// If the file is added to, how much of `rows` it has.
    appended: Option<usize>,
    /// When the file is next worth saving. A pipe can take it only once.
    due: Option<Instant>,
}

impl FromStr for Tag {
    type Err = Error;

    fn from_str(tag: &str) -> Result<Self> {
        let parts = tag.split_once(':').filter(|(column, _)| !column.trim().is_empty());
        let (column, text) = parts.context("a tag is column:text")?;
        Ok(Self { column: guarded(column), text: guarded(text) })
    }
}

impl Table {
    /// Leaves the file as it is, but fails now if it could not be written or appended to later.
    pub fn new(tags: &[Tag], file: Option<OutputFile>, appends: bool) -> Result<Self> {
        let columns: Vec<&str> = tags.iter().map(|x| &*x.column).chain(HEADER.split(',')).collect();
        for (at, Tag { column, .. }) in tags.iter().enumerate() {
            let taken = columns[at + 1..].iter().any(|other| other.eq_ignore_ascii_case(column));
            ensure!(!taken, "--tags: there is already a column called {column}");
        }
        let header = line(&columns)?;
        let path = file.as_ref().and_then(OutputFile::path);
        let appended = path.filter(|_| appends).map(|path| append(path, &header, "").map(|()| 0));
        let (appended, due) = (appended.transpose()?, path.map(|_| Instant::now()));
        let tags = tags.iter().map(|tag| tag.text.clone()).collect();
        Ok(Self { tags, header, rows: String::new(), file, appended, due })
    }

    /// The file is saved as rows come, so that a run that is cut short keeps them.
    pub fn add(&mut self, number: usize, problem: &Problem, report: &Report) -> Result<()> {
        let own = report.warptile.iter().map(|measurement| ("warptile", measurement));
        for (provider, found) in own.chain(report.cublas.iter().map(|found| ("cublas", found))) {
            self.rows += &line(self.tags.iter().chain(&row(number, problem, provider, found)))?;
        }
        let start = Instant::now();
        if self.due.is_some_and(|due| due <= start) {
            self.save()?;
            self.due = Some(start + start.elapsed() * SAVING_RATIO);
        }
        Ok(())
    }

    pub fn save(&mut self) -> Result<()> {
        let Some(file) = &self.file else { return Ok(()) };
        let (Some(path), Some(appended)) = (file.path(), &mut self.appended) else {
            return file.write(&[self.header.as_bytes(), self.rows.as_bytes()]);
        };
        append(path, &self.header, &self.rows[*appended..])?;
        *appended = self.rows.len();
        Ok(())
    }

    /// The header and this run's rows.
    pub fn text(&self) -> String {
        [&*self.header, &self.rows].concat()
    }
}

fn line(cells: impl IntoIterator<Item: AsRef<[u8]>>) -> Result<String> {
    let mut writer = csv::Writer::from_writer(vec![]);
    writer.write_record(cells)?;
    Ok(String::from_utf8(writer.into_inner()?)?)
}

fn row(number: usize, problem: &Problem, provider: &str, found: &Measurement) -> Vec<String> {
    let Problem { class, case } = problem;
    let ([batch, m, n, k], [a, b, c], [alpha, beta]) = (case.extents, case.formats, case.scales);
    let status = match found.outcome.as_ref().map_err(|why| why.kind()) {
        Ok(_) => "success",
        Err(ErrorKind::MisalignedOperand) => "misaligned_operand",
        Err(ErrorKind::InvalidLayout | ErrorKind::InvalidProblem) => "invalid_problem",
        Err(ErrorKind::NotSupported) => "not_supported",
        Err(ErrorKind::OutOfMemory) => "out_of_memory",
        Err(_) => "internal",
    };
    let accumulator = match case.precision {
        Precision::Tf32 => "tf32".into(),
        _ => case.accumulator().to_string(),
    };
    let traits = found.plan.as_ref().map(|plan| Traits::of(plan.kernel(), plan.instruction()));
    let op_class = traits.as_ref().map(|x| x.op_class.to_string()).unwrap_or_default();
    let tiles = traits.as_ref().map(|x| x.numbers.map(|x| x.to_string())).unwrap_or_default();
    let [slices, min_cc, max_cc] =
        [case.split.map(SplitK::slices), traits.and_then(|x| x.min_cc), None]
            .map(|number| number.map(|x| x.to_string()).unwrap_or_default());

    // CUTLASS counts a read of C and the epilogue's arithmetic, whatever beta is.
    let [a_bytes, b_bytes, c_bytes] = case.bytes().map(|bytes| bytes as f64);
    let bytes = a_bytes + b_bytes + 2.0 * c_bytes;
    let flops = case.operations() + case.operations() / k as f64;
    let speeds = found.time().map(|time| {
        let seconds = time.as_secs_f64();
        let rates = [bytes / f64::from(1 << 30), flops / 1e9].map(|amount| amount / seconds);
        [format!("{:.6}", seconds * 1e3), format!("{:.3}", rates[0]), format!("{:.3}", rates[1])]
    });

    #[rustfmt::skip]
    let leading: [&dyn ToString; 19] = [
        &guarded(class), &number, &provider, &found.name,
        &Disposition::of(found).name(), &status, &"gemm",
        &m, &n, &k, &a, &b, &c, &alpha, &beta, &slices, &batch, &op_class, &accumulator,
    ];
    let amounts = [bytes, flops].map(|amount| format!("{amount:.0}"));
    let leading = leading.map(ToString::to_string).into_iter();
    let kernel = tiles.into_iter().chain([min_cc, max_cc]);
    let used = found.plan.as_ref().map(|plan| SplitMode::describe(plan.split_k()));
    let ours = [
        case.layer.then(|| "bias-gelu-residual".into()),
        case.split.map(|split| SplitMode::of(split).to_string()),
        used,
    ];
    let ours = ours.map(Option::unwrap_or_default);
    leading.chain(kernel).chain(amounts).chain(speeds.unwrap_or_default()).chain(ours).collect()
}
