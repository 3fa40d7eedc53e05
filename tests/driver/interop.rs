//! A caller's stream and pointers.

use std::ptr::{null_mut, without_provenance_mut};

use cudarc::driver::sys;
use warptile::{
    Device, ErrorKind::*, Gemm, Graph, Result, SplitK, Tensor, f16, interop::cuda as interop,
};

use crate::{assert_refused, cuda, mock, operands};

const ARENA_BYTES: u64 = 1 << 20;

/// Gives `test` a device on a stream of the caller's, the stream, and the caller's one allocation.
fn as_guest(test: fn(Device, sys::CUstream, u64) -> Result<()>) {
    mock::run(|| {
        let (mut context, mut stream, mut arena) = (null_mut(), null_mut(), 0);
        // SAFETY: the stream and the arena outlive the test, which leaves no context current.
        unsafe {
            sys::cuDevicePrimaryCtxRetain(&mut context, 0);
            sys::cuCtxPushCurrent_v2(context);
            sys::cuStreamCreate(&mut stream, 0);
            sys::cuMemAlloc_v2(&mut arena, ARENA_BYTES as usize);
            sys::cuCtxPopCurrent_v2(&mut context);
            test(interop::adopt(&Device::options(), stream.cast())?, stream, arena)?;
            // The mock objects if either is gone already.
            sys::cuCtxPushCurrent_v2(context);
            sys::cuStreamDestroy_v2(stream);
            sys::cuMemFree_v2(arena);
            sys::cuCtxPopCurrent_v2(&mut context);
            sys::cuDevicePrimaryCtxRelease_v2(0);
        }
        Ok(())
    });
}

fn wrap(device: &Device, pointer: u64, shape: [usize; 2]) -> Result<Tensor<f16>> {
    // SAFETY: the arena outlives the test, and the mock follows no pointer.
    unsafe { interop::wrap(device, pointer, shape) }
}

/// What the driver sees while `work` is captured in a graph, and that is run and waited for.
fn capture(stream: sys::CUstream, work: impl FnOnce() -> Result<()>) -> Result<Vec<String>> {
    let (mut context, mut graph, mut executable) = (null_mut(), null_mut(), null_mut());
    // SAFETY: the stream is alive, and the pointers are to locals.
    unsafe {
        sys::cuStreamGetCtx(stream, &mut context);
        sys::cuCtxPushCurrent_v2(context);
        mock::journal();
        sys::cuStreamBeginCapture_v2(
            stream,
            sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_GLOBAL,
        );
        work()?;
        sys::cuStreamEndCapture(stream, &mut graph);
        sys::cuGraphInstantiateWithFlags(&mut executable, graph, 0);
        sys::cuGraphLaunch(executable, stream);
        sys::cuStreamSynchronize(stream);
        sys::cuGraphExecDestroy(executable);
        sys::cuGraphDestroy(graph);
        sys::cuCtxPopCurrent_v2(&mut context);
    }
    Ok(mock::verbs())
}

#[test]
fn a_product_goes_on_the_callers_stream_with_the_callers_pointers() {
    as_guest(|device, stream, arena| {
        let [at_x, at_w, at_y] = [0, 8192, 16384 + 2].map(|offset| arena + offset);
        let [x, w, y] = [at_x, at_w, at_y].map(|pointer| wrap(&device, pointer, [64, 64]));
        let (x, w, mut y) = (x?, w?, y?);
        assert_eq!((interop::pointer(&y)?, interop::stream(&device)?), (at_y, stream.cast()));

        let gemm = Gemm::new(&x, w.t());
        let kernel = gemm.plan(&y)?.kernel();
        mock::journal();
        gemm.run(&mut y)?;
        let [launch] = &mock::journal()[..] else { panic!("it did more than launch") };
        assert!(launch.starts_with(&format!("launch {kernel}")), "{launch}");
        assert!(launch.ends_with(&format!("on {} with {at_x} {at_w}", stream.addr())), "{launch}");
        Ok(())
    });
}

#[test]
fn what_the_card_cannot_reach_is_not_wrapped() {
    as_guest(|device, _, arena| {
        let (end, host) = (arena + ARENA_BYTES, [f16::ZERO; 4]);
        wrap(&device, end - 8, [2, 2])?;
        wrap(&device, 0, [0, 2])?;
        assert_refused(wrap(&device, end - 6, [2, 2]), InvalidLayout, "ends 6 bytes after");
        assert_refused(wrap(&device, arena + 2, [usize::MAX; 2]), InvalidLayout, "ends");
        assert_refused(wrap(&device, arena + 1, [2, 2]), MisalignedOperand, "multiple of 2");
        for pointer in [0, host.as_ptr().addr() as u64, u64::MAX - 1] {
            assert_refused(wrap(&device, pointer, [2, 2]), InvalidProblem, "give a device pointer");
        }
        let cpu = Device::options().backend(warptile::BackendKind::Cpu).open()?;
        assert_refused(wrap(&cpu, arena, [2, 2]), InvalidProblem, "is no cuda GPU");
        Ok(())
    });
}

