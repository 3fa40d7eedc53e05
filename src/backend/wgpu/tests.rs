//! A real device, made to behave like ones that are not at hand.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering::Relaxed},
};

use wgpu::{
    BufferUsages,
    util::{BufferInitDescriptor, DeviceExt},
};

use super::{Wgpu, commands::within_budget, context::STRIDE};
use crate::{
    Device, ElementType, ErrorKind, Family, Gemm, Graph, Launch, Tensor, TopK,
    api::interop::wgpu as interop,
    backend::{Dispatch, Options, probe},
    base::caps::{Api, WgslCaps},
    codegen::interface::{Role, Word},
    f16,
    testing::{need, part},
    tools::verify::{Suite, altered::altered},
};

fn open(tool: &str, what: &str) -> Option<Wgpu> {
    let options = Options { allow_software: true, ..Options::default() };
    let backend = pollster::block_on(Wgpu::open(&options)).and_then(|backend| {
        let has_matrices = backend.caps.wgsl().is_some_and(|wgsl| !wgsl.cooperative.is_empty());
        crate::base::error::ensure!(has_matrices || tool != "coop", NotSupported, "no matrices");
        Ok(backend)
    });
    need(tool, what, backend)
}

fn wgsl(backend: &mut Wgpu) -> &mut WgslCaps {
    let Api::Wgsl(wgsl) = &mut backend.caps.api else { panic!("not a wgpu device") };
    wgsl
}

fn assert_conforms(backend: Wgpu, suite: Suite) {
    let device = Device::new(Box::new(backend), Some(Family::WgslCoop));
    let report = suite.run(&device, |_, _| ()).unwrap();
    assert!(report.passed() && report.cases(Family::WgslCoop) > 0, "{report}");
}

#[test]
fn submissions_keep_to_their_budget() {
    let runs = within_budget(&[4, 4, 3, 20, 0, 1], 10, |&work| work);
    assert_eq!(runs, [&[4, 4][..], &[3], &[20], &[0, 1]]);
}

#[test]
fn a_long_product_is_right_in_many_submissions() {
    let Some(mut backend) = open("lavapipe", "a product in many submissions") else { return };
    backend.caps.submission_work = 1 << 21;
    let device = Device::new(Box::new(backend), Some(Family::WgslSimt));
    let ones = Tensor::from_slice(&device, [200, 200], &[1f32; 40_000]).unwrap();
    let mut d = Tensor::<f32>::zeros(&device, [200, 200]).unwrap();
    let gemm = Gemm::new(&ones, &ones).bias(&ones);
    assert!(submissions(&gemm.bind(&mut d).unwrap()) >= (200usize * 200 * 200).div_ceil(1 << 21));
    assert_eq!(d.to_vec().unwrap(), [201.0; 40_000]);
}

#[test]
fn so_is_a_long_top_k_and_a_short_graph_takes_one() {
    let Some(mut backend) = open("lavapipe", "top-k in many submissions") else { return };
    (backend.caps.submission_work, backend.caps.processors) = (1 << 21, 1);
    let device = Device::new(Box::new(backend), None);
    for rows in [1, 4] {
        let (x, length): (Vec<i32>, i32) = ((0..1 << 17).collect(), (1 << 17) / rows as i32);
        let x = Tensor::from_slice(&device, [rows, length as usize], &x).unwrap();
        let [mut best, mut at] =
            [(); 2].map(|()| Tensor::<i32>::zeros(&device, [rows, 3]).unwrap());
        assert!(submissions(&TopK::new(&x, 3).bind(&mut best, &mut at).unwrap()) >= 3);
        assert_eq!(at.to_vec().unwrap(), [length - 1, length - 2, length - 3].repeat(rows));

        let graph =
            Graph::new(&device, [0, 1].map(|x| at.view_mut().bind_fill(x).unwrap())).unwrap();
        assert_eq!([(); 2].map(|()| submissions(&graph)), [1; 2]);
    }
}

/// Runs `launch`, and counts them.
fn submissions(launch: &Launch) -> usize {
    let (_, queue) = interop::device(&launch.device).unwrap();
    // wgpu numbers its submissions, but only prints the number.
    let count = || format!("{:?}", queue.submit([])).replace(|c: char| !c.is_ascii_digit(), "");
    let (before, (), after) = (count(), launch.run().unwrap(), count());
    after.parse::<usize>().unwrap() - before.parse::<usize>().unwrap() - 1
}

