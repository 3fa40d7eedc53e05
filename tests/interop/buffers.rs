//! Tensors in a program's own wgpu buffers.

use warptile::{
    Element, ErrorKind, Gemm, Graph, Layout, Result, SplitK, Tensor, acc, f16,
    interop::wgpu::{self as interop, wrap},
};

use crate::{Program, pattern, product};

/// Multiplies within one buffer that holds A, B and D after `gap` elements each, and ends with D.
fn multiply_in_arena<T: Element>(program: &Program, sizes: [usize; 3], gap: usize) -> Result<()> {
    let ([m, n, k], device) = (sizes, &program.device);
    let starts = [gap, 2 * gap + m * k, 3 * gap + m * k + k * n];
    let mut expected = pattern::<T>(starts[2] + m * n);
    let arena = program.buffer(&expected);
    let a = wrap::<T>(device, &arena, starts[0], [m, k])?;
    let b = wrap::<T>(device, &arena, starts[1], [k, n])?;
    Gemm::new(&a, &b).run(&mut wrap::<T>(device, &arena, starts[2], [m, n])?)?;

    let d = product(&expected[starts[0]..], &expected[starts[1]..], sizes);
    expected[starts[2]..].copy_from_slice(&d);
    let whole = wrap::<T>(device, &arena, 0, [expected.len()])?.to_vec()?;
    assert_eq!(whole, expected, "{} {sizes:?} with gaps of {gap}", T::TYPE);
    Ok(())
}

#[test]
fn operands_share_a_buffer_at_any_offset() -> Result<()> {
    let Some(program) = Program::new("operands in one buffer") else { return Ok(()) };
    for gap in [0, 1, 3, 64, 65] {
        for sizes in [[16, 16, 16], [19, 21, 7], [1, 37, 24]] {
            multiply_in_arena::<f32>(&program, sizes, gap)?;
            multiply_in_arena::<f16>(&program, sizes, gap)?;
        }
    }
    Ok(())
}

#[test]
fn d_may_be_c_or_lie_between_the_rows_of_a() -> Result<()> {
    let Some(program) = Program::new("interleaved operands") else { return Ok(()) };
    let (device, arena) = (&program.device, program.buffer(&[1f32; 16 * 32]));
    let whole = || wrap::<f32>(device, &arena, 0, [16, 32]);
    let (a, c, mut d) = (whole()?, whole()?, whole()?);
    let left = a.view().columns(..16)?;
    Gemm::new(left, left).c(c.view().columns(16..)?).beta(2.0).run(d.view_mut().columns(16..)?)?;
    assert_eq!(a.to_vec()?, [[1f32; 16], [18.; 16]].concat().repeat(16));
    Ok(())
}

#[test]
fn a_real_overlap_is_refused() -> Result<()> {
    let Some(program) = Program::new("overlapping operands") else { return Ok(()) };
    let (device, arena) = (&program.device, program.buffer(&[1f32; 1024]));
    let at = |offset| wrap::<f32>(device, &arena, offset, [16, 16]);
    let (first, second) = (at(0)?, at(512)?);
    for (offset, name) in [(0, "A"), (255, "A"), (257, "B"), (767, "B")] {
        let error = Gemm::new(&first, &second).run(&mut at(offset)?).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidLayout);
        assert!(error.to_string().starts_with(&format!("{name} overlaps D")), "{error}");
    }
    assert_eq!(wrap::<f32>(device, &arena, 0, [1024])?.to_vec()?, [1.0; 1024]);

    // Our own tensor is no safer once its buffer has been handed out.
    let mut ours = Tensor::<f32>::zeros(device, [16, 16])?;
    let alias = wrap::<f32>(device, &interop::buffer(&ours)?.0, 0, [16, 16])?;
    let error = Gemm::new(&alias, &first).run(&mut ours).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidLayout);
    Ok(())
}

#[test]
fn launches_in_one_encoder_keep_their_own_scalars() -> Result<()> {
    let Some(program) = Program::new("recording launches") else { return Ok(()) };
    let device = &program.device;
    let ones = Tensor::from_slice(device, [20, 300], &[1f32; 6000])?;
    let mut results = [(); 2].map(|()| Tensor::<f32>::zeros(device, [20, 20]).unwrap());
    let gemm = |alpha| Gemm::new(&ones, ones.t()).alpha(alpha).split_k(SplitK::Parallel(3));
    let plan = gemm(2.0).plan(&results[0])?;

    let mut encoder = program.gpu.create_command_encoder(&Default::default());
    for (d, alpha) in results.iter_mut().zip([2.0, 5.0]) {
        interop::record(&plan.bind(gemm(alpha), d)?, &mut encoder)?;
    }
    assert_eq!(results[0].to_vec()?, [0.0; 400], "recording submits nothing");
    program.queue.submit([encoder.finish()]);
    assert_eq!([results[0].to_vec()?, results[1].to_vec()?], [[600.0; 400], [1500.0; 400]]);
    Ok(())
}

