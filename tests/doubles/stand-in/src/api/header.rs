//! Checks the entry points, structures and error codes against NVIDIA's `cuda.h`, by compiling
//! `static_assert`s.

use std::fmt::Write;
use std::mem::offset_of;

use pitchstone_codegen::toolchain::{Arch, nvcc_for_test};

use super::*;

/// With this macro the header declares every version of a function under its own symbol.
const PRELUDE: &str = "
#define __CUDA_API_VERSION_INTERNAL
#include <cuda.h>
#include <stddef.h>
template <size_t...> struct Sizes {};
template <class... P> Sizes<sizeof(P)...> sizes(CUresult (*)(P...));
template <size_t... N> constexpr bool same(Sizes<N...>, Sizes<N...>) { return true; }
extern \"C\" __global__ void nothing() {}
";

macro_rules! layouts {
    ($($c:literal = $rust:ty { $($c_field:literal = $($field:ident).+),* })*) => {
        [$(($c, size_of::<$rust>(), vec![$(($c_field, offset_of!($rust, $($field).+))),*])),*]
    };
}

#[test]
fn the_interface_is_that_of_cuda_h() {
    let Some(nvcc) = nvcc_for_test() else { return };
    let mut source = PRELUDE.to_owned();
    let subjects = [
        contexts::SIGNATURES,
        copies::SIGNATURES,
        devices::SIGNATURES,
        events::SIGNATURES,
        graphs::SIGNATURES,
        kernels::SIGNATURES,
        managed::SIGNATURES,
        memory::SIGNATURES,
        pools::SIGNATURES,
        streams::SIGNATURES,
        textures::SIGNATURES,
    ];
    for (name, sizes) in subjects.concat() {
        let sizes = sizes.iter().map(usize::to_string).collect::<Vec<_>>().join(", ");
        writeln!(source, "static_assert(same(decltype(sizes({name}))(), Sizes<{sizes}>()));").unwrap();
    }
    for (code, name) in crate::status::NAMES {
        writeln!(source, "static_assert({} == {code});", name.trim_end_matches('\0')).unwrap();
    }
    let layouts = layouts! {
        "CUmemLocation" = Location { "type" = kind }
        "CUmemPoolProps" = pools::Props {
            "location" = location, "maxSize" = max_size, "usage" = usage, "reserved" = reserved
        }
        "CUmemAccessDesc" = pools::Access { "flags" = flags }
        "CUDA_MEMCPY2D" = copies::Copy2d {
            "srcHost" = from.host, "srcPitch" = from.pitch, "dstY" = to.y, "dstMemoryType" = to.memory_type,
            "dstDevice" = to.device, "dstArray" = to.array, "WidthInBytes" = width, "Height" = height
        }
        "CUDA_ARRAY3D_DESCRIPTOR" = textures::Shape {
            "Depth" = depth, "Format" = format, "NumChannels" = channels, "Flags" = flags
        }
        "CUDA_RESOURCE_DESC" = textures::Resource {
            "res.array.hArray" = handle, "res.linear.format" = format, "res.linear.sizeInBytes" = width,
            "res.pitch2D.height" = height, "res.pitch2D.pitchInBytes" = pitch, "flags" = flags
        }
        "CUDA_TEXTURE_DESC" = textures::Sampling {
            "filterMode" = filter, "flags" = flags, "borderColor" = border, "reserved" = reserved
        }
    };
    for (name, size, fields) in layouts {
        writeln!(source, "static_assert(sizeof({name}) == {size});").unwrap();
        for (field, offset) in fields {
            writeln!(source, "static_assert(offsetof({name}, {field}) == {offset});").unwrap();
        }
    }
    if let Err(error) = nvcc.compile("interface", &source, Arch::SM_90) {
        panic!("{error}");
    }
}
