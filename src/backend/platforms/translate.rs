//! WGSL to each platform's language, by naga with the options that wgpu gives it.

use naga::{
    Module, ResourceBinding, ShaderStage,
    back::{hlsl, msl, pipeline_constants::process_overrides, spv},
    valid::{Capabilities, ModuleInfo, ValidationFlags, Validator},
};

use crate::{
    base::{
        caps::Caps,
        error::{Result, ensure, error},
    },
    codegen::source::{Needs, Source},
};

/// A validated shader, with only what its entry point uses.
pub(in crate::backend) struct Parsed {
    module: Module,
    info: ModuleInfo,
    /// Those of the pipeline's layout, in order. The entry point need not use them all.
    bindings: Vec<(ResourceBinding, naga::AddressSpace)>,
}

fn entry() -> Option<(ShaderStage, String)> {
    Some((ShaderStage::Compute, Source::ENTRY.into()))
}

impl Parsed {
    /// Fails if the shader asks more than `caps` promise, or other than its `needs` say.
    pub fn new(Source { text, needs, .. }: &Source, caps: &Caps) -> Result<Self> {
        use Capabilities as C;
        let (wgsl, mut allowed) = (caps.wgsl().unwrap(), C::empty());
        allowed.set(C::FLOAT64, wgsl.f64);
        let has_matrices = !wgsl.cooperative.is_empty();
        allowed.set(C::COOPERATIVE_MATRIX | C::SHADER_FLOAT16 | C::SUBGROUP, has_matrices);

        let whole = naga::front::wgsl::parse_str(text)
            .map_err(|why| error!(Internal, "{}", why.emit_to_string(text)))?;
        let info = (Validator::new(ValidationFlags::all(), allowed).validate(&whole))
            .map_err(|why| error!(Internal, "{}", why.emit_to_string(text)))?;
        let globals = || whole.global_variables.iter().map(|(_, global)| global);
        let shared = globals().filter(|global| global.space == naga::AddressSpace::WorkGroup);
        let shared_bytes = shared.map(|x| whole.types[x.ty].inner.size(whole.to_ctx())).sum();
        let declared = Needs::new(whole.entry_points[0].workgroup_size[0], shared_bytes);
        ensure!(declared == *needs, Internal, "it declares {declared:?}, and not {needs:?}");
        caps.check_block(declared.threads, shared_bytes)?;
        let is_plain = !text.contains("@size") && !text.contains("@align");
        ensure!(is_plain, Internal, "it has a layout that naga's GLSL would lose");

        let mut bindings: Vec<_> = globals().filter_map(|x| Some((x.binding?, x.space))).collect();
        bindings.sort_by_key(|(binding, _)| *binding);
        let entry = Some((ShaderStage::Compute, Source::ENTRY));
        let (module, info) = process_overrides(&whole, &info, entry, &Default::default()).unwrap();
        Ok(Self { module: module.into_owned(), info: info.into_owned(), bindings })
    }

    pub fn spirv(&self) -> Result<Vec<u8>> {
        let renumbered = (0..).zip(&self.bindings).map(|(binding, (from, _))| {
            let (binding_array_size, external_texture) = (None, false);
            (
                *from,
                spv::BindingInfo {
                    descriptor_set: 0,
                    binding,
                    binding_array_size,
                    external_texture,
                },
            )
        });
        let options = spv::Options {
            lang_version: (1, 6),
            flags: spv::WriterFlags::LABEL_VARYINGS | spv::WriterFlags::FORCE_POINT_SIZE,
            binding_map: renumbered.collect(),
            bounds_check_policies: unchecked(),
            zero_initialize_workgroup_memory: spv::ZeroInitializeWorkgroupMemoryMode::None,
            force_loop_bounding: false,
            emit_int_div_checks: false,
            use_storage_input_output_16: false,
            ..Default::default()
        };
        let (shader_stage, entry_point) = entry().unwrap();
        let pipeline = spv::PipelineOptions { shader_stage, entry_point };
        let words = spv::write_vec(&self.module, &self.info, &options, Some(&pipeline));
        Ok(bytemuck::cast_slice(&words.map_err(|why| error!(Internal, "naga: {why}"))?).to_vec())
    }

    /// Each buffer's slot is its binding, and the buffers' sizes follow.
    pub fn msl(&self) -> Result<String> {
        let target = |&(from, space): &(ResourceBinding, _)| {
            let (buffer, mutable) = (Some(from.binding as u8), is_writable(space));
            (from, msl::BindTarget { buffer, mutable, ..Default::default() })
        };
        let resources = msl::EntryPointResources {
            resources: self.bindings.iter().map(target).collect(),
            sizes_buffer: self.bindings.last().map(|(last, _)| last.binding as u8 + 1),
            immediates_buffer: None,
        };
        let options = msl::Options {
            lang_version: (3, 2),
            per_entry_point_map: [(Source::ENTRY.into(), resources)].into(),
            fake_missing_bindings: false,
            bounds_check_policies: unchecked(),
            zero_initialize_workgroup_memory: false,
            force_loop_bounding: false,
            emit_int_div_checks: false,
            ..Default::default()
        };
        let pipeline = msl::PipelineOptions { entry_point: entry(), ..Default::default() };
        let written = msl::write_string(&self.module, &self.info, &options, &pipeline);
        let (text, mut told) = written.map_err(|why| error!(Internal, "naga: {why}"))?;
        told.entry_point_names.remove(0).map_err(|why| error!(Internal, "naga: {why}"))?;
        Ok(text)
    }

    pub fn hlsl(&self, shader_model: hlsl::ShaderModel) -> Result<String> {
        let register = |register| hlsl::BindTarget { register, ..Default::default() };
        let options = hlsl::Options {
            shader_model,
            binding_map: self.bindings.iter().map(|(x, _)| (*x, register(x.binding))).collect(),
            fake_missing_bindings: false,
            // It holds the number of workgroups, which HLSL has no name for.
            special_constants_binding: Some(register(1)),
            zero_initialize_workgroup_memory: false,
            restrict_indexing: false,
            force_loop_bounding: false,
            ..Default::default()
        };
        let (mut text, pipeline) =
            (String::new(), hlsl::PipelineOptions { entry_point: entry(), ..Default::default() });
        let mut writer = hlsl::Writer::new(&mut text, &options, &pipeline);
        let told = writer.write(&self.module, &self.info, None);
        let mut told = told.map_err(|why| error!(Internal, "naga: {why}"))?;
        told.entry_point_names.remove(0).map_err(|why| error!(Internal, "naga: {why}"))?;
        Ok(text)
    }
}

fn unchecked() -> naga::proc::BoundsCheckPolicies {
    use naga::proc::BoundsCheckPolicy::Unchecked;
    let [index, buffer, image_load, binding_array] = [Unchecked; 4];
    naga::proc::BoundsCheckPolicies { index, buffer, image_load, binding_array }
}

fn is_writable(space: naga::AddressSpace) -> bool {
    space.access().contains(naga::StorageAccess::STORE)
}