#[test]
fn the_host_does_not_run_far_ahead() {
    let Some(backend) = open("lavapipe", "holding the host back") else { return };
    let device = Device::new(Box::new(backend), Some(Family::WgslSimt));
    let [x, mut d] = [(); 2].map(|()| Tensor::<f32>::zeros(&device, [128, 128]).unwrap());
    let gemm = Gemm::new(&x, x.t());
    let launch = gemm.plan(&d).unwrap().bind(&gemm, &mut d).unwrap();
    let ((_, queue), done) = (interop::device(&device).unwrap(), Arc::new(AtomicU64::new(0)));
    for launched in 1..=6 * STRIDE {
        launch.run().unwrap();
        let counter = done.clone();
        queue.on_submitted_work_done(move || _ = counter.fetch_add(1, Relaxed));
        let ahead = launched - done.load(Relaxed);
        assert!(ahead <= 2 * STRIDE, "{ahead} launches are waiting");
    }
}

#[test]
fn a_lost_device_is_an_error() {
    let Some(backend) = open("lavapipe", "losing a wgpu device") else { return };
    let panic = backend.context.guard("testing", || panic!("as wgpu does"));
    assert_eq!(panic.map_err(|why| why.kind()), Err::<(), _>(ErrorKind::Internal));

    let raw = backend.context.device.clone();
    let device = Device::new(Box::new(backend), None);
    let x = Tensor::<f32>::zeros(&device, [4, 4]).unwrap();
    raw.destroy();
    assert_eq!(device.wait().unwrap_err().kind(), ErrorKind::DeviceLost);
    assert_eq!(x.to_vec().unwrap_err().kind(), ErrorKind::DeviceLost);
}

#[test]
fn inputs_are_copied_where_bindings_may_not_overlap() {
    let Some(backend) = open("lavapipe", "a browser's rule for bindings") else { return };
    let device = Device::new(Box::new(Wgpu { binds_overlaps: false, ..backend }), None);
    let (gpu, _) = interop::device(&device).unwrap();
    let multiply = |usage, starts: [usize; 3]| {
        let contents = bytemuck::cast_slice(&[1f32; 4096]);
        let arena = gpu.create_buffer_init(&BufferInitDescriptor { label: None, contents, usage });
        let [mut a, b, mut d] =
            starts.map(|start| interop::wrap::<f32>(&device, &arena, start, [20, 20]).unwrap());
        let gemm = Gemm::new(&a, &b);
        let launch = gemm.plan(&d)?.bind(gemm, &mut d)?;
        // The copies belong to each run, not to binding.
        a.write(&[2.0; 400])?;
        launch.run()?;
        d.to_vec()
    };
    let (storage, copied) = (BufferUsages::STORAGE, BufferUsages::STORAGE | BufferUsages::COPY_SRC);
    assert_eq!(multiply(storage, [0, 1024, 2048]).unwrap(), [40.0; 400]);
    assert_eq!(multiply(copied, [1, 801, 401]).unwrap(), [40.0; 400]);
    assert_eq!(multiply(copied, [0, 0, 2048]).unwrap(), [80.0; 400]);
    assert!(multiply(storage, [1, 801, 401]).unwrap_err().to_string().contains("COPY_SRC"));
}

#[test]
fn subgroups_may_come_out_smaller_than_planned() {
    let Some(mut backend) = open("coop", "wgsl-coop with surplus subgroups") else { return };
    wgsl(&mut backend).subgroup_sizes.as_mut().unwrap()[1] *= 2;
    assert_conforms(backend, part(Suite::quick().kernels("sweep/wgsl-coop_32"), 5));
}

#[test]
fn matrices_that_give_wrong_answers_are_dropped() {
    let Some(mut backend) = open("coop", "the test of cooperative matrices") else { return };
    // With half the threads that it should have, a workgroup lacks half its subgroups.
    let sizes = wgsl(&mut backend).subgroup_sizes.as_mut().unwrap();
    *sizes = [sizes[0] / 2; 2];
    let backend = pollster::block_on(backend.proven()).unwrap();

    let device = Device::new(Box::new(backend), None);
    let x = Tensor::zeros_of(&device, ElementType::F16, [64, 64]).unwrap();
    assert_eq!(Gemm::new(&x, &x).plan(&x).unwrap().kernel().family(), Family::WgslSimt);
}