#[test]
fn d_may_touch_a_factor_but_not_overlap_it() {
    as_guest(|device, _, arena| {
        let (x, w) = (wrap(&device, arena + 512, [8, 8])?, wrap(&device, arena + 1024, [8, 8])?);
        let into = |offset| Gemm::new(&x, &w).run(&mut wrap(&device, arena + offset, [8, 8])?);
        into(512 - 128)?;
        into(512 + 128)?;
        assert_refused(into(512 - 126), InvalidLayout, "A overlaps D");
        assert_refused(into(1024 + 126), InvalidLayout, "B overlaps D");

        let own = Tensor::<f16>::zeros(&device, [8, 8])?;
        let mut alias = wrap(&device, interop::pointer(&own)?, [8, 8])?;
        assert_refused(Gemm::new(&own, &w).run(&mut alias), InvalidLayout, "A overlaps D");
        Ok(())
    });
}

#[test]
fn a_captured_launch_neither_allocates_nor_waits() {
    as_guest(|device, stream, _| {
        // Both factors are copied, and the slices are added up: four kernels, with workspace.
        let [x, w, mut y] = operands(&device, [255, 255, 511])?;
        let gemm = Gemm::new(&x, w.t()).split_k(SplitK::Parallel(2));
        let launch = gemm.plan(&y)?.bind(&gemm, &mut y)?;
        // The launch keeps its memory, even once the device has gone on to a larger workspace.
        gemm.split_k(SplitK::Parallel(4)).run(&mut y)?;
        drop((x, w, y));
        device.wait()?;
        let verbs = capture(stream, || launch.run())?;
        assert_eq!(verbs, [&["launch"; 4][..], &["run"; 4], &["wait"]].concat());
        Ok(())
    });
}

#[test]
fn what_would_void_a_capture_is_refused_or_put_off() {
    as_guest(|device, stream, _| {
        let [x, w, mut y] = operands(&device, [8; 3])?;
        let verbs = capture(stream, || {
            let allocated = Tensor::<f32>::zeros(&device, [1]).map(drop);
            for outcome in
                [allocated, device.wait(), x.to_vec().map(drop), y.write(&[f16::ONE; 64])]
            {
                assert_refused(outcome, NotSupported, "while the stream is being captured");
            }
            drop(w);
            Ok(())
        })?;
        assert_eq!(verbs, ["wait"]);
        device.wait()?;
        assert_eq!(mock::verbs(), ["free", "wait"]);
        Ok(())
    });
}

#[test]
fn the_default_stream_is_adopted_unless_it_is_per_thread() {
    mock::run(|| {
        // SAFETY: these are the handles of default streams.
        let adopt = |handle| unsafe { interop::adopt(&cuda(), without_provenance_mut(handle)) };
        assert_refused(adopt(2), NotSupported, "per-thread");
        crate::multiply(&adopt(0)?, [64; 3])?;
        assert!(mock::journal().iter().any(|line| line.contains(" on 0 with")));
        Ok(())
    });
}

#[test]
fn a_graph_is_one_launch_unless_the_caller_captures_or_records_it() {
    as_guest(|device, stream, _| {
        let [x, w, mut y] = operands(&device, [64; 3])?;
        let launches = [y.view_mut().bind_fill(1)?, Gemm::new(&x, w.t()).bind(&mut y)?];
        let graph = Graph::new(&device, launches)?;
        drop((x, w, y));
        device.wait()?;
        mock::journal();
        graph.run().and_then(|()| device.wait())?;
        assert_eq!(mock::verbs(), ["run", "run", "wait"]);

        let captured = [&["launch"; 2][..], &["run"; 2], &["wait"]].concat();
        assert_eq!(capture(stream, || graph.run())?, captured);
        // SAFETY: it is the device's own stream.
        assert_eq!(
            capture(stream, || unsafe { interop::record(&graph, stream.cast()) })?,
            captured
        );
        Ok(())
    });
}

#[test]
fn another_stream_is_ordered_with_the_devices_only_for_memory_that_they_share() {
    as_guest(|_, stream, arena| {
        let device = cuda().open()?;
        let [x, mut y] = [0, 8192].map(|at| wrap(&device, arena + at, [64, 64]).unwrap());
        let own = Tensor::<f16>::zeros(&device, [64, 64])?;
        let launches = [y.view_mut().bind_copy(&x)?, y.view_mut().bind_copy(&own)?];
        drop(own);
        device.wait()?;
        mock::journal();
        for launch in launches {
            // SAFETY: the device outlives the work, as it waits below.
            unsafe { interop::run_on(&launch, stream.cast()) }?;
        }
        device.wait()?;
        let verbs = ["launch", "delay", "launch", "delay", "free", "run", "run", "wait"];
        assert_eq!(mock::verbs(), verbs);
        Ok(())
    });
}