#[test]
fn a_recorded_graph_keeps_its_copies_in_order() -> Result<()> {
    let Some(program) = Program::new("recording a graph") else { return Ok(()) };
    let (device, arena) = (&program.device, program.buffer(&[1f32; 128]));
    let [mut x, mut y] = [0, 64].map(|at| wrap::<f32>(device, &arena, at, [8, 8]).unwrap());
    let graph = Graph::new(device, [Gemm::new(&x, &x).bind(&mut y)?, x.view_mut().bind_copy(&y)?])?;

    let mut encoder = program.gpu.create_command_encoder(&Default::default());
    (0..2).try_for_each(|_| interop::record(&graph, &mut encoder))?;
    assert_eq!(x.to_vec()?, [1.0; 64], "recording submits nothing");
    program.queue.submit([encoder.finish()]);
    assert_eq!(x.to_vec()?, [512.0; 64]);
    Ok(())
}

#[test]
fn a_second_output_may_share_the_arena_but_not_its_elements() -> Result<()> {
    let Some(program) = Program::new("two outputs in an arena") else { return Ok(()) };
    let (device, arena) = (&program.device, program.buffer(&[2f32; 192]));
    let at = |offset| wrap::<f32>(device, &arena, offset, [8, 8]).unwrap();
    let (x, mut own) = (at(0), Tensor::<f32>::zeros(device, [8, 8])?);
    let mut saving_at =
        |offset| Gemm::new(&x, &x).epilogue(acc().save(&mut at(offset)) + 1.0).run(&mut own);
    saving_at(64)?;
    assert_eq!(saving_at(63).unwrap_err().kind(), ErrorKind::InvalidLayout);
    assert_eq!([at(64).to_vec()?, own.to_vec()?], [[32.0; 64], [33.0; 64]]);
    let twice = Gemm::new(&x, &x).epilogue(acc().save(&mut at(64))).run(&mut at(64));
    assert_eq!(twice.unwrap_err().kind(), ErrorKind::InvalidLayout);
    Ok(())
}

#[test]
fn a_workspace_may_lie_in_the_arena() -> Result<()> {
    let Some(program) = Program::new("a workspace in an arena") else { return Ok(()) };
    let (device, arena) = (&program.device, program.buffer(&[1f32; 16_384]));
    let a = wrap::<f32>(device, &arena, 1, [20, 300])?;
    let mut d = wrap::<f32>(device, &arena, 6001, [20, 20])?;
    let gemm = Gemm::new(&a, a.t()).split_k(SplitK::Parallel(3));
    let plan = gemm.plan(&d)?;
    let mut workspace = wrap::<u8>(device, &arena, 4 * 6404, [plan.workspace_bytes()])?;
    plan.bind_with_workspace(&gemm, &mut d, Some(&mut workspace))?.run()?;
    assert_eq!(d.to_vec()?, [300.0; 400]);
    Ok(())
}

#[test]
fn buffers_go_both_ways() -> Result<()> {
    let Some(program) = Program::new("handing buffers back") else { return Ok(()) };
    let ours = Tensor::<f32>::zeros(&program.device, [2, 2])?;
    let (buffer, offset) = interop::buffer(&ours)?;
    program.queue.write_buffer(&buffer, 4, &7f32.to_le_bytes());
    assert_eq!((offset, ours.to_vec()?), (0, vec![0., 7., 0., 0.]));

    let theirs = program.buffer(&[9u8; 8]);
    let mut middle = wrap::<u8>(&program.device, &theirs, 3, [3])?;
    middle.write(&[1, 2, 3])?;
    assert_eq!(interop::buffer(&middle)?, (theirs.clone(), 3));
    assert_eq!(wrap::<u8>(&program.device, &theirs, 0, [8])?.to_vec()?, [9, 9, 9, 1, 2, 3, 9, 9]);
    Ok(())
}

#[test]
fn empty_operands_need_no_room() -> Result<()> {
    let Some(program) = Program::new("empty wrapped tensors") else { return Ok(()) };
    let (device, arena) = (&program.device, program.buffer(&[7f32]));
    let a = wrap::<f32>(device, &arena, 1, [1, 0])?;
    let mut d = wrap::<f32>(device, &arena, 0, [1, 1])?;
    Gemm::new(&a, a.t()).run(&mut d)?;
    assert_eq!(d.to_vec()?, [0.0]);
    Ok(())
}

#[test]
fn unfit_buffers_are_refused() -> Result<()> {
    let Some(program) = Program::new("refusing buffers") else { return Ok(()) };
    let (device, buffer) = (&program.device, program.buffer(&[0f32; 16]));
    for (offset, len) in [(1, 16), (17, 0), (usize::MAX, 2), (0, usize::MAX)] {
        let error = wrap::<f32>(device, &buffer, offset, [len]).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidLayout, "{error}");
    }
    let part = wrap::<f32>(device, &buffer, 4, [4])?;
    assert!(part.view_as(Layout::row_major([5])).is_err(), "a view stays within what was wrapped");

    let uniform = program.gpu.create_buffer(&wgpu::BufferDescriptor {
        label: None,
        size: 64,
        usage: wgpu::BufferUsages::UNIFORM,
        mapped_at_creation: false,
    });
    let error = wrap::<f32>(device, &uniform, 0, [4]).unwrap_err();
    assert!(error.to_string().contains("STORAGE"), "{error}");

    let cpu = crate::devices("refusing devices").pop().unwrap();
    assert_eq!(wrap::<f32>(&cpu, &buffer, 0, [4]).unwrap_err().kind(), ErrorKind::InvalidProblem);
    Ok(())
}
