//! What is missing, runs out, or goes away.

use std::thread;

use warptile::{BackendKind, Device, ErrorKind::*, Family, Gemm, SplitK, Tensor};

use crate::{assert_refused, cuda, mock, multiply, open, operands};

#[test]
fn a_driver_without_nvrtc_is_passed_over_with_the_reason() {
    mock::run(|| {
        assert_eq!(Device::open()?.info().name, "Mock");
        mock::without_nvrtc(|| {
            let device = Device::open()?;
            let (backend, why) = device.passed_over()[0].clone();
            assert!(backend == BackendKind::Cuda && device.info().backend != backend);
            assert_refused(Err::<(), _>(why), Unavailable, "WARPTILE_NVRTC is");
            assert_refused(cuda().open(), Unavailable, "WARPTILE_NVRTC is");
            assert!(Device::list(backend)?[0].driver.contains("only with precompiled kernels"));
            Ok(())
        })
    });
}

#[test]
fn a_card_that_gets_a_known_product_wrong_is_passed_over() {
    mock::run(|| {
        mock::set("MOCK_ERROR", 1);
        let (backend, why) = Device::open()?.passed_over()[0].clone();
        assert_eq!(backend, BackendKind::Cuda);
        assert_refused(Err::<(), _>(why), Unavailable, "Mock fails a small known product: it gave");
        Ok(())
    });
}

#[test]
fn a_turing_card_whose_tensor_cores_are_slow_does_without() {
    mock::run(|| {
        for (milliseconds, family) in
            [(3, Family::Sm75), (11, Family::Sm75), (30, Family::CudaSimt)]
        {
            mock::set("MOCK_SM75_MS", milliseconds);
            assert_eq!(multiply(&cuda().open()?, [1024; 3])?.kernel().family(), family);
        }
        Ok(())
    });
}

#[test]
fn an_old_driver_or_card_is_named() {
    mock::run(|| {
        mock::set("MOCK_ARCH", 35);
        assert_refused(cuda().open(), Unavailable, "cannot compile for sm_35");
        mock::set("MOCK_CUDA", 11080);
        assert_refused(cuda().open(), Unavailable, "only CUDA 11.8");
        Ok(())
    });
}

#[test]
fn hopper_mixes_signs_only_with_an_nvrtc_that_can() {
    mock::run(|| {
        mock::set("MOCK_ARCH", 90);
        for (minor, family) in [(3, Family::Sm80), (4, Family::Sm90)] {
            mock::set("MOCK_NVRTC_MINOR", minor);
            for device in [cuda().open()?, cuda().compile_only(90, "kernels").open()?] {
                let x = Tensor::<u8>::zeros(&device, [512, 512])?;
                let w = Tensor::<i8>::zeros(&device, [512, 512])?;
                assert_eq!(Gemm::new(&x, w.t()).plan(&x)?.kernel().family(), family);
                assert_eq!(Gemm::new(&w, w.t()).plan(&x)?.kernel().family(), Family::Sm90);
            }
        }
        Ok(())
    });
}

/// With the driver's memory pools, and on a card that has none.
fn with_both_allocators(test: fn(&Device) -> warptile::Result<()>) {
    mock::run(|| {
        [1, 0].into_iter().try_for_each(|pools| {
            mock::set("MOCK_POOLS", pools);
            test(&open()?)
        })
    });
}

#[test]
fn a_device_that_ran_out_of_memory_still_works() {
    with_both_allocators(|device| {
        mock::set("MOCK_MIB", 8);
        let kept = Tensor::from_slice(device, [3], &[1f32, 2., 3.])?;
        let large = Tensor::<u8>::zeros(device, [6 << 20])?;
        assert_refused(Tensor::<u8>::zeros(device, [6 << 20]), OutOfMemory, "6291456 bytes");
        // The pool has the memory back only once the stream has come to the free.
        drop(large);
        drop(Tensor::<u8>::zeros(device, [6 << 20])?);
        multiply(device, [64; 3])?;
        assert_eq!(kept.to_vec()?, [1., 2., 3.]);
        Ok(())
    });
}

#[test]
fn a_product_with_no_room_for_its_workspace_takes_a_slower_kernel() {
    with_both_allocators(|device| {
        mock::set("MOCK_MIB", 7);
        let [x, w, mut y] = operands(device, [1023; 3])?;
        let gemm = Gemm::new(&x, w.t());
        assert_refused(gemm.plan(&y)?.bind(&gemm, &mut y), OutOfMemory, "no room for a workspace");
        gemm.run(&mut y)?;
        assert!(mock::journal().last().unwrap().starts_with("launch cuda-simt"));
        Ok(())
    });
}

#[test]
fn memory_outlives_the_launches_that_are_queued_on_it() {
    with_both_allocators(|device| {
        let [x, w, mut y] = operands(device, [64, 64, 512])?;
        // Each larger workspace replaces one that a queued launch uses.
        for slices in [2, 4, 8] {
            Gemm::new(&x, w.t()).split_k(SplitK::Parallel(slices)).run(&mut y)?;
        }
        drop((x, w, y));
        device.wait()?;
        assert_eq!(mock::verbs().iter().filter(|&verb| verb == "run").count(), 6);
        Ok(())
    });
}

#[test]
fn threads_do_not_come_between_the_kernels_of_a_launch() {
    mock::run(|| {
        let device = open()?;
        let work = || {
            let [x, w, mut y] = operands(&device, [64, 64, 512])?;
            let gemm = Gemm::new(&x, w.t()).split_k(SplitK::Parallel(2));
            (0..200).try_for_each(|_| gemm.run(&mut y))
        };
        thread::scope(|scope| (0..8).for_each(|_| _ = scope.spawn(|| work().unwrap())));
        let journal = mock::journal();
        let launches = journal.iter().filter(|line| line.starts_with("launch"));
        let reduces: Vec<_> = launches.map(|line| line.starts_with("launch reduce")).collect();
        assert_eq!(reduces, [false, true].repeat(8 * 200));
        assert_eq!(journal.iter().filter(|line| line.starts_with("compile")).count(), 2);
        Ok(())
    });
}

#[test]
fn a_lost_device_is_an_error_from_every_call() {
    mock::run(|| {
        let device = cuda().open()?;
        let [x, w, mut y] = operands(&device, [64; 3])?;
        let gemm = Gemm::new(&x, w.t());
        let launch = gemm.plan(&y)?.bind(&gemm, &mut y)?;
        launch.run()?;

        mock::set("MOCK_LOST", 1);
        let outcomes = [
            device.wait(),
            launch.run(),
            gemm.run(&mut y),
            gemm.clone().beta(1.0).run(&mut y),
            gemm.tune(&y).map(drop),
            y.to_vec().map(drop),
            Tensor::<f32>::zeros(&device, [1]).map(drop),
            cuda().open().map(drop),
        ];
        outcomes.into_iter().for_each(|x| assert_refused(x, DeviceLost, "only in a new process"));
        Ok(())
    });
}
