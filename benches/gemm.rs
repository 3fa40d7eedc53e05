//! `cargo bench`: a square product in each main type, checked and timed as the profiler does it.

use std::error::Error;

use warptile::{
    __cli::{Bench, Case, Check, Format, Method},
    BackendKind, Device, ElementType, Precision,
};

fn main() -> Result<(), Box<dyn Error>> {
    let device = Device::open()?;
    let mut bench = Bench::new(&device, Method::default());
    println!("{}", device.info());
    match bench.add_cublas() {
        Ok(version) => println!("beside cuBLAS {version}"),
        Err(why) => println!("without cuBLAS: {why}"),
    }

    let size = if device.info().backend == BackendKind::Cpu { 1024 } else { 4096 };
    for ty in [ElementType::F32, ElementType::F16, ElementType::BF16, ElementType::I8] {
        let formats = [(ty, false), (ty, true), (ty.default_output(), false)]
            .map(|(ty, column_major)| Format { ty, column_major });
        let case = Case::new([1, size, size, size], formats, Precision::Full);
        let report = bench.run(&case, &[None]);
        let own = &report.warptile[0];
        let timing = own.outcome.as_ref().map_err(Clone::clone)?;
        if let Check::Wrong(mismatch) = &timing.check {
            return Err(format!("{}: {mismatch}", own.name).into());
        }
        let rate = case.rate(timing.time.ok_or("it was not timed")?);
        let ratio = report.ratio(own).map(|ratio| format!(", {ratio:.3}x cuBLAS"));
        println!("{ty:>4} {size}³ {}: {rate}{}", own.name, ratio.unwrap_or_default());
    }
    Ok(())
}
