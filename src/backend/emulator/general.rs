//! A precompiled folder's general kernels, on launches that were scheduled for other kernels.

use std::sync::Arc;

use super::open;
use crate::{
    BackendKind, Device, Family, Gemm, Layout, Plan, Result, SplitK, Tensor,
    backend::cuda::general, f16, runtime::Compiled, testing,
};

const SHAPE: [usize; 2] = [40, 40];

/// `plan` with each kernel in its general form.
fn generalised(plan: Plan) -> Result<Plan> {
    let (device, Compiled { problem, choice, schedule, .. }) = (&plan.device, &**plan.compiled());
    let programs =
        schedule.specs.iter().map(|spec| device.runtime.program(&general(spec).unwrap()));
    let (problem, choice, schedule) = (problem.clone(), choice.clone(), schedule.clone());
    let compiled =
        Compiled { problem, choice, schedule, programs: programs.collect::<Result<_>>()? };
    Ok(Plan::of_product(device, Arc::new(compiled), None))
}

#[test]
fn general_kernels_agree_with_the_cpu() -> Result<()> {
    let gpu = open("t4", Family::CudaSimt, str::to_owned);
    let Some(gpu) = testing::need("emulator", "the emulator's general kernels", gpu) else {
        return Ok(());
    };
    let cpu = Device::options().backend(BackendKind::Cpu).open()?;
    let mut random = fastrand::Rng::with_seed(0);
    let values: Vec<_> = (0..SHAPE[0] * SHAPE[1]).map(|_| f16::from(random.i8(-4..5))).collect();
    // A is read across K in vectors. Then it is copied first, and slices of K are added up.
    let interleaved = Layout::column_major_interleaved(SHAPE, 4)?;
    for (layout, slices) in [(Layout::column_major(SHAPE), 1), (interleaved, 2)] {
        let product = |device, change: fn(Plan) -> Result<Plan>| {
            let x = Tensor::from_slice(device, SHAPE, &values)?;
            let mut d = Tensor::from_slice(device, SHAPE, &values)?;
            let gemm =
                Gemm::new(x.view_as(layout)?, &x).beta(2.0).split_k(SplitK::Parallel(slices));
            change(gemm.plan(&d)?)?.bind(&gemm, &mut d)?.run()?;
            d.to_vec()
        };
        assert_eq!(product(&gpu, generalised)?, product(&cpu, Ok)?);
    }
    Ok(())
}
