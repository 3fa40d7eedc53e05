//! Binding a dispatch's tensors, which may lie anywhere in a caller's buffers, and share them.

use std::ops::Range;

use wgpu::{BufferSize, BufferUsages};

use super::{
    Wgpu,
    pipeline::{Pipelines, bound},
    turns::object,
};
use crate::{
    backend::{Binding, Dispatch},
    base::{
        error::{Result, ensure},
        layout::Layout,
    },
    codegen::language::Language,
    ops::Spec,
    schedule::Argument,
};

/// A dispatch with parameters of its own, which never change.
#[derive(Clone)]
pub(super) struct Bound {
    pub pipeline: wgpu::ComputePipeline,
    pub group: wgpu::BindGroup,
    pub grid: [u32; 3],
    /// Its share of a submission's budget.
    pub work: u64,
    /// What to copy before each run, and the buffer that is bound in its place.
    pub copies: Vec<(Window, wgpu::Buffer)>,
}

/// The bytes of a buffer that one binding covers.
#[derive(Clone)]
pub(super) struct Window {
    pub buffer: wgpu::Buffer,
    pub bytes: Range<u64>,
}

impl Bound {
    pub fn new(backend: &Wgpu, dispatch: &Dispatch) -> Result<Self> {
        let (Wgpu { context, caps, .. }, Dispatch { program, grid, tensors, params, .. }) =
            (backend, dispatch);
        let pipelines: &Pipelines = object(program)?;
        let spec = &pipelines.spec;
        let (mut windows, layouts): (Vec<_>, Vec<_>) =
            tensors.iter().map(|tensor| Window::around(backend, tensor)).collect::<Result<_>>()?;
        let copies = separate(backend, spec, &mut windows)?;
        let is_written =
            |own: &Window| bound(spec).any(|(i, x)| x.writable && windows[i].buffer == own.buffer);
        let sharers = bound(spec).filter(|(i, x)| !x.writable && is_written(&windows[*i]));
        let compiled = pipelines.with_writable(backend, sharers.map(|(i, _)| i).collect())?;

        let arguments = (tensors.iter().zip(layouts)).map(|(tensor, layout)| Argument {
            address: 0,
            layout,
            used: tensor.used,
        });
        let bytes = params.encode(Language::Wgsl, arguments);
        let uniform =
            context.buffer(bytes.len(), BufferUsages::UNIFORM | BufferUsages::COPY_DST)?;
        let mut entries =
            vec![wgpu::BindGroupEntry { binding: 0, resource: uniform.as_entire_binding() }];
        entries.extend(bound(spec).map(|(index, _)| wgpu::BindGroupEntry {
            binding: index as u32 + 1,
            resource: wgpu::BindingResource::Buffer(wgpu::BufferBinding {
                buffer: &windows[index].buffer,
                offset: windows[index].bytes.start,
                size: BufferSize::new(windows[index].len()),
            }),
        }));
        let group = context.guard("binding tensors", || {
            context.queue.write_buffer(&uniform, 0, &bytes);
            context.device.create_bind_group(&wgpu::BindGroupDescriptor {
                label: None,
                layout: &compiled.layout,
                entries: &entries,
            })
        })?;
        context.count_write()?;

        let work = spec.work(grid.map(u64::from).iter().product(), &params.words, caps);
        Ok(Self { pipeline: compiled.pipeline, group, grid: *grid, work, copies })
    }
}

impl Window {
    /// The aligned part of its buffer that holds a tensor, and the tensor's layout within that part.
    fn around(backend: &Wgpu, tensor: &Binding) -> Result<(Self, Layout)> {
        let Binding { ty, layout, .. } = *tensor;
        if layout.is_empty() {
            // Its own buffer may be too small to bind.
            return Ok((Self::fresh(backend, 16)?, layout.with_offset(0)));
        }
        let per_alignment = (backend.caps.binding_alignment * 8 / ty.bits()) as usize;
        let skipped = layout.offset / per_alignment * per_alignment;
        let buffer = object::<wgpu::Buffer>(&tensor.buffer)?.clone();
        let end = (ty.bytes(layout.end()) as u64).next_multiple_of(16).min(buffer.size() / 4 * 4);
        let bytes = ty.bytes(skipped) as u64..end;
        Ok((Self { buffer, bytes }, layout.with_offset(layout.offset - skipped)))
    }

    fn fresh(backend: &Wgpu, bytes: u64) -> Result<Self> {
        let usage = BufferUsages::STORAGE | BufferUsages::COPY_DST;
        Ok(Self { buffer: backend.context.buffer(bytes as usize, usage)?, bytes: 0..bytes })
    }

    pub fn len(&self) -> u64 {
        self.bytes.end - self.bytes.start
    }
}

/// Where writable bindings may not overlap, replaces the inputs that would by copies.
fn separate(
    backend: &Wgpu,
    spec: &Spec,
    windows: &mut [Window],
) -> Result<Vec<(Window, wgpu::Buffer)>> {
    let (mut taken, mut copies) = (Vec::<Window>::new(), vec![]);
    let mut tensors: Vec<_> = bound(spec).filter(|_| !backend.binds_overlaps).collect();
    tensors.sort_by_key(|(_, tensor)| !tensor.written);
    for (index, tensor) in tensors {
        let window = &mut windows[index];
        let sharers = || taken.iter().filter(|other| other.buffer == window.buffer);
        if !tensor.written && sharers().next().is_none() {
            continue;
        }
        if sharers().all(|x| x.bytes.end <= window.bytes.start || window.bytes.end <= x.bytes.start)
        {
            taken.push(window.clone());
            continue;
        }
        ensure!(
            !tensor.written,
            NotSupported,
            "a browser cannot write to two views of one buffer at once, unless they lie in \
             separate blocks of {} bytes",
            backend.caps.binding_alignment
        );
        ensure!(
            window.buffer.usage().contains(BufferUsages::COPY_SRC),
            NotSupported,
            "a browser cannot bind bytes {:?} of D's buffer beside the other operands in it: give \
             the buffer the COPY_SRC usage, or start each operand at a multiple of {} bytes",
            window.bytes,
            backend.caps.binding_alignment
        );
        let copy = Window::fresh(backend, window.len())?;
        copies.push((std::mem::replace(window, copy), window.buffer.clone()));
    }
    Ok(copies)
}
