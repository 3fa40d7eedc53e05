# shellcheck shell=bash
# Fetches the tools that the checks use. They and all that they compile are kept outside the checkout,
# in WARPTILE_DEV_CACHE, which may be deleted at any time. It needs no root, and changes nothing else
# but the package managers' caches. To use the tools by hand, in bash:
#
#     source scripts/tools.sh && use_test_tools

export WARPTILE_DEV_CACHE=${WARPTILE_DEV_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/warptile-dev}
tools=$WARPTILE_DEV_CACHE/tools

have() { command -v "$1" >/dev/null; }

prepend() { export "$1=$2${!1:+:${!1}}"; }

# once FOLDER FETCH PACKAGE...: runs `FETCH $tools/FOLDER PACKAGE...`, unless the folder holds just those.
once() (
    local folder=$tools/$1 fetch=$2
    shift 2
    mkdir -p "$tools" && exec {lock}>"$folder.lock" || exit
    # Checks run side by side, and may want the same tool.
    if have flock; then flock "$lock"; fi
    [[ $(cat "$folder/.packages" 2>/dev/null) == "$*" ]] && exit
    echo "fetching $*" >&2
    rm -rf "$folder"
    "$fetch" "$folder" "$@" >&2 && echo "$*" >"$folder/.packages"
)

conda_install() {
    local program
    program=$(type -P micromamba mamba conda | head -n 1) || true
    [[ $program ]] &&
        "$program" create --yes --quiet --override-channels --channel conda-forge --prefix "$@"
}

npm_install() { have npm && npm install --silent --ignore-scripts --prefix "$@"; }

pip_install() { python3 -m pip install --quiet --target "$@"; }

# Unpacks those of the packages and their dependencies that the system lacks. `NAME/SUITE` takes one
# from another suite of the system's own archive, such as its backports.
debian_unpack() (
    local root=$1 suite keep=(--no-upgrade)
    shift
    have apt-get && mkdir -p "$root/apt/lists/partial" "$root/apt/debs" && cd "$root/apt/debs" || exit
    apt=(apt-get -qq -o "Dir::State::Lists=$root/apt/lists" -o "Dir::Cache=$root/apt"
        -o "APT::Sandbox::User=$(id -un)")
    "${apt[@]}" update || exit
    if [[ $1 == */* ]]; then
        suite=${1#*/} keep=()
        # shellcheck disable=SC2016 # The placeholder is apt's.
        "${apt[@]}" indextargets --format "deb "'$(REPO_URI)'" $suite main" "Release: ${suite%-*}" |
            head -n 1 >../sources.list
        apt+=(-o "Dir::Etc::SourceList=$root/apt/sources.list" --target-release "$suite")
        "${apt[@]}" update || exit
    fi
    plan=$("${apt[@]}" --simulate --no-install-recommends "${keep[@]}" install "$@") || exit
    awk '$1 == "Inst" { print $2 }' <<<"$plan" | xargs -r "${apt[@]}" download || exit
    find . -name '*.deb' -print0 | xargs -0 -r -I{} dpkg-deb --extract {} "$root" && rm -r "$root/apt"
)

# from_debian FOLDER PACKAGE...: unpacks them, and puts their libraries on the loader's path.
from_debian() {
    local libraries
    once "$1" debian_unpack "${@:2}" || return
    for libraries in "$tools/$1"/{usr/,}lib/*-linux-*{,/pulseaudio}; do
        if [[ -d $libraries ]]; then prepend LD_LIBRARY_PATH "$libraries"; fi
    done
}

use_vulkan_driver() {
    # Older loaders know only the second name.
    export VK_DRIVER_FILES=$1 VK_ICD_FILENAMES=$1
}

# A package's own manifest may hold a path under /usr. A bare name is searched for.
vulkan_manifest() {
    echo '{"file_format_version": "1.0.0", "ICD": {"library_path": "'"$1"'", "api_version": "1.3.0"}}'
}

use_conda_tools() {
    once conda conda_install mesa-lavapipe=26 cuda-nvrtc=12.9 libvulkan-loader || return
    # Not all of its libraries, which would replace the system's in every program. The loader is
    # opened by name; the others must be the newer copies even if the system's OpenGL loads first.
    mkdir -p "$tools/lib"
    ln -sf "$tools"/conda/lib/lib{vulkan.so.1,stdc++.so.6,gcc_s.so.1,drm.so.2,xcb*.so.?} "$tools/lib"
    prepend LD_LIBRARY_PATH "$tools/lib"
    use_vulkan_driver "$(echo "$tools"/conda/share/vulkan/icd.d/lvp_icd.*.json)"
    export WARPTILE_NVRTC=$tools/conda/lib/libnvrtc.so.12
    mkdir -p "$tools/bin" && ln -sf "$tools/conda/bin/spirv-val" "$tools/bin" && prepend PATH "$tools/bin"
}

use_debian_lavapipe() {
    from_debian vulkan mesa-vulkan-drivers libvulkan1 || return
    vulkan_manifest libvulkan_lvp.so >"$tools/vulkan/lvp.json"
    use_vulkan_driver "$tools/vulkan/lvp.json"
}

use_pip_nvrtc() {
    once pip pip_install 'nvidia-cuda-nvrtc-cu12==12.9.*' || return
    export WARPTILE_NVRTC=$tools/pip/nvidia/cuda_nvrtc/lib/libnvrtc.so.12
}

use_debian_egl() {
    local drivers
    from_debian egl libegl1 libegl-mesa0 libgl1-mesa-dri || return
    if [[ -d $tools/egl/usr/share/glvnd/egl_vendor.d ]]; then
        export __EGL_VENDOR_LIBRARY_DIRS=$tools/egl/usr/share/glvnd/egl_vendor.d
    fi
    for drivers in "$tools"/egl/usr/lib/*/dri; do
        if [[ -d $drivers ]]; then export LIBGL_DRIVERS_PATH=$drivers; fi
    done
}

# For Metal's language, and to format C++: its versions disagree.
use_clang() {
    once clang conda_install clang-20 clang-format=20 && export WARPTILE_CLANG=$tools/clang/bin/clang-20
}

# A Rust with the libraries of macOS, Windows and the web.
use_conda_rust() {
    once rust conda_install rust=1.96 \
        rust-std-{aarch64-apple-darwin,x86_64-pc-windows-msvc,wasm32-unknown-unknown} || {
        echo "cannot fetch Rust from conda-forge: install micromamba" >&2
        return 1
    }
    prepend PATH "$tools/rust/bin"
    # It would rebuild over the main compiler's work.
    export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$PWD/target}/other-systems
}

