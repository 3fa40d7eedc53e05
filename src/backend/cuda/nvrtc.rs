//! NVIDIA's run-time compiler. cudarc's wrapper has neither in-memory headers nor CUBINs.

use std::{
    error::Error as _,
    ffi::{CStr, CString, c_char, c_int, c_void},
    fmt,
    path::{Path, PathBuf},
    ptr::{null, null_mut},
};

use libloading::Library;

use super::{
    card::Version,
    target::{Compiler, Target},
};
use crate::{
    base::error::{Error, ErrorKind, Result, ensure, error},
    codegen::source::Source,
};

type Program = *mut c_void;
type Strings = *const *const c_char;

/// The pair of functions that give the size and then the bytes of one of a program's results.
type Getters = (
    unsafe extern "C" fn(Program, *mut usize) -> c_int,
    unsafe extern "C" fn(Program, *mut u8) -> c_int,
);

pub(crate) struct Nvrtc {
    pub compiler: Compiler,
    /// The version with its patch level, such as `12.9.86`.
    pub build: String,
    create: unsafe extern "C" fn(
        *mut Program,
        *const c_char,
        *const c_char,
        c_int,
        Strings,
        Strings,
    ) -> c_int,
    compile: unsafe extern "C" fn(Program, c_int, Strings) -> c_int,
    destroy: unsafe extern "C" fn(*mut Program) -> c_int,
    describe: unsafe extern "C" fn(c_int) -> *const c_char,
    log: Getters,
    ptx: Getters,
    cubin: Getters,
}

/// A compilation that succeeded.
#[derive(Clone)]
pub(crate) struct Output {
    pub ptx: String,
    /// Empty for a PTX target.
    pub cubin: Vec<u8>,
    /// Warnings and, for a CUBIN, the assembler's count of registers and spills.
    pub log: String,
}

impl Nvrtc {
    /// `path` is a file, or a bare name for the system's loader to find.
    pub fn load(path: &Path) -> Result<Self> {
        let library = open(path)?;
        macro_rules! function {
            ($name:literal) => {
                // SAFETY: each function is given the type that nvrtc.h declares for it.
                *unsafe { library.get($name) }.map_err(|_| {
                    error!(
                        Unavailable,
                        "{} is not NVRTC 12 or 13: it lacks {}",
                        path.display(),
                        $name
                    )
                })?
            };
        }
        let get_version: unsafe extern "C" fn(*mut u32, *mut u32) -> c_int =
            function!("nvrtcVersion");
        let count_archs: unsafe extern "C" fn(*mut u32) -> c_int =
            function!("nvrtcGetNumSupportedArchs");
        let list_archs: unsafe extern "C" fn(*mut u32) -> c_int =
            function!("nvrtcGetSupportedArchs");
        let (mut version, mut count) = (Version(0, 0), 0);
        // SAFETY: the pointers are to locals, and the list has the length that NVRTC asked for.
        let archs = unsafe {
            get_version(&mut version.0, &mut version.1);
            count_archs(&mut count);
            let mut archs = vec![0; count as usize];
            list_archs(archs.as_mut_ptr());
            archs
        };
        let (Some(&arch), 12..) = (archs.last(), version.0) else {
            return Err(error!(
                Unavailable,
                "{} is NVRTC {version}, older than 12",
                path.display()
            ));
        };
        // NVRTC asks the loader for this by name, which fails off the loader's path unless a
        // library of that name is already in the process.
        let builtins = builtins_beside(path, version);
        if builtins.is_absolute() && builtins.exists() {
            open(&builtins)?;
        }
        let mut nvrtc = Self {
            compiler: Compiler { version, archs },
            build: version.to_string(),
            create: function!("nvrtcCreateProgram"),
            compile: function!("nvrtcCompileProgram"),
            destroy: function!("nvrtcDestroyProgram"),
            describe: function!("nvrtcGetErrorString"),
            log: (function!("nvrtcGetProgramLogSize"), function!("nvrtcGetProgramLog")),
            ptx: (function!("nvrtcGetPTXSize"), function!("nvrtcGetPTX")),
            cubin: (function!("nvrtcGetCUBINSize"), function!("nvrtcGetCUBIN")),
        };
        // A broken installation shows now, while another can be tried. Only PTX has the patch level.
        let probe = nvrtc
            .run("probe", "", &[], Target::Ptx(arch), Self::options(Target::Ptx(arch)))
            .map_err(|why| error!(Unavailable, "{} does not work: {why}", path.display()))?;
        if let Some(build) = probe.ptx.lines().find_map(|line| line.split_once(", V")) {
            nvrtc.build = build.1.trim().into();
        }
        Ok(nvrtc)
    }