#[test]
fn halves_are_rounded_alike_by_integers_and_by_the_device() {
    for wanted in [false, true] {
        let Some(mut backend) = open("lavapipe", "both ways to round to f16") else { return };
        wgsl(&mut backend).packs_halves &= wanted;
        let device = Device::new(Box::new(backend), None);
        // The tie above each f16 from 0 to the greatest, with its neighbours.
        let ties = (0..0x7c00).map(|bits| f16::from_bits(bits).to_f32());
        let ties =
            ties.map(|low| low + 2f32.powi(low.max(2f32.powi(-14)).log2().floor() as i32 - 11));
        let values: Vec<_> =
            ties.flat_map(|tie| [tie.next_down(), tie, tie.next_up(), -tie]).collect();
        let wide = Tensor::from_slice(&device, [values.len()], &values).unwrap();
        let halves = wide.view().to_tensor::<f16>().unwrap().to_vec().unwrap();
        let right = values.iter().map(|&value| f16::from_f32(value).to_bits());
        assert!(halves.iter().map(|half| half.to_bits()).eq(right), "{wanted}");
    }
}

#[test]
fn halves_are_widened_alike_by_integers_and_by_the_device() {
    for wanted in [false, true] {
        let Some(mut backend) = open("lavapipe", "both ways to widen f16") else { return };
        wgsl(&mut backend).unpacks_halves &= wanted;
        let device = Device::new(Box::new(backend), None);
        let all: Vec<_> = (0..=u16::MAX).map(f16::from_bits).collect();
        let halves = Tensor::from_slice(&device, [all.len()], &all).unwrap();
        let wide = halves.view().to_tensor::<f32>().unwrap().to_vec().unwrap();
        let bits = |value: f32| (!value.is_nan()).then(|| value.to_bits());
        assert!(wide.into_iter().map(bits).eq(all.iter().map(|x| bits(x.to_f32()))), "{wanted}");
    }
}

/// What the probes make of a device whose dispatches `fault` spoils.
fn probed(what: &str, fault: fn(&mut Dispatch)) -> Option<crate::Result<WgslCaps>> {
    let mut backend = open("lavapipe", what)?;
    let own = wgsl(&mut backend);
    (own.packs_halves, own.unpacks_halves, own.cooperative) = (true, true, vec![]);
    let (caps, device) = (backend.caps.clone(), Device::new(Box::new(backend), None));
    let edit = move |dispatches: &mut Vec<Dispatch>| {
        fault(&mut dispatches[0]);
        Ok(())
    };
    let faulty = altered(&device, caps, Box::new(edit));
    let proven = pollster::block_on(probe::proven(faulty.backend(), None));
    Some(proven.map(|caps| caps.wgsl().unwrap().clone()))
}

#[test]
fn a_device_s_own_conversions_are_not_used_if_they_are_wrong() {
    let skip_a_run = |dispatch: &mut Dispatch| {
        if dispatch.tensors.len() == 2 {
            dispatch.params.words[Word::N] -= 4;
        }
    };
    let Some(caps) = probed("the tests of converting f16", skip_a_run) else { return };
    assert!(caps.is_ok_and(|caps| !caps.packs_halves && !caps.unpacks_halves));
}

#[test]
fn a_device_that_cannot_multiply_is_refused() {
    let skip_a_tile = |dispatch: &mut Dispatch| dispatch.params.words[Word::K] /= 2;
    let Some(outcome) = probed("the known product", skip_a_tile) else { return };
    let why = outcome.unwrap_err();
    assert_eq!(why.kind(), ErrorKind::Unavailable);
    assert!(why.to_string().contains("fails a small known product: it gave"), "{why}");
}

/// One side is timed on no work at all, so that the winner does not depend on the machine.
#[test]
fn matrices_are_not_chosen_if_they_lose_a_race() {
    let Some(mut backend) = open("coop", "timing cooperative matrices") else { return };
    backend.caps.processors = if backend.info.software { 4 } else { 128 };
    wgsl(&mut backend).cooperative.retain(|matrix| matrix.ty == ElementType::F16);
    let (caps, device) = (backend.caps.clone(), Device::new(Box::new(backend), None));
    for (idle, imitates) in [(ElementType::F32, true), (ElementType::F16, false)] {
        let edit = move |dispatches: &mut Vec<Dispatch>| {
            if dispatches[0].params.words[Word::Batches] > 1
                && dispatches[0].tensor(Role::A).ty == idle
            {
                (dispatches[0].grid, dispatches[0].params.words[Word::K]) = ([1; 3], 0);
            }
            Ok(())
        };
        let rigged = altered(&device, caps.clone(), Box::new(edit));
        let caps =
            pollster::block_on(probe::proven(rigged.backend(), Some(Family::WgslCoop))).unwrap();
        assert_eq!(caps.imitates_tensor_cores, imitates);
        assert!(!caps.wgsl().unwrap().cooperative.is_empty(), "they can still be asked for");
    }
}
