//! A precompiled kernel is found by its signature, and then trusts its parameter block and its grid.
//! So each release records what it makes of a few hundred requests, and later ones must make the same.

#[path = "../../../../tests/compatibility/v0_1_1/operators.rs"]
mod second;

use std::sync::{Arc, Mutex};

use crate::{
    Activation, Complex, Device, Dynamic, ElementType, Gemm, Layout, Plan, Precision, Result,
    Rounding, SplitK, Tensor, View, acc,
    backend::{Absent, Dispatch, cuda::store::digest},
    base::caps::Caps,
    codegen::{epilogue::Edition, language::Language},
    load,
    ops::Spec,
    previous,
    schedule::Argument,
    tools::verify::altered::altered,
};

/// A line for each request, as [`launches`] takes it, and an indented one for each of its launches.
const FIRST: &str = include_str!("../../../../tests/compatibility/v0_1/launches.txt");
/// A line for each of [`second`]'s operations on each card, and the same for its launches.
const SECOND: &str = include_str!("../../../../tests/compatibility/v0_1_1/launches.txt");

/// A view of `shape` that lies in the way called `name`.
fn layout(name: &str, shape @ [batch, rows, columns]: [usize; 3]) -> Result<Layout> {
    // Starting within a group gives every field of the interleaving a value of its own.
    let grouped = [batch, rows + 5, columns + 5];
    Ok(match name {
        "row" => Layout::row_major(shape),
        "column" => Layout::column_major(shape),
        "odd" => Layout::strided(shape, [rows * (columns + 1), columns + 1, 1]).with_offset(1),
        "spread" => Layout::strided(shape, [6 * rows * columns, 3 * columns, 2]),
        "vector" => Layout::row_major([columns]),
        "groups" => Layout::column_major_interleaved(grouped, 8)?.window([0, 5, 5], shape),
        "row-groups" => Layout::row_major_interleaved(grouped, 16)?.window([0, 5, 5], shape),
        _ => panic!("no layout is called {name}"),
    })
}

fn with_epilogue<'a>(name: &str, gemm: Gemm<'a>, x: View<'a, Dynamic>) -> Gemm<'a> {
    match name {
        "plain" => gemm,
        "chopped" => gemm.rounding(Rounding::TowardZero),
        "in-place" => gemm.alpha(2).beta(3),
        "unread" => gemm.c(x).beta(0),
        "relu" => gemm.alpha(2).c(x).beta(3).activation(Activation::Relu),
        "conjugated" => {
            gemm.conjugate_a().alpha(Complex::new(2.0, 3.0)).c(x).beta(Complex::new(5.0, 7.0))
        }
        "quotient" => {
            gemm.conjugate_b().epilogue((acc() / load(x)).conj() + Complex::new(2.0, 3.0))
        }
        "layer" => gemm.epilogue((acc() + load(x)).gelu_tanh() + previous()),
        "backwards" => {
            let (shift, loaded) = (crate::Expr::from(7), load(x));
            gemm.epilogue((2.5 * acc()).max(loaded).clamp(-3, 5.5) - shift)
        }
        "casts" => {
            let narrow = acc().abs().sqrt().cast(ElementType::F16).exp().cast(ElementType::I8);
            gemm.epilogue(acc().less_equal(load(x)).select(-narrow, acc().not_equal(3)))
        }
        activation => gemm.bias(x).activation(activation.parse().unwrap()),
    }
}

/// A stand-in for `card`, and the descriptions of its launches so far.
fn watched(card: &str) -> Result<(Device, Arc<Mutex<Vec<String>>>)> {
    let (caps, seen) = (Caps::named(card)?, Arc::new(Mutex::new(vec![])));
    let card = Absent::new(card.into(), "none".into(), caps.clone(), Box::new(|_, _| Ok(())));
    let noted = seen.clone();
    let note = move |dispatches: &mut Vec<Dispatch>| {
        noted.lock().unwrap().extend(dispatches.iter().map(describe));
        Ok(())
    };
    let device = Device::new(Box::new(card.ignoring_launches()), None);
    Ok((altered(&device, caps, Box::new(note)), seen))
}

