//! The CPU backend beside the OpenBLAS that NumPy ships, which multiplies the same values in `f32`:
//!
//! ```sh
//! cargo bench --bench cpu -- SITE_PACKAGES/numpy.libs/libscipy_openblas64_*.so [FILTER]
//! ```

use std::{
    error::Error,
    thread::sleep,
    time::{Duration, Instant},
};

use libloading::Library;
use warptile::{
    Activation, BackendKind, Device, Dynamic, ElementType, ElementType::*, Gemm, Layout, Tensor,
};

type Result<T = ()> = std::result::Result<T, Box<dyn Error>>;

const ROUNDS: usize = 15;
const ROUND: Duration = Duration::from_millis(50);
/// OpenBLAS's idle threads spin for 2²⁸ cycles, and would take our cores.
const REST: Duration = Duration::from_millis(150);
/// A matrix that is streamed comes in enough copies to outlast any cache.
const STREAMED_BYTES: usize = 256 << 20;

const CUBE: [usize; 3] = [1024; 3];
const LAYER: [usize; 3] = [200, 1536, 384];
const VECTOR: [usize; 3] = [1, 4096, 4096];
#[rustfmt::skip]
const CASES: &[([usize; 3], ElementType)] = &[
    (CUBE, F32), (CUBE, F16), (CUBE, BF16), (CUBE, I8), (LAYER, F32),
    (VECTOR, F32), (VECTOR, F16), (VECTOR, BF16), (VECTOR, I8),
    ([8, 4096, 4096], F16), ([64, 2048, 2048], F32), ([333, 777, 555], F32), ([128; 3], F32),
];

fn main() -> Result {
    let mut words = std::env::args().skip(1).filter(|word| word != "--bench");
    let Some(path) = words.next() else {
        println!("NOT RUN: give the path of NumPy's libscipy_openblas64_");
        return Ok(());
    };
    let (peer, filter) = (OpenBlas::open(&path)?, words.next().unwrap_or_default());
    let device = Device::options().backend(BackendKind::Cpu).open()?;
    println!("{}", device.info());
    println!("{:<28}{:>11}{:>11}{:>7}{:>15}", "", "OpenBLAS", "warptile", "ratio", "bias and GELU");
    for (&(sizes @ [m, n, k], ty), by_rows) in CASES.iter().flat_map(|x| [(x, true), (x, false)]) {
        let name = format!("{m}x{n}x{k} {ty}, B {}", if by_rows { "row" } else { "column" });
        if name.contains(&filter) {
            let [peer, own, fused] = measure(&device, &peer, sizes, ty, by_rows)?;
            let (ratio, added) = (peer.div_duration_f64(own), fused.div_duration_f64(own) - 1.0);
            println!("{name:<28}{peer:>11.2?}{own:>11.2?}{ratio:>7.2}{:>+14.0}%", 100.0 * added);
        }
    }
    Ok(())
}

/// The median times of OpenBLAS, of warptile, and of warptile with a bias and GELU.
fn measure(
    device: &Device,
    peer: &OpenBlas,
    sizes @ [m, n, k]: [usize; 3],
    ty: ElementType,
    by_rows: bool,
) -> Result<[Duration; 3]> {
    let mut random = fastrand::Rng::with_seed(1);
    let scale = if ty.is_float() { 1.0 } else { 127.0 };
    let mut draw = |len| -> Vec<f64> {
        (0..len).map(|_| ty.round(scale * (2.0 * random.f64() - 1.0))).collect()
    };
    let tensor = |x: &[f64]| Tensor::from_values_of(device, ty, [x.len()], x.iter().copied());
    let copies = |bits| if m <= 16 { 8 * STREAMED_BYTES / (n * k * bits as usize) } else { 1 };
    let (a, b, bias) = (draw(m * k), draw(n * k), tensor(&draw(n))?);
    let own_b = (0..copies(ty.bits())).map(|_| tensor(&b)).collect::<warptile::Result<Vec<_>>>()?;
    let (own_a, mut own_d) = (tensor(&a)?, Tensor::zeros_of(device, ty.default_output(), [m, n])?);
    let peer_b: Vec<_> = (0..copies(32)).map(|_| as_numpy(&b)).collect();
    let (peer_a, mut peer_d) = (as_numpy(&a), as_numpy(&vec![0.0; m * n]));

    let layout = if by_rows { Layout::row_major([k, n]) } else { Layout::column_major([k, n]) };
    let mut run = |side: usize, call: usize| -> Result {
        if side == 0 {
            peer.multiply(sizes, &peer_a, &peer_b[call % peer_b.len()], by_rows, &mut peer_d);
            return Ok(());
        }
        let b = own_b[call % own_b.len()].view_as(layout)?;
        let gemm = Gemm::new(own_a.view_as(Layout::row_major([m, k]))?, b);
        let gemm = if side == 2 { gemm.bias(&bias).activation(Activation::Gelu) } else { gemm };
        Ok(gemm.run(&mut own_d)?)
    };
    let mut times = [const { vec![] }; 3];
    for side in (0..ROUNDS).flat_map(|round| if round % 2 == 0 { [0, 2, 1] } else { [0, 1, 2] }) {
        run(side, 0)?;
        let (start, mut calls) = (Instant::now(), 0);
        while start.elapsed() < ROUND {
            calls += 1;
            run(side, calls)?;
        }
        times[side].push(start.elapsed() / calls as u32);
        if side == 0 {
            sleep(REST);
        }
    }
    check(&own_d, &peer_d, k as f64 * scale * scale)?;
    Ok(times.map(|mut times| *times.select_nth_unstable(ROUNDS / 2).1))
}

