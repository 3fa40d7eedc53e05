//! A real device, made to behave like ones that are not at hand.

use wgpu::{
    BufferUsages,
    util::{BufferInitDescriptor, DeviceExt},
};

use super::{Wgpu, commands::within_budget, probe};
use crate::{
    Device, ElementType, ErrorKind, Family, Gemm, Tensor,
    backend::{Dispatch, Options},
    caps::{Api, WgslCaps},
    f16,
    interop::wgpu as interop,
    testing::need,
    verify::{Suite, altered::altered},
};

fn open(tool: &str, what: &str) -> Option<Wgpu> {
    let options = Options { allow_software: true, ..Options::default() };
    let backend = pollster::block_on(Wgpu::open(&options)).and_then(|backend| {
        let has_matrices = backend.caps.wgsl().is_some_and(|wgsl| !wgsl.cooperative.is_empty());
        crate::error::ensure!(has_matrices || tool != "coop", NotSupported, "no matrices");
        Ok(backend)
    });
    need(tool, what, backend)
}

fn wgsl(backend: &mut Wgpu) -> &mut WgslCaps {
    let Api::Wgsl(wgsl) = &mut backend.caps.api else { panic!("not a wgpu device") };
    wgsl
}

fn assert_conforms(backend: Wgpu, suite: Suite) {
    let device = Device::new(Box::new(backend), Some(Family::WgslCoop), vec![]);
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
    let device = Device::new(Box::new(backend), Some(Family::WgslSimt), vec![]);
    let ones = Tensor::from_slice(&device, [200, 200], &[1f32; 40_000]).unwrap();
    let mut d = Tensor::<f32>::zeros(&device, [200, 200]).unwrap();
    let gemm = Gemm::new(&ones, &ones).bias(&ones);
    let (_, queue) = interop::device(&device).unwrap();
    // wgpu numbers its submissions, but only prints the number.
    let count = || format!("{:?}", queue.submit([])).replace(|c: char| !c.is_ascii_digit(), "");
    let launch = gemm.plan(&d).unwrap().bind(&gemm, &mut d).unwrap();
    let (before, (), after) = (count(), launch.run().unwrap(), count());
    let [before, after] = [before, after].map(|number| number.parse::<usize>().unwrap());
    assert!(after - before > (200usize * 200 * 200).div_ceil(1 << 21));
    assert_eq!(d.to_vec().unwrap(), [201.0; 40_000]);
}

#[test]
fn a_lost_device_is_an_error() {
    let Some(backend) = open("lavapipe", "losing a wgpu device") else { return };
    let panic = backend.context.guard("testing", || panic!("as wgpu does"));
    assert_eq!(panic.map_err(|why| why.kind()), Err::<(), _>(ErrorKind::Internal));

    let raw = backend.context.device.clone();
    let device = Device::new(Box::new(backend), None, vec![]);
    let x = Tensor::<f32>::zeros(&device, [4, 4]).unwrap();
    raw.destroy();
    assert_eq!(device.wait().unwrap_err().kind(), ErrorKind::DeviceLost);
    assert_eq!(x.to_vec().unwrap_err().kind(), ErrorKind::DeviceLost);
}

#[test]
fn inputs_are_copied_where_bindings_may_not_overlap() {
    let Some(backend) = open("lavapipe", "a browser's rule for bindings") else { return };
    let device = Device::new(Box::new(Wgpu { binds_overlaps: false, ..backend }), None, vec![]);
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
    assert_conforms(backend, Suite::quick().kernels("sweep").shard(1, 7));
}

#[test]
fn matrices_load_from_scalars_as_on_metal() {
    let Some(mut backend) = open("coop", "wgsl-coop on scalar workgroup memory") else { return };
    wgsl(&mut backend).spirv = false;
    assert_conforms(backend, Suite::quick().kernels("sweep").shard(2, 7));
}

#[test]
fn matrices_that_give_wrong_answers_are_dropped() {
    let Some(mut backend) = open("coop", "the test of cooperative matrices") else { return };
    // With half the threads that it should have, a workgroup lacks half its subgroups.
    let sizes = wgsl(&mut backend).subgroup_sizes.as_mut().unwrap();
    *sizes = [sizes[0] / 2; 2];
    backend.caps = probe::proven(&backend);

    let device = Device::new(Box::new(backend), None, vec![]);
    let x = Tensor::zeros_of(&device, ElementType::F16, [64, 64]).unwrap();
    assert_eq!(Gemm::new(&x, &x).plan(&x).unwrap().kernel().family(), Family::WgslSimt);
}

#[test]
fn halves_are_rounded_alike_by_integers_and_by_the_device() {
    for wanted in [false, true] {
        let Some(mut backend) = open("lavapipe", "both ways to round to f16") else { return };
        wgsl(&mut backend).packs_halves &= wanted;
        let device = Device::new(Box::new(backend), None, vec![]);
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
fn a_device_s_own_rounding_is_not_used_if_it_is_wrong() {
    let Some(mut backend) = open("lavapipe", "the test of rounding to f16") else { return };
    wgsl(&mut backend).packs_halves = true;
    wgsl(&mut backend).cooperative.clear();
    let (caps, device) = (backend.caps.clone(), Device::new(Box::new(backend), None, vec![]));
    let skip_a_run = |dispatches: &mut Vec<Dispatch>| {
        dispatches[0].params.sizes[1] -= 4;
        Ok(())
    };
    let faulty = altered(&device, caps, Box::new(skip_a_run));
    assert!(!probe::proven(faulty.backend()).wgsl().unwrap().packs_halves);
}
