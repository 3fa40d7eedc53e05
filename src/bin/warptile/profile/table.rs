//! The results as CSV, in the columns of CUTLASS's profiler.

use std::{
    fs::File,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use warptile::{
    ErrorKind, Family, Plan, Precision,
    measure::{Measurement, Report},
};

use super::{Disposition, Problem};

const HEADER: &str = "class,Problem,Provider,Operation,Disposition,Status,Gemm_kind,m,n,k,A,B,C,\
    alpha,beta,split_k_slices,batch_count,op_class,accum,cta_m,cta_n,cta_k,stages,warps_m,warps_n,\
    warps_k,inst_m,inst_n,inst_k,min_cc,max_cc,Bytes,Flops,Runtime,GB/s,GFLOPs";

pub struct Table {
    writer: csv::Writer<File>,
    path: PathBuf,
}

impl Table {
    pub fn create(path: &Path) -> Result<Self> {
        let writer = csv::Writer::from_path(path).with_context(|| cannot_write(path))?;
        let mut table = Self { writer, path: path.into() };
        table.write(HEADER.split(',').map(String::from))?;
        Ok(table)
    }

    pub fn append(&mut self, number: usize, problem: &Problem, report: &Report) -> Result<()> {
        let own = report.warptile.iter().map(|measurement| ("warptile", measurement));
        own.chain(report.cublas.iter().map(|measurement| ("cublas", measurement)))
            .try_for_each(|(provider, found)| self.write(row(number, problem, provider, found)))
    }

    /// Flushes, so that a run that is cut short keeps its rows.
    fn write(&mut self, cells: impl IntoIterator<Item = String>) -> Result<()> {
        let written = self.writer.write_record(cells).and_then(|()| Ok(self.writer.flush()?));
        written.with_context(|| cannot_write(&self.path))
    }
}

fn cannot_write(path: &Path) -> String {
    format!("cannot write {}", path.display())
}

fn row(number: usize, problem: &Problem, provider: &str, found: &Measurement) -> Vec<String> {
    let Problem { class, case } = problem;
    let ([batch, m, n, k], [a, b, c]) = (case.extents, case.formats);
    // A spreadsheet would run these as formulas.
    let guard = if class.starts_with(['=', '+', '-', '@', '\t', '\r']) { "'" } else { "" };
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
    let [op_class, tiles @ ..] = found.plan.as_ref().map(kernel_cells).unwrap_or_default();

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
        &format!("{guard}{class}"), &number, &provider, &found.name,
        &Disposition::of(found).name(), &status, &"gemm",
        &m, &n, &k, &a, &b, &c, &1, &0, &1, &batch, &op_class, &accumulator,
    ];
    let amounts = [bytes, flops].map(|amount| format!("{amount:.0}"));
    let leading = leading.map(ToString::to_string).into_iter();
    leading.chain(tiles).chain(amounts).chain(speeds.unwrap_or_default()).collect()
}

/// `op_class`, and `cta_m` to `max_cc`.
fn kernel_cells(plan: &Plan) -> [String; 13] {
    let (kernel, [inst_m, inst_n, inst_k]) = (plan.kernel(), plan.instruction());
    let ([m, n, k], [warp_m, warp_n]) = (kernel.block(), kernel.warp());
    let (op_class, min_cc) = match kernel.family() {
        Family::Sm70 => ("tensorop", "70"),
        Family::Sm75 => ("tensorop", "75"),
        Family::Sm80 => ("tensorop", "80"),
        Family::WgslCoop => ("wmmatensorop", ""),
        _ => ("simt", ""),
    };
    #[rustfmt::skip]
    let cells: [&dyn ToString; 13] = [
        &op_class, &m, &n, &k, &kernel.stages(), &(m / warp_m), &(n / warp_n), &1,
        &inst_m, &inst_n, &inst_k, &min_cc, &"",
    ];
    cells.map(ToString::to_string)
}
