//! The results for reading: a line for each problem, and one under it for each kernel.

use std::io::{Result, Write};

use warptile::{
    Device, Precision,
    measure::{Case, Measurement, Report},
};

use super::{Disposition, Problem};

pub struct Console<W> {
    out: W,
    /// For each class and type, the ratio of each of its problems' best kernel, if it has one.
    classes: Vec<(String, Vec<Option<f64>>)>,
}

impl<W: Write> Console<W> {
    /// `cublas` is its version or why it is missing, if it was looked for.
    pub fn start(
        mut out: W,
        device: &Device,
        cublas: Option<warptile::Result<String>>,
    ) -> Result<Self> {
        writeln!(out, "{}", device.info())?;
        match cublas {
            Some(Ok(version)) => writeln!(out, "beside cuBLAS {version}")?,
            Some(Err(why)) => writeln!(out, "without cuBLAS: {why}")?,
            None => {}
        }
        if cfg!(debug_assertions) {
            eprintln!("note: this is a debug build: use --release to time the CPU");
        }
        Ok(Self { out, classes: vec![] })
    }

    pub fn announce(&mut self, Problem { class, case }: &Problem) -> Result<()> {
        let colon = if class.is_empty() { "" } else { ": " };
        writeln!(self.out, "\n{}{colon}{case}", printable(class))
    }

    pub fn report(&mut self, Problem { class, case }: &Problem, report: &Report) -> Result<()> {
        for measurement in &report.warptile {
            self.line(case, measurement, report.ratio(measurement))?;
        }
        let Some(cublas) = &report.cublas else { return Ok(()) };
        self.line(case, cublas, None)?;

        if !class.is_empty() && !report.warptile.is_empty() {
            let ty = match case.precision {
                Precision::Tf32 => "tf32".into(),
                Precision::F16Accumulation => "f16 summed in f16".into(),
                _ => case.formats[0].ty.to_string(),
            };
            let name = format!("{} ({ty})", printable(class));
            let best = report.warptile.iter().filter_map(|x| report.ratio(x)).reduce(f64::max);
            match self.classes.iter_mut().find(|(known, _)| *known == name) {
                Some((_, ratios)) => ratios.push(best),
                None => self.classes.push((name, vec![best])),
            }
        }
        Ok(())
    }

    pub fn summarize(&mut self) -> Result<()> {
        if !self.classes.is_empty() {
            writeln!(self.out, "\ngeometric means")?;
        }
        for (name, ratios) in &self.classes {
            let logs: Vec<f64> = ratios.iter().flatten().map(|ratio| ratio.ln()).collect();
            let mean = match logs.len() {
                0 => "no ratio".into(),
                len => format!("{:.3}x cuBLAS", (logs.iter().sum::<f64>() / len as f64).exp()),
            };
            writeln!(
                self.out,
                "  {name:<32} {mean}, from {} of {} shapes",
                logs.len(),
                ratios.len()
            )?;
        }
        Ok(())
    }

    fn line(&mut self, case: &Case, found: &Measurement, ratio: Option<f64>) -> Result<()> {
        let name = if found.name.is_empty() { "warptile" } else { &found.name };
        write!(self.out, "  {name:<32} {:<9}", Disposition::of(found).name())?;
        let timing = match &found.outcome {
            Ok(timing) => timing,
            Err(why) => return writeln!(self.out, " {why}"),
        };
        let seconds = timing.time.as_secs_f64();
        let unit = if case.formats[0].ty.is_float() { "TFLOP/s" } else { "TOP/s" };
        let rate = case.operations() / seconds / 1e12;
        let digits = if rate < 1.0 { 4 } else { 2 };
        write!(self.out, " {:>10.4} ms {rate:>8.digits$} {unit}", seconds * 1e3)?;
        match (&timing.mismatch, ratio) {
            (Some(mismatch), _) => writeln!(self.out, "  {mismatch}"),
            (None, Some(ratio)) => writeln!(self.out, "  {ratio:.3}x cuBLAS"),
            (None, None) => writeln!(self.out),
        }
    }
}

/// Keeps a file's text from steering the terminal.
fn printable(text: &str) -> String {
    text.replace(char::is_control, " ")
}
