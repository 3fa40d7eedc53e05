//! A compiled kernel.

use std::{collections::HashMap, sync::Mutex, time::Instant};

use wgpu::BufferBindingType;

use super::Wgpu;
use crate::{
    base::{
        error::{Error, Result},
        sync::{IN_BROWSER, lock},
    },
    codegen::{
        interface::{Access, TensorSpec},
        source::Source,
    },
    ops::Spec,
};

/// A buffer that a dispatch writes must be bound as writable throughout it. So a kernel has a
/// pipeline for each set of inputs that has been found in D's buffer.
pub(super) struct Pipelines {
    pub spec: Spec,
    by_sharers: Mutex<HashMap<Vec<usize>, Pipeline>>,
}

#[derive(Clone)]
pub(super) struct Pipeline {
    pub pipeline: wgpu::ComputePipeline,
    pub layout: wgpu::BindGroupLayout,
}

/// The tensors that have a binding. That of tensor n is n + 1; 0 is the parameter block's.
pub(super) fn bound(spec: &Spec) -> impl Iterator<Item = (usize, &TensorSpec)> {
    spec.interface().tensors.iter().enumerate().filter(|(_, x)| x.access != Access::Output)
}

impl Pipelines {
    pub fn new(backend: &Wgpu, spec: &Spec) -> Result<Self> {
        let plain = (vec![], Pipeline::new(backend, spec)?);
        Ok(Self { spec: spec.clone(), by_sharers: Mutex::new([plain].into()) })
    }

    /// The pipeline in which the tensors `sharers` are writable too.
    pub fn with_writable(&self, backend: &Wgpu, sharers: Vec<usize>) -> Result<Pipeline> {
        let mut known = lock(&self.by_sharers);
        if !known.contains_key(&sharers) {
            let mut spec = self.spec.clone();
            let interface = spec.interface_mut();
            sharers.iter().for_each(|&index| interface.tensors[index].writable = true);
            known.insert(sharers.clone(), Pipeline::new(backend, &spec)?);
        }
        Ok(known[&sharers].clone())
    }
}

impl Pipeline {
    fn new(backend: &Wgpu, spec: &Spec) -> Result<Self> {
        let Wgpu { context, caps, runtime_checks, .. } = backend;
        let start = (!IN_BROWSER).then(Instant::now);
        let Source { name, text, .. } = spec.source(caps)?;
        let entry = |binding: usize, ty| wgpu::BindGroupLayoutEntry {
            binding: binding as u32,
            visibility: wgpu::ShaderStages::COMPUTE,
            ty: wgpu::BindingType::Buffer { ty, has_dynamic_offset: false, min_binding_size: None },
            count: None,
        };
        let storage = |(index, tensor): (usize, &TensorSpec)| {
            entry(index + 1, BufferBindingType::Storage { read_only: !tensor.writable })
        };
        let mut entries = vec![entry(0, BufferBindingType::Uniform)];
        entries.extend(bound(spec).map(storage));

        let (device, label) = (&context.device, Some(name.as_str()));
        let (refusals, refused) = (backend.late_refusals.clone(), spec.clone());
        let note = move |why: &Error| lock(&refusals).push((refused, why.clone()));
        let pipeline = context.guard_and_note(&format!("compiling {name}"), note, || {
            let source = wgpu::ShaderModuleDescriptor {
                label,
                source: wgpu::ShaderSource::Wgsl(text.into()),
            };
            let checks = wgpu::ShaderRuntimeChecks::all(*runtime_checks);
            // SAFETY: without checks a shader must stay in bounds, end its loops and never divide
            // by zero. The text is ours alone. Views are checked against their tensors when made,
            // and each binding covers its view; kernels clamp or test every row, column and K
            // against that view. Workgroup and private indices come from `tile`'s maps, which are
            // tested at every coordinate. Loops count up to bounds below 2³¹, and the only variable
            // divisors are extents of a product that is not empty. The conformance suite passes
            // with the checks on and off.
            let module = unsafe { device.create_shader_module_trusted(source, checks) };
            // A browser prints these to its console.
            if !IN_BROWSER && log::log_enabled!(log::Level::Warn) {
                for message in pollster::block_on(module.get_compilation_info()).messages {
                    log::warn!("compiling {name}: {}", message.message);
                }
            }
            let layout = device.create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor {
                label,
                entries: &entries,
            });
            let pipeline = device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
                label,
                layout: Some(&device.create_pipeline_layout(&wgpu::PipelineLayoutDescriptor {
                    label,
                    bind_group_layouts: &[Some(&layout)],
                    immediate_size: 0,
                })),
                module: &module,
                entry_point: Some(Source::ENTRY),
                compilation_options: wgpu::PipelineCompilationOptions {
                    // Kernels write workgroup memory before they read it.
                    zero_initialize_workgroup_memory: false,
                    constants: &[],
                },
                cache: None,
            });
            Self { pipeline, layout }
        })?;
        if let Some(start) = start {
            log::debug!("compiled {name} in {:.1?}", start.elapsed());
        }
        Ok(pipeline)
    }
}