    /// With the source and the compiler, these decide the output.
    pub fn options(target: Target) -> Vec<String> {
        let mut options = vec!["--std=c++17".into(), format!("--gpu-architecture={target}")];
        // It would lift the whole process's stack limit meanwhile, which other threads' children inherit.
        options.push("--modify-stack-limit=false".into());
        if let Target::Cubin(_) = target {
            options.push("--ptxas-options=-v".into());
        }
        options
    }

    /// May be called from several threads at once.
    pub fn compile(&self, source: &Source, target: Target) -> Result<Output> {
        let mut options = Self::options(target);
        if source.needs.hopper.is_some() {
            // `sm_90a` has the instructions that later cards do not.
            options[1].push('a');
        }
        self.run(&source.name, &source.text, Source::CUDA_FILES, target, options)
    }

    pub(super) fn run(
        &self,
        name: &str,
        text: &str,
        files: &[(&str, &str)],
        target: Target,
        options: Vec<String>,
    ) -> Result<Output> {
        let main = CStrings::new([text, &format!("{name}.cu")])?;
        let names = CStrings::new(files.iter().map(|file| file.0))?;
        let texts = CStrings::new(files.iter().map(|file| file.1))?;
        let options = CStrings::new(options)?;
        let failed = |status, log: &str| {
            // SAFETY: NVRTC returns a static string for any number.
            let why = unsafe { CStr::from_ptr((self.describe)(status)) }.to_string_lossy();
            let kind = if status == 1 { ErrorKind::OutOfMemory } else { ErrorKind::Internal };
            let message = format!("{self} could not compile {name} for {target}: {why}\n{log}");
            Error::new(kind, message.trim_end())
        };

        let mut program = null_mut();
        // SAFETY: every string outlives the program, and each list has the length given with it.
        // Results are read into buffers of the size that NVRTC names, before it is destroyed.
        unsafe {
            let [text, name] = [main.pointers[0], main.pointers[1]];
            let status =
                (self.create)(&mut program, text, name, texts.len(), texts.list(), names.list());
            if status != 0 {
                return Err(failed(status, ""));
            }
            let status = (self.compile)(program, options.len(), options.list());
            let [log, ptx, cubin] = [self.log, self.ptx, self.cubin].map(|(size, bytes)| {
                let mut len = 0;
                size(program, &mut len);
                let mut result = vec![0; len];
                if len > 0 && bytes(program, result.as_mut_ptr()) == 0 { result } else { vec![] }
            });
            (self.destroy)(&mut program);

            let [log, ptx] =
                [log, ptx].map(|text| String::from_utf8_lossy(&text).replace('\0', ""));
            if status != 0 {
                return Err(failed(status, &log));
            }
            let empty =
                if let Target::Cubin(_) = target { cubin.is_empty() } else { ptx.is_empty() };
            ensure!(!empty, Internal, "{self} gave no code for {target}");
            Ok(Output { ptx, cubin, log })
        }
    }
}

impl fmt::Display for Nvrtc {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "NVRTC {}", self.build)
    }
}

/// The library stays for good: NVRTC leaves thread-local destructors that would outlive it.
fn open(path: &Path) -> Result<&'static Library> {
    // SAFETY: this runs the library's initialisers. It has NVRTC's name, or the user named it.
    let library = unsafe { Library::new(path) }.map_err(|why| {
        let why = why.source().map_or_else(|| why.to_string(), ToString::to_string);
        error!(Unavailable, "{} could not be loaded: {why}", path.display())
    })?;
    Ok(Box::leak(Box::new(library)))
}

fn builtins_beside(path: &Path, Version(major, minor): Version) -> PathBuf {
    let name = if cfg!(windows) {
        format!("nvrtc-builtins64_{major}{minor}.dll")
    } else {
        format!("libnvrtc-builtins.so.{major}.{minor}")
    };
    // Beside the file itself, if `path` is a link to it.
    let target = path.is_absolute().then(|| path.canonicalize().ok()).flatten();
    let beside_target = target.map(|file| file.with_file_name(&name)).filter(|file| file.exists());
    beside_target.unwrap_or_else(|| path.with_file_name(name))
}

/// A list of C strings, as C wants it.
struct CStrings {
    pointers: Vec<*const c_char>,
    _strings: Vec<CString>,
}

impl CStrings {
    fn new(texts: impl IntoIterator<Item = impl Into<Vec<u8>>>) -> Result<Self> {
        let strings: Result<Vec<_>, _> = texts.into_iter().map(CString::new).collect();
        let strings = strings.map_err(|_| error!(Internal, "a kernel's text holds a zero byte"))?;
        Ok(Self { pointers: strings.iter().map(|text| text.as_ptr()).collect(), _strings: strings })
    }

    fn len(&self) -> c_int {
        self.pointers.len() as c_int
    }

    fn list(&self) -> Strings {
        if self.pointers.is_empty() { null() } else { self.pointers.as_ptr() }
    }
}