/// `greatest` bounds a sum.
fn check(own: &Tensor<Dynamic>, peer: &[f32], greatest: f64) -> Result {
    let rounding = if own.element_type().bits() < 32 { 1.0 / 256.0 } else { 0.0 };
    let mut pairs = own.view().to_f64_vec()?.into_iter().zip(peer.iter().map(|&x| f64::from(x)));
    let is_close = |&(x, y): &(f64, f64)| (x - y).abs() <= rounding * y.abs() + 1e-6 * greatest;
    pairs.find(|x| !is_close(x)).map_or(Ok(()), |(x, y)| Err(format!("{x}, not {y}").into()))
}

/// NumPy asks for huge pages for its arrays.
fn as_numpy(values: &[f64]) -> Vec<f32> {
    let mut array = Vec::<f32>::with_capacity(values.len());
    #[cfg(target_os = "linux")]
    // SAFETY: the advice changes no contents.
    unsafe {
        let start = array.as_mut_ptr().map_addr(|address| address / 4096 * 4096);
        libc::madvise(start.cast(), 4 * values.len(), libc::MADV_HUGEPAGE);
    }
    array.extend(values.iter().map(|&x| x as f32));
    array
}

#[rustfmt::skip]
type Sgemm = unsafe extern "C" fn(
    i32, i32, i32, i64, i64, i64, f32, *const f32, i64, *const f32, i64, f32, *mut f32, i64,
);
#[rustfmt::skip]
type Sgemv = unsafe extern "C" fn(
    i32, i32, i64, i64, f32, *const f32, i64, *const f32, i64, f32, *mut f32, i64,
);

struct OpenBlas {
    sgemm: Sgemm,
    sgemv: Sgemv,
    _library: Library,
}

impl OpenBlas {
    fn open(path: &str) -> Result<Self> {
        // SAFETY: these are CBLAS's signatures, with 64-bit integers as the names say.
        unsafe {
            let library = Library::new(path)?;
            let sgemm = *library.get(b"scipy_cblas_sgemm64_")?;
            Ok(Self { sgemm, sgemv: *library.get(b"scipy_cblas_sgemv64_")?, _library: library })
        }
    }

    /// With the call that NumPy's `a @ b` makes.
    fn multiply(
        &self,
        sizes @ [m, n, k]: [usize; 3],
        a: &[f32],
        b: &[f32],
        by_rows: bool,
        d: &mut [f32],
    ) {
        const ROW_MAJOR: i32 = 101;
        const PLAIN: i32 = 111;
        const TURNED: i32 = 112;
        assert_eq!([a.len(), b.len(), d.len()], [m * k, n * k, m * n]);
        let ([m, n, k], a, b, d) =
            (sizes.map(|x| x as i64), a.as_ptr(), b.as_ptr(), d.as_mut_ptr());
        let (as_given, turned, [lines, pitch]) =
            if by_rows { (PLAIN, TURNED, [k, n]) } else { (TURNED, PLAIN, [n, k]) };
        // SAFETY: the arrays were just measured.
        unsafe {
            if m == 1 {
                (self.sgemv)(ROW_MAJOR, turned, lines, pitch, 1.0, b, pitch, a, 1, 0.0, d, 1);
            } else {
                (self.sgemm)(ROW_MAJOR, PLAIN, as_given, m, n, k, 1.0, a, k, b, pitch, 0.0, d, n);
            }
        }
    }
}
