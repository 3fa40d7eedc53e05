//! A program's own wgpu device.

use std::sync::{Arc, mpsc};

use warptile::{
    Device, ErrorKind, Family, Gemm, Result, Tensor, f16,
    interop::wgpu::{self as interop, wrap},
};

use crate::{Program, adapter, pattern, product, testing};

#[test]
fn the_least_device_still_runs() -> Result<()> {
    let required_limits = wgpu::Limits::downlevel_defaults();
    let least = |_: &_| wgpu::DeviceDescriptor { required_limits, ..Default::default() };
    let Some(Program { device, .. }) = Program::with("a downlevel device", least, |_| ()) else {
        return Ok(());
    };
    for sizes @ [m, n, k] in [[130, 140, 40], [2, 300, 64]] {
        let (a, b) = (pattern::<f16>(m * k), pattern::<f16>(k * n));
        let mut d = Tensor::<f16>::zeros(&device, [m, n])?;
        let factors = [(&a, [m, k]), (&b, [k, n])].map(|(x, s)| Tensor::from_slice(&device, s, x));
        let [x, y] = factors.map(Result::unwrap);
        Gemm::new(&x, &y).run(&mut d)?;
        assert_eq!(d.to_vec()?, product(&a, &b, sizes));
    }
    Ok(())
}

/// Firefox allows 1024 threads along each axis, but 768 in all.
#[test]
fn a_large_product_keeps_to_lowered_limits() -> Result<()> {
    for (shared_bytes, threads) in [(32 << 10, 768), (16 << 10, 256)] {
        let lowered = |adapter: &wgpu::Adapter| {
            let required_limits = wgpu::Limits {
                max_compute_workgroup_storage_size: shared_bytes,
                max_compute_invocations_per_workgroup: threads,
                ..adapter.limits()
            };
            wgpu::DeviceDescriptor { required_limits, ..Default::default() }
        };
        let Some(Program { device, .. }) = Program::with("lowered limits", lowered, |_| ()) else {
            return Ok(());
        };
        let ones = Tensor::from_slice(&device, [512, 512], &vec![1f32; 512 * 512])?;
        let mut d = Tensor::<f32>::zeros(&device, [512, 512])?;
        Gemm::new(&ones, &ones).run(&mut d)?;
        assert!(d.to_vec()?.iter().all(|&sum| sum == 512.0));
    }
    Ok(())
}

#[test]
fn a_device_without_compute_shaders_is_refused() {
    let Some(adapter) = adapter("a device without compute shaders") else { return };
    let required_limits = wgpu::Limits::downlevel_webgl2_defaults();
    let descriptor = wgpu::DeviceDescriptor { required_limits, ..Default::default() };
    let (gpu, queue) = pollster::block_on(adapter.request_device(&descriptor)).unwrap();
    let error = interop::adopt(&Device::options(), &adapter, &gpu, &queue).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::NotSupported);
}

#[test]
fn tensor_cores_need_the_programs_consent() {
    let Some(adapter) = adapter("asking for cooperative matrices") else { return };
    // SAFETY: only warptile uses the feature, and it probes it first.
    let consent = unsafe { wgpu::ExperimentalFeatures::enabled() };
    let uses_them = |experimental, allowed| {
        let descriptor = interop::descriptor(&adapter, experimental);
        let (gpu, queue) = pollster::block_on(adapter.request_device(&descriptor)).unwrap();
        let options = Device::options().cooperative_matrices(allowed);
        let device = interop::adopt(&options, &adapter, &gpu, &queue).unwrap();
        device.families().contains(&Family::WgslCoop)
    };
    assert!(!uses_them(wgpu::ExperimentalFeatures::disabled(), true));
    assert!(!uses_them(consent, false));
    let own = Device::options().family(Family::WgslCoop).open();
    if testing::need("coop", "cooperative matrices on an adopted device", own).is_some() {
        assert!(uses_them(consent, true));
    }
}

#[test]
fn the_programs_handlers_hear_its_own_errors_only() -> Result<()> {
    let ((errors, heard), (loss, lost)) = (mpsc::channel(), mpsc::channel());
    let prepare = |gpu: &wgpu::Device| {
        gpu.on_uncaptured_error(Arc::new(move |error| _ = errors.send(error.to_string())));
        gpu.set_device_lost_callback(move |why, _| _ = loss.send(why));
    };
    let Some(program) = Program::with("a program's handlers", |_| Default::default(), prepare)
    else {
        return Ok(());
    };
    let (device, gone) = (&program.device, program.buffer(&[0f32; 4]));
    let x = wrap::<f32>(device, &gone, 0, [2, 2])?;
    gone.destroy();
    let mut d = Tensor::<f32>::zeros(device, [2, 2])?;
    assert!(Gemm::new(&x, &x).run(&mut d).unwrap_err().to_string().contains("destroyed"));
    assert!(heard.try_recv().is_err());

    program.queue.write_buffer(&program.buffer(&[0f32; 4]), 0, &[0; 4]);
    assert!(heard.try_recv().unwrap().contains("COPY_DST"));

    program.gpu.destroy();
    assert_eq!(device.wait().unwrap_err().kind(), ErrorKind::DeviceLost);
    assert_eq!(d.to_vec().unwrap_err().kind(), ErrorKind::DeviceLost);
    assert_eq!(lost.try_recv(), Ok(wgpu::DeviceLostReason::Destroyed));
    Ok(())
}

#[test]
fn a_device_gives_back_what_it_works_on() -> Result<()> {
    let Some(program) = Program::new("handing a device back") else { return Ok(()) };
    assert_eq!(interop::device(&program.device)?, (program.gpu, program.queue));
    Ok(())
}
