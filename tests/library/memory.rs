//! Memory stays flat, and running out of it is an error. The host's is counted for each thread, and
//! every buffer of a device has a part there.
//!
//! `WARPTILE_STRESS=cuda`, `wgpu` or `cpu` makes 100,000 calls on that backend. Other tests would
//! disturb the count of a card's memory, so run these alone, on one thread.

use std::{
    alloc::{self, GlobalAlloc, System},
    cell::Cell,
    env, ptr,
};

use warptile::{
    BackendKind, Device, ErrorKind::OutOfMemory, Gemm, Layout, Result, SplitK, Tensor, acc,
};

use crate::{cpu, errors::assert_refused, tensor, testing::need, values};

thread_local! {
    /// The bytes that this thread has allocated and not freed.
    static HELD: Cell<isize> = const { Cell::new(0) };
    static LARGEST_ALLOWED: Cell<usize> = const { Cell::new(usize::MAX) };
}

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: every block comes from the system's allocator and goes back to it. The counters are
// constant-initialised and have no destructors, so reaching them neither allocates nor panics.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: alloc::Layout) -> *mut u8 {
        if layout.size() > LARGEST_ALLOWED.get() {
            return ptr::null_mut();
        }
        // SAFETY: the caller's promises are those that `System` needs.
        let block = unsafe { System.alloc(layout) };
        count(if block.is_null() { 0 } else { layout.size() as isize });
        block
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: alloc::Layout) {
        count(-(layout.size() as isize));
        // SAFETY: `alloc` got this block from `System`, with this layout.
        unsafe { System.dealloc(block, layout) }
    }
}

fn count(bytes: isize) {
    HELD.set(HELD.get().wrapping_add(bytes));
}

fn stressed() -> Option<Device> {
    let backend = env::var("WARPTILE_STRESS").ok()?.parse().unwrap();
    Some(Device::options().backend(backend).open().unwrap())
}

/// What CUDA's driver says is in use, by anyone.
fn used_on_cuda(device: &Device) -> isize {
    if device.info().backend != BackendKind::Cuda {
        return 0;
    }
    let context = cudarc::driver::CudaContext::new(device.info().index).unwrap();
    let (free, total) = context.mem_get_info().unwrap();
    (total - free) as isize
}

/// Runs products of `calls` different sizes, each into a new tensor. The device remembers 1024
/// plans, so each quarter of the calls should be at least that many.
fn assert_flat(device: &Device, calls: usize) -> Result<()> {
    let on_gpu = device.info().backend != BackendKind::Cpu;
    // A prime step visits every size once, and gives each quarter the same mix of them.
    let digits = |index: usize| [index % 16, index / 16 % 16, index / 256];
    let size = |call: usize| match digits(call * 7919 % calls) {
        [m, n, k] if on_gpu => [m + 40, 4 * n + 40, 4 * k + 4],
        [m, n, k] => [m + 1, n + 1, k + 1],
    };
    let ones = tensor::<f32>(device, [1 << 18], &vec![1.; 1 << 18]);
    let product = |call| -> Result<_> {
        let [m, n, k] = size(call);
        let [a, b] = [m, n].map(|rows| ones.view_as(Layout::row_major([rows, k])));
        Ok((Gemm::new(a?, b?.t()), Tensor::<f32>::zeros(device, [m, n])?))
    };
    // Compiled kernels are kept, and are few. These must not count as growth.
    for call in (0..calls).filter(|_| on_gpu) {
        product(call).and_then(|(gemm, d)| gemm.plan(&d))?;
    }

    let (mut peaks, mut most) = (vec![], isize::MIN);
    for call in 0..calls {
        let (gemm, mut d) = product(call)?;
        gemm.run(&mut d)?;
        if call % 32 == 31 {
            assert!(values(&d).iter().all(|&sum| sum == size(call)[2] as f64));
            // Only now is nothing in flight.
            most = most.max(HELD.get());
        }
        if (call + 1) % (calls / 4) == 0 {
            peaks.push([most, used_on_cuda(device)]);
            most = isize::MIN;
        }
    }
    println!("the most bytes in each quarter, on the host and on a CUDA card: {peaks:?}");
    let [host, card] = [0, 1].map(|i| peaks[3][i] - peaks[1][i]);
    // The least that an allocation can leak over half the calls, and a few of the driver's pages.
    assert!(host < 8 * calls as isize && card <= 16 << 20, "grew by {host} and {card} bytes");
    Ok(())
}