/// Does what `request` says on a stand-in, and describes each launch.
fn launches(request: &str) -> Result<Vec<String>> {
    let words: Vec<_> = request.split([' ', ',']).collect();
    let &[card, kernel, precision, split, epilogue, batch, m, n, k, ref operands @ ..] = &words[..]
    else {
        panic!("{request}")
    };
    let [batch, m, n, k] = [batch, m, n, k].map(|size| size.parse().unwrap());
    let (device, seen) = watched(card)?;

    let operand = |index: usize, shape| -> Result<_> {
        let (ty, order) = operands[index].split_once(':').unwrap();
        Ok((Tensor::zeros_of(&device, ty.parse()?, [1 << 31])?, layout(order, shape)?))
    };
    let (a, b) = (operand(0, [batch, m, k])?, operand(1, [batch, k, n])?);
    let (mut d, x) = (operand(2, [batch, m, n])?, operand(3, [batch, m, n])?);
    let (x, mut d) = (x.0.view_as(x.1)?, d.0.view_mut_as(d.1)?);
    match kernel {
        "fill" => d.fill(3)?,
        "copy" if epilogue == "chopped" => d.copy_rounded(x, Rounding::TowardZero)?,
        "copy" => d.copy_from(x)?,
        _ => {
            let precision = match precision {
                "tf32" => Precision::Tf32,
                "f16" => Precision::F16Accumulation,
                _ => Precision::Full,
            };
            let split = match split.split_once(':').unwrap() {
                ("serial", slices) => SplitK::Serial(slices.parse().unwrap()),
                (_, slices) => SplitK::Parallel(slices.parse().unwrap()),
            };
            let gemm = Gemm::new(a.0.view_as(a.1)?, b.0.view_as(b.1)?).kernel(kernel.parse()?);
            let gemm = with_epilogue(epilogue, gemm.precision(precision).split_k(split), x);
            let compiled = device
                .runtime
                .compile((gemm.problem_in(Edition::First, d.0)?, gemm.constraints))?;
            Plan::of_product(&device, compiled, None).bind_unchecked(&gemm, d.0, None)?;
        }
    }
    Ok(seen.lock().unwrap().clone())
}

/// The kernel's name, its signature's digest, the grid, and the parameter block's words.
fn describe(Dispatch { program, grid: [x, y, z], tensors, params, .. }: &Dispatch) -> String {
    let spec: &Spec = program.get().unwrap();
    let arguments = (1..).zip(tensors).map(|(address, tensor)| Argument {
        address,
        layout: tensor.layout,
        used: tensor.used,
    });
    let words: Vec<u32> = bytemuck::pod_collect_to_vec(&params.encode(Language::Cuda, arguments));
    let words: Vec<_> = words.iter().map(|word| format!("{word:x}")).collect();
    let signature = digest([spec.signature().as_bytes()]);
    format!("{} {} {x},{y},{z} {}", spec.name(), &signature[..12], words.join(","))
}

#[test]
fn the_first_release_s_kernels_are_found_and_launched_alike() {
    let lines: Vec<_> = FIRST.lines().collect();
    let records: Vec<_> = lines.chunk_by(|_, next| next.starts_with(' ')).collect();
    assert!(records.len() > 300);
    for record in records {
        let expected: Vec<_> = record[1..].iter().map(|line| line.trim()).collect();
        assert_eq!(launches(record[0]).unwrap(), expected, "{}", record[0]);
    }
}

#[test]
fn the_second_release_s_operators_are_found_and_launched_alike() -> Result<()> {
    let mut lines = vec![];
    for arch in [75, 90] {
        let (device, seen) = watched(&format!("sm_{arch}"))?;
        second::run_all(&device, arch, |name| {
            lines.push(format!("sm_{arch} {name}"));
            lines.extend(seen.lock().unwrap().drain(..).map(|launch| format!("  {launch}")));
        })?;
    }
    lines.iter().zip(SECOND.lines()).for_each(|(found, expected)| assert_eq!(found, expected));
    assert_eq!(lines.len(), SECOND.lines().count());
    Ok(())
}
