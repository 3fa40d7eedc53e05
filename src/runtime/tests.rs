//! What a device keeps, and what it does when its compiler refuses a kernel.

use std::sync::{Arc, Mutex};

use super::binding::Arguments;
use crate::{
    Device, ErrorKind, Family, Gemm, Kernel, Plan, Result, SplitK, Tensor,
    backend::Absent,
    base::{caps::Caps, error::Error},
    codegen::{epilogue::Scales, source::Source},
    f16,
    ops::Spec,
};

/// A stand-in whose compiler fails on each kernel with `text` in its name, and the names of those.
fn refusing(card: &str, text: &'static str, kind: ErrorKind) -> (Device, Arc<Mutex<Vec<String>>>) {
    let refused = Arc::new(Mutex::new(vec![]));
    let noted = refused.clone();
    let compile = move |_: &Spec, Source { name, .. }: &Source| {
        if !name.contains(text) {
            return Ok(());
        }
        noted.lock().unwrap().push(name.clone());
        Err(Error::new(kind, format!("no {name}")))
    };
    let caps = Caps::named(card).unwrap();
    let backend = Absent::new(card.into(), "none".into(), caps, Box::new(compile));
    (Device::new(Box::new(backend), None), refused)
}

fn plan(device: &Device, [m, k]: [usize; 2], kernel: Option<Kernel>) -> Result<Plan> {
    let (x, d) = (Tensor::<f16>::zeros(device, [m, k])?, Tensor::<f16>::zeros(device, [m, m])?);
    kernel.into_iter().fold(Gemm::new(&x, x.t()), Gemm::kernel).plan(&d)
}

#[test]
fn the_next_kernel_takes_the_place_of_a_refused_one() -> Result<()> {
    for (card, text, family) in [
        ("nvidia-vulkan", "256x128", Family::WgslCoop),
        ("nvidia-vulkan", "wgsl-coop", Family::WgslSimt),
        ("h100", "sm90", Family::Sm80),
        ("h100", "sm", Family::CudaSimt),
    ] {
        let (device, refused) = refusing(card, text, ErrorKind::Internal);
        let first = plan(&device, [4096; 2], None)?;
        assert_eq!(first.kernel().family(), family);
        assert!(first.to_string().contains("could not be built"), "{first}");

        let attempts = refused.lock().unwrap().len();
        assert_eq!(plan(&device, [4096, 4160], None)?.kernel(), first.kernel());
        assert_eq!(refused.lock().unwrap().len(), attempts, "a refusal was forgotten");
    }
    Ok(())
}

#[test]
fn a_refused_pass_is_done_without() -> Result<()> {
    let (device, refused) = refusing("m2-metal", "reduce", ErrorKind::Internal);
    assert_eq!(plan(&device, [64, 1 << 16], None)?.split_k(), SplitK::NONE);
    assert!(!refused.lock().unwrap().is_empty());
    Ok(())
}

#[test]
fn nothing_replaces_a_named_kernel_or_hides_another_failure() -> Result<()> {
    let (device, _) = refusing("t4", "sm75", ErrorKind::Internal);
    let named = plan(&device, [512; 2], Some("sm75_64x64x32_32x32_2".parse()?));
    assert_eq!(named.unwrap_err().to_string(), "no sm75_64x64x32_32x32_2_f16_f16_kk");

    let (device, refused) = refusing("t4", "sm75", ErrorKind::OutOfMemory);
    for attempt in 1..=2 {
        assert_eq!(plan(&device, [512; 2], None).unwrap_err().kind(), ErrorKind::OutOfMemory);
        assert_eq!(refused.lock().unwrap().len(), attempt);
    }

    // With none left, the error is that of the first choice.
    let (device, refused) = refusing("t4", "_", ErrorKind::Internal);
    let why = plan(&device, [4096; 2], None).unwrap_err();
    assert_eq!(why.to_string(), format!("no {}", refused.lock().unwrap()[0]));
    Ok(())
}

#[test]
fn a_launch_keeps_one_workspace_while_the_device_replaces_its_own() -> Result<()> {
    let device = Device::options().stand_in("h100").open()?;
    let (runtime, plan) = (&device.runtime, plan(&device, [64, 1 << 16], None)?);
    let (compiled, operand) = (plan.compiled(), runtime.allocate(16)?);
    // As another thread's larger launch would.
    let place = |_| {
        crate::base::sync::lock(&runtime.scratch).clear();
        Some((operand.clone(), 0))
    };
    let scales = Scales { alpha: 1.0.into(), beta: 0.0.into(), literals: vec![] };
    let arguments = Arguments { place, scales, workspace: None };
    let dispatches = runtime.dispatches(&compiled.schedule, &compiled.programs, arguments)?;
    let buffers = dispatches.iter().flat_map(|x| &x.tensors).map(|x| &x.buffer);
    let workspaces: Vec<_> = buffers.filter(|buffer| !buffer.is(&operand)).collect();
    assert!(matches!(workspaces[..], [written, read] if written.is(read)));
    Ok(())
}

#[test]
fn a_plan_in_use_outlasts_any_number_of_others() -> Result<()> {
    let device = Device::options().backend(crate::BackendKind::Cpu).open()?;
    let x = Tensor::<f32>::zeros(&device, [1])?;
    let plan = |number: usize| {
        let step =
            |x: crate::Expr<'static>, bit: u32| if number >> bit & 1 == 0 { -x } else { x.abs() };
        Gemm::new(&x, &x)
            .epilogue((0..12).fold(crate::acc(), step))
            .plan(&x)
            .map(|plan| plan.compiled().clone())
    };
    let (busy, idle) = (plan(0)?, plan(1)?);
    for number in 2..3000 {
        plan(number)?;
        assert!(Arc::ptr_eq(&plan(0)?, &busy));
    }
    assert!(!Arc::ptr_eq(&plan(1)?, &idle));
    assert_eq!(crate::base::sync::lock(&device.runtime.programs).len(), super::KEPT.get());
    Ok(())
}