#[test]
fn changing_sizes_leave_memory_flat() -> Result<()> {
    if let Some(device) = stressed() {
        return assert_flat(&device, 102_400);
    }
    assert_flat(&cpu(), 20_480)?;
    let wgpu = Device::options().backend(BackendKind::Wgpu).cooperative_matrices(false).open();
    need("lavapipe", "flat memory on wgpu", wgpu).map_or(Ok(()), |wgpu| assert_flat(&wgpu, 4096))
}

/// What the host holds after `second` calls of `step` beyond what it did after `first`.
fn growth([first, second]: [usize; 2], mut step: impl FnMut(usize) -> Result<()>) -> Result<isize> {
    (0..first).try_for_each(&mut step)?;
    let before = HELD.get();
    (first..second).try_for_each(step).map(|()| HELD.get() - before)
}

#[test]
fn ever_new_epilogues_leave_memory_flat() -> Result<()> {
    let x = Tensor::<f32>::zeros(&cpu(), [1])?;
    let plan = |number: usize| {
        let step = |x: warptile::Expr<'static>, bit: u32| {
            if number >> bit & 1 == 0 { -x } else { x.abs() }
        };
        Gemm::new(&x, &x).epilogue((0..13).fold(acc(), step)).plan(&x).map(drop)
    };
    // The tables may still double.
    assert!(growth([2048, 8192], plan)? < 256 << 10);
    Ok(())
}

#[test]
fn launches_that_never_run_leave_memory_flat() -> Result<()> {
    let wgpu = Device::options().backend(BackendKind::Wgpu).cooperative_matrices(false).open();
    let Some(device) = need("lavapipe", "dropped launches", wgpu) else { return Ok(()) };
    let (x, mut d) = (Tensor::<f32>::zeros(&device, [1])?, Tensor::<f32>::zeros(&device, [1])?);
    let plan = Gemm::new(&x, &x).plan(&d)?;
    let grown = growth([2000, 12_000], |_| plan.bind(Gemm::new(&x, &x), &mut d).map(drop))?;
    assert!(grown < 1 << 20, "{grown} bytes");
    Ok(())
}

#[test]
fn ever_larger_workspaces_do_not_pile_up() -> Result<()> {
    let device = cpu();
    let (x, mut d) =
        (Tensor::<f32>::zeros(&device, [1])?, Tensor::<f32>::zeros(&device, [320, 128])?);
    let (mut launches, mut largest) = (vec![], 0);
    let grown = growth([0, 319], |step| {
        let [a, b] = [step + 2, 128].map(|rows| x.view().broadcast([rows, 4096]));
        let (gemm, d) =
            (Gemm::new(a?, b?.t()).split_k(SplitK::Parallel(16)), d.view_mut().rows(..step + 2)?);
        let plan = gemm.plan(&d)?;
        largest = plan.workspace_bytes() as isize;
        plan.bind(gemm, d).map(|launch| launches.push(launch))
    })?;
    assert!(largest == 5 << 19 && grown < 6 * largest, "{grown} bytes for {largest}");
    Ok(())
}

/// A product that needs a workspace of 4 MiB, beside 256 KiB for D.
fn in_many_slices(device: &Device) -> Result<()> {
    let (x, mut d) = (Tensor::from_slice(device, [1], &[1f32])?, Tensor::zeros(device, [256; 2])?);
    let a = x.view().broadcast([256, 4096])?;
    Gemm::new(a, a.t()).split_k(SplitK::Parallel(16)).run(&mut d)?;
    assert!(d.to_vec()?.iter().all(|sum: &f32| *sum == 4096.));
    Ok(())
}

