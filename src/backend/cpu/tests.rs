//! Every instruction set that this processor has, on one thread and on several.

use std::{
    cell::Cell,
    sync::mpsc::{Sender, channel},
};

use fastrand::Rng;

use super::{
    Cpu, Simd,
    operators::{self, Register},
};
use crate::{
    Activation, Device, Dynamic,
    ElementType::{self, *},
    Gemm, GgufType, Layout, Result, Tensor,
    codegen::formula::Operator,
    testing,
    tools::reference::weights::{Grouped, Line, Sample, WeightFormat},
    verify::Suite,
};

fn device(simd: Simd, threads: usize) -> Device {
    Device::new(Box::new(Cpu::new(simd, threads)), None)
}

/// Sizes on each side of every path's tiles and depths.
const SIZES: [[usize; 3]; 9] = [
    [1, 67, 16500],
    [5, 1100, 131],
    [16, 70, 64],
    [300, 3, 77],
    [17, 130, 1030],
    [67, 65, 5],
    [2, 1, 4097],
    [140, 270, 40],
    [33, 20, 3000],
];

/// `A·B` for factors that are given row by row, M × K and N × K, and are stored as `across` says.
fn product(
    device: &Device,
    types: [ElementType; 2],
    [m, n, k]: [usize; 3],
    values: &[Vec<f64>; 2],
    across: [bool; 2],
) -> Result<Vec<f64>> {
    let store = |x: usize, rows| -> Result<(Tensor<Dynamic>, Layout)> {
        let at = |i: usize| if across[x] { i % rows * k + i / rows } else { i };
        let stored = (0..rows * k).map(|i| values[x][at(i)]);
        let layout = if across[x] { Layout::column_major } else { Layout::row_major };
        Ok((Tensor::from_values_of(device, types[x], [rows * k], stored)?, layout([rows, k])))
    };
    let (a, b) = (store(0, m)?, store(1, n)?);
    let mut d = Tensor::zeros_of(device, types[0].widened(), [m, n])?;
    Gemm::new(a.0.view_as(a.1)?, b.0.view_as(b.1)?.t()).run(&mut d)?;
    d.view().to_f64_vec()
}

#[test]
fn each_instruction_set_passes_the_quick_suite() -> Result<()> {
    // The best has it from the library's own tests.
    for simd in Simd::all().into_iter().skip(1) {
        for suite in [testing::part(Suite::quick(), 6), Suite::quick().kernels("copies/")] {
            let report = suite.run(&device(simd, 2), |_, _| ())?;
            assert!(report.passed(), "{simd:?}: {report}");
        }
    }
    Ok(())
}

#[test]
fn whole_numbers_multiply_exactly_on_every_path() -> Result<()> {
    let floats =
        [F32, F16, BF16, F64].map(|ty| [ty; 2]).into_iter().chain([[E4M3, E5M2], [E5M2, E4M3]]);
    let integers = [[I8, I8], [I8, U8], [U8, I8], [U8, U8], [I4, U4], [B1, B1]];
    let (mut random, devices) = (Rng::with_seed(1), Simd::all().into_iter().map(|x| device(x, 3)));
    let devices: Vec<_> = devices.collect();
    for (types, sizes @ [m, n, k]) in floats.chain(integers).flat_map(|ty| SIZES.map(|x| (ty, x))) {
        let values = [(types[0], m), (types[1], n)].map(|(ty, rows)| {
            let (least, most) = if ty.is_float() { (-4, 4) } else { ty.integer_range() };
            (0..rows * k).map(|_| random.i64(least..=most) as f64).collect::<Vec<_>>()
        });
        let term = |(a, b): (&f64, &f64)| if types[0] == B1 { (a - b).abs() } else { a * b };
        let row = |a: &[f64]| -> Vec<f64> {
            values[1].chunks(k).map(|b| a.iter().zip(b).map(term).sum()).collect()
        };
        let right: Vec<f64> = values[0].chunks(k).flat_map(row).collect();
        for (device, across) in devices.iter().flat_map(|x| [(x, false), (x, true)]) {
            let across = [random.bool(), across];
            let got = product(device, types, sizes, &values, across)?;
            assert!(got == right, "{device:?}: {types:?}, {sizes:?}, {across:?}");
        }
    }
    Ok(())
}

/// Fixed point must lose nothing of a small activation beside a large one, nor cancel a bias.
#[test]
fn one_row_by_weights_is_as_exact_as_floats() -> Result<()> {
    let (mut random, [n, k]) = (Rng::with_seed(3), [9, 768]);
    let mut row = |value: fn(&mut Rng, usize) -> f64| -> Vec<f64> {
        (0..k).map(|at| F16.round(value(&mut random, at))).collect()
    };
    let rows = [
        row(|random, _| random.f64() - 0.5),
        row(|random, _| (random.f64() - 0.5).powi(9)),
        row(|random, at| if at == 300 { 6e4 } else { (random.f64() - 0.5) / 1e3 }),
        row(|_, at| if at == 77 { -0.3 } else { 0.0 }),
        row(|_, at| if at % 16 < 8 { 65504.0 } else { -65504.0 }),
    ];
    let groups = [(Grouped::Onnx, 4, 16), (Grouped::OnnxFloats, 4, 32), (Grouped::Mlx, 6, 64)];
    let formats = [GgufType::Q4_0, GgufType::Q4K, GgufType::Q5_1, GgufType::Q6K]
        .map(WeightFormat::Gguf)
        .into_iter()
        .chain(groups.map(|(kind, bits, size)| WeightFormat::Grouped(kind, bits, size, F16)));
    for (format, simd) in formats.flat_map(|x| Simd::all().into_iter().map(move |simd| (x, simd))) {
        let (device, sample) = (device(simd, 1), Sample::new(format, [n, k], 1)?);
        let (weights, mut d) = (sample.load(&device)?, Tensor::<f32>::zeros(&device, [1, n])?);
        for (index, row) in rows.iter().enumerate() {
            let a = Tensor::from_values_of(&device, F16, [1, k], row.iter().copied())?;
            Gemm::quantized(&a, &weights).run(&mut d)?;
            for (line, got) in d.view().to_f64_vec()?.into_iter().enumerate() {
                let right = Line::new(row.clone(), F32).dot(&Line::new(sample.row(line), F32), F32);
                let is_right = (right.0..=right.1).contains(&got);
                assert!(is_right, "{simd:?}, {format:?}, row {index}: {got}, not {right:?}");
            }
        }
    }
    Ok(())
}