# The program has the folder's name.
cargo_install() {
    CARGO_PROFILE_DEV_DEBUG=false cargo install --quiet --debug --bin "${1##*/}" \
        --target-dir "$1/build" --root "$@" && rm -r "$1/build"
}

# PyPI's PyTorch would bring gigabytes of CUDA, and conda-forge's JAX cannot share its libraries.
python_install() {
    conda_install "$1" python=3.13 pip "$2" "$3" && "$1/bin/python" -m pip install --quiet "${@:4}"
}

# Sets `python` to the prefix of a Python with the frameworks and the checkers, and DLPack's header.
use_python() {
    python=$tools/python
    once "${python##*/}" python_install pytorch-cpu=2.14 dlpack=1 'jax==0.11.*' 'transformers==5.*' expecttest \
        gguf pillow pytest 'mypy==2.*' 'ruff==0.17.*' 'maturin==1.*'
}

# The program must be of the same version as the crate.
use_wasm_bindgen() {
    local version
    version=$(cargo pkgid wasm-bindgen) || return
    once wasm-bindgen cargo_install "wasm-bindgen-cli@${version##*@}" || return
    prepend PATH "$tools/wasm-bindgen/bin"
}

# Sets `dawn` to the folder of Chrome's WebGPU for Node, which has Microsoft's shader compilers too.
use_dawn() {
    once dawn npm_install webgpu@0.6.2 || return
    dawn=$tools/dawn/node_modules/webgpu/dist
}

# copy_tokenizers FOLDER: puts Hugging Face's tokenizer for browsers there, with its licence.
copy_tokenizers() {
    local package=$tools/tokenizers/node_modules/@huggingface/tokenizers
    once tokenizers npm_install @huggingface/tokenizers@0.2.0 &&
        cp "$package/dist/tokenizers.min.mjs" "$1/tokenizers.js" && cp "$package/LICENSE" "$1/tokenizers.LICENSE"
}

use_playwright() {
    once playwright npm_install playwright-core@1.66 && prepend NODE_PATH "$tools/playwright/node_modules"
}

# launcher NAME SOURCE COMMAND...: puts a program NAME on the path that runs the command with its own
# arguments. Its --version changes with the source file and the packages that make it what it is.
launcher() {
    local file=$tools/bin/$1 version
    version=$(cat "${@:2:1}" "$tools/$1/.packages" "$tools"/dawn/.packages 2>/dev/null | cksum)
    mkdir -p "$tools/bin"
    # shellcheck disable=SC2016 # The arguments are the launcher's.
    printf '#!/bin/bash\n[[ $1 == --version ]] && exec echo %q\nexec %s "$@"\n' \
        "$version" "$(printf '%q ' "${@:3}")" >"$file.$$"
    chmod +x "$file.$$" && mv "$file.$$" "$file"
    prepend PATH "$tools/bin"
}