#[test]
fn lack_of_host_memory_is_an_error_and_the_device_lives_on() -> Result<()> {
    let (device, bytes) = (cpu(), vec![0; 4 << 20]);
    let large = Tensor::<u8>::from_packed(&device, [2048, 2048], &bytes)?;
    LARGEST_ALLOWED.set(2 << 20);
    let outcomes = [
        Tensor::<u8>::zeros(&device, [4 << 20]).map(drop),
        Tensor::from_slice(&device, [4 << 20], &bytes).map(drop),
        large.to_vec().map(drop),
        large.t().to_packed().map(drop),
        large.view().rows(..256)?.to_f64_vec().map(drop),
        large.view().to_tensor::<f32>().map(drop),
        in_many_slices(&device),
    ];
    LARGEST_ALLOWED.set(usize::MAX);
    outcomes.into_iter().for_each(|outcome| assert_refused(outcome, OutOfMemory, "bytes"));
    in_many_slices(&device)
}

#[test]
fn a_product_on_the_cpu_fails_cleanly_at_any_of_its_allocations() -> Result<()> {
    let device = cpu();
    let (x, mut d) = (
        tensor::<f64>(&device, [64, 256], &[1.; 1 << 14]),
        Tensor::<f64>::zeros(&device, [64, 64])?,
    );
    let launch = Gemm::new(&x, x.t()).plan(&d)?.bind(Gemm::new(&x, x.t()), &mut d)?;
    for kib in [16, 64, 200] {
        LARGEST_ALLOWED.set(kib << 10);
        let outcome = launch.run();
        LARGEST_ALLOWED.set(usize::MAX);
        assert_refused(outcome, OutOfMemory, "bytes");
    }
    launch.run().map(|()| assert_eq!(values(&d), [256.; 4096]))
}

#[test]
#[ignore = "fills the GPU that WARPTILE_STRESS names"]
fn a_full_gpu_is_an_error_and_the_device_lives_on() -> Result<()> {
    let device = stressed().expect("WARPTILE_STRESS is cuda or wgpu");
    let is_gpu = device.info().backend != BackendKind::Cpu && !device.info().software;
    assert!(is_gpu, "{device:?} would fill the host's memory");
    in_many_slices(&device)?;
    let mut hoard = vec![];
    for bytes in [1 << 30, 1 << 24, 1 << 20] {
        let full = loop {
            match Tensor::<u8>::zeros(&device, [bytes]) {
                Ok(tensor) => hoard.push(tensor),
                Err(why) => break why,
            }
        };
        assert_eq!(full.kind(), OutOfMemory, "{full}");
    }
    println!("{device:?} is full, with {} tensors", hoard.len());
    in_many_slices(&device).unwrap_or_else(|why| assert_eq!(why.kind(), OutOfMemory, "{why}"));
    drop(hoard);
    device.wait()?;
    in_many_slices(&device)
}

#[test]
#[cfg(target_os = "linux")]
#[ignore = "needs the GPU that WARPTILE_STRESS names"]
fn the_host_does_not_run_far_ahead() -> Result<()> {
    let resident_kib = || -> usize {
        let status = std::fs::read_to_string("/proc/self/status").unwrap();
        status.split("VmRSS:").nth(1).unwrap().split_whitespace().next().unwrap().parse().unwrap()
    };
    let device = stressed().expect("WARPTILE_STRESS is cuda or wgpu");
    let zeros = || Tensor::<warptile::f16>::zeros(&device, [4096; 2]);
    let (x, mut d) = (zeros()?, zeros()?);
    let launch = Gemm::new(&x, x.t()).plan(&d)?.bind(Gemm::new(&x, x.t()), &mut d)?;
    launch.run().and_then(|()| device.wait())?;
    let before = resident_kib();
    (0..12_000).try_for_each(|_| launch.run())?;
    let grown = resident_kib().saturating_sub(before) >> 10;
    println!("12,000 launches with no wait grew the process by {grown} MiB");
    assert!(grown < 128);
    device.wait()
}