#[test]
fn the_number_of_threads_changes_no_bit() -> Result<()> {
    let (mut random, devices) = (Rng::with_seed(2), [1, 2, 7].map(|x| device(Simd::all()[0], x)));
    for (ty, sizes @ [m, n, k]) in [F32, F16].into_iter().flat_map(|ty| SIZES.map(|x| (ty, x))) {
        let values = [m, n].map(|rows| (0..rows * k).map(|_| random.f64() - 0.5).collect());
        for across in [[false, false], [false, true]] {
            let [one, two, seven] =
                devices.each_ref().map(|device| product(device, [ty; 2], sizes, &values, across));
            assert!(one == two && two == seven && one.is_ok(), "{ty}, {sizes:?}, {across:?}");
        }
    }
    Ok(())
}

#[test]
fn functions_are_within_a_few_last_places() {
    let activations = Activation::ALL.map(Operator::Activation);
    for (simd, operator) in Simd::all().into_iter().flat_map(|simd| {
        activations.into_iter().chain([Operator::Exp]).map(move |operator| (simd, operator))
    }) {
        let [mut x, mut y]: [Register; 2] = bytemuck::Zeroable::zeroed();
        // Every 4099th float, of either sign.
        let mut inputs = (0..=u32::MAX).step_by(4099).map(f32::from_bits).peekable();
        while inputs.peek().is_some() {
            x.all_mut().iter_mut().take(Register::LEN).zip(&mut inputs).for_each(|(to, x)| *to = x);
            operators::apply(simd, operator, [F32; 2], [&x; 3], &mut y, Register::LEN);
            for (&x, &y) in x.all::<f32>().iter().zip(y.all::<f32>()).take(Register::LEN) {
                let (x, y) = (f64::from(x), f64::from(y));
                let (right, slope) = match operator {
                    // In a tail, rounding the exponent's argument is most of the error.
                    Operator::Activation(Activation::Gelu) => (Activation::Gelu.eval(x), x * x),
                    Operator::Activation(Activation::GeluTanh) => {
                        (Activation::GeluTanh.eval(x), 0.2 * x.abs().powi(3))
                    }
                    Operator::Activation(Activation::Tanh) => (x.tanh(), 0.0),
                    Operator::Activation(activation) => (activation.eval(x), x.abs()),
                    _ => (x.exp(), 0.0),
                };
                let least = if operator == Operator::Exp { 0.501 } else { 6.0 };
                let places = least + if x < 0.0 { slope } else { 0.0 };
                let is_close =
                    (y - right).abs() <= places * f64::from(f32::EPSILON) * right.abs() + 1e-35;
                let is_same = y == F32.round(right) || (y.is_nan() && right.is_nan());
                assert!(
                    is_close || is_same,
                    "{simd:?}: {operator:?} of {x:e} is {right:e}, not {y:e}"
                );
            }
        }
    }
}

#[test]
fn launches_that_read_what_each_other_writes_do_not_deadlock() -> Result<()> {
    let device = device(Simd::all()[0], 3);
    let (mut x, mut y) =
        (Tensor::<f32>::zeros(&device, [160, 160])?, Tensor::<f32>::zeros(&device, [160, 160])?);
    let plan = Gemm::new(&x, &x).plan(&y)?;
    let launches = [plan.bind(Gemm::new(&x, &x), &mut y)?, plan.bind(Gemm::new(&y, &y), &mut x)?];
    // From another pool of the same library, whose threads take up other work while they wait.
    let pool = rayon_core::ThreadPoolBuilder::new().num_threads(2).build().unwrap();
    pool.scope(|scope| {
        for launch in launches.iter().cycle().take(200) {
            scope.spawn(|_| launch.run().unwrap());
        }
    });
    assert_eq!(x.to_vec()?, [0.0; 160 * 160]);
    Ok(())
}

#[test]
fn a_thread_that_is_ending_can_still_multiply() {
    struct Last(Sender<Result<Vec<f64>>>);
    fn square() -> Result<Vec<f64>> {
        let ones = [vec![1.0; 64 * 64], vec![1.0; 64 * 64]];
        product(&device(Simd::all()[0], 1), [F32; 2], [64; 3], &ones, [false, true])
    }
    impl Drop for Last {
        fn drop(&mut self) {
            self.0.send(square()).unwrap();
        }
    }
    thread_local!(static LAST: Cell<Option<Last>> = const { Cell::new(None) });
    let (sender, receiver) = channel();
    // What the first product keeps for the thread is dropped before `LAST`.
    std::thread::spawn(|| {
        LAST.set(Some(Last(sender)));
        square().unwrap();
    });
    assert_eq!(receiver.recv().unwrap().unwrap(), [64.0; 64 * 64]);
}