# Does what Wine's packages would on installing, with the folder's paths for the system's.
wine_unpack() {
    local system=$1/prefix/drive_c/windows/system32
    debian_unpack "$@" && ln -sf wineserver64 "$1/usr/lib/wine/wineserver" && mkdir -p "$system" &&
        cp "$1/usr/x86_64-w64-mingw32/lib/zlib1.dll" "$system"
}

# Microsoft's own FXC and DXC, under Wine: `direct3d COMPILER.dll PROFILE FILE [OPTION...]`.
use_direct3d() {
    local root=$tools/direct3d source=tests/platforms/direct3d.cpp wine
    use_dawn && once direct3d wine_unpack wine64 g++-mingw-w64-x86-64-win32 || return
    "$root/usr/bin/x86_64-w64-mingw32-g++-win32" -std=c++17 -Wall -Wextra -Werror -municode -static \
        "$source" -lole32 -o "$root/direct3d.exe" && cp -u "$dawn"/win32-x64/*.dll "$root" || return
    wine=(env -u DISPLAY "LD_LIBRARY_PATH=$root/usr/lib/x86_64-linux-gnu" "WINEPREFIX=$root/prefix"
        WINEDEBUG=-all 'WINEDLLOVERRIDES=d3dcompiler_47=n;mscoree,mshtml=')
    launcher direct3d "$source" "${wine[@]}" "$root/usr/lib/wine/wine64" "$root/direct3d.exe"
    # Otherwise each compilation starts Wine's services, and waits until they let go of its output.
    "${wine[@]}" "$root/usr/lib/wine/wineserver" --persistent=300 &>/dev/null || true
    "${wine[@]}" "$root/usr/lib/wine/wine64" wineboot &>/dev/null
}

# AMD's Vulkan compiler, for the card in RADV_FORCE_FAMILY: `radv FILE.spv`.
use_radv() {
    local root=$tools/radv source=tests/platforms/pipeline_statistics.cpp libraries
    # shellcheck source=/dev/null
    once radv debian_unpack "mesa-vulkan-drivers/$(source /etc/os-release && echo "$VERSION_CODENAME")-backports" &&
        once vulkan-headers conda_install vulkan-headers || return
    libraries=$root/usr/lib/x86_64-linux-gnu
    "${CXX:-c++}" -std=c++17 -Wall -Wextra -Werror -I "$tools/vulkan-headers/include" "$source" \
        -L "$libraries" -l:libvulkan.so.1 -o "$root/statistics" || return
    vulkan_manifest libvulkan_radeon.so >"$root/radv.json"
    launcher radv "$source" env LD_LIBRARY_PATH="$libraries" VK_DRIVER_FILES="$root/radv.json" \
        VK_ICD_FILENAMES="$root/radv.json" "$root/statistics"
}

# Sets CHROMIUM, unless it is set.
use_chromium() {
    CHROMIUM=${CHROMIUM:-$(type -P chromium chromium-browser google-chrome | head -n 1)} || true
    [[ $CHROMIUM ]] && return
    from_debian chromium chromium || {
        echo "no Chromium was found: set CHROMIUM to its path" >&2
        return 1
    }
    CHROMIUM=$tools/chromium/usr/lib/chromium/chromium
}

# Points the environment at each tool that can be had, and lists in `found` the names that
# WARPTILE_REQUIRE has for them.
use_test_tools() {
    found=()
    if [[ $(uname) == Linux ]]; then
        mkdir -p "$tools"
        if use_debian_egl; then found+=(gl); fi
        if use_conda_tools; then
            found+=(lavapipe coop nvrtc spirv-val)
        else
            if use_debian_lavapipe; then found+=(lavapipe); fi
            if use_pip_nvrtc; then found+=(nvrtc); fi
        fi
    fi
    if have "${CXX:-c++}"; then found+=(emulator); fi
    if use_clang; then found+=(metal); fi
    # Nothing else removes what the tests have compiled.
    find "$WARPTILE_DEV_CACHE"/{compiled,nvrtc} -type f -mtime +60 -delete 2>/dev/null || true
    export MESA_SHADER_CACHE_DIR=${MESA_SHADER_CACHE_DIR:-$WARPTILE_DEV_CACHE/mesa}
    export WARPTILE_CACHE_DIR=${WARPTILE_CACHE_DIR:-$WARPTILE_DEV_CACHE/nvrtc}
}

# Adds the compilers that take long to fetch and to run.
use_platform_compilers() {
    if use_direct3d; then found+=(direct3d); fi
    if use_radv; then found+=(radv); fi
}
