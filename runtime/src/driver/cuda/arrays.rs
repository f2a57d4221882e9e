//! Builds the driver's descriptors for CUDA arrays, their copies and their samplers.

use std::ptr::{null, null_mut, with_exposed_provenance_mut};

use cudarc::driver::sys::{self, CUaddress_mode, CUarray_format, CUfilter_mode, CUmemorytype};
use pitchstone_codegen::ir::Type;

use crate::Result;
use crate::driver::{ArrayShape, Handle};
use crate::error::refuse;
use crate::types::{AddressMode, FilterMode, Sampler};

pub fn descriptor(shape: ArrayShape) -> Result<sys::CUDA_ARRAY3D_DESCRIPTOR> {
    let format = match shape.channel {
        Type::U8 => CUarray_format::CU_AD_FORMAT_UNSIGNED_INT8,
        Type::U16 => CUarray_format::CU_AD_FORMAT_UNSIGNED_INT16,
        Type::U32 => CUarray_format::CU_AD_FORMAT_UNSIGNED_INT32,
        Type::I8 => CUarray_format::CU_AD_FORMAT_SIGNED_INT8,
        Type::I16 => CUarray_format::CU_AD_FORMAT_SIGNED_INT16,
        Type::I32 => CUarray_format::CU_AD_FORMAT_SIGNED_INT32,
        Type::F16 => CUarray_format::CU_AD_FORMAT_HALF,
        Type::F32 => CUarray_format::CU_AD_FORMAT_FLOAT,
        other => refuse!(Unsupported, "a texture's channels cannot be {other:?}"),
    };
    Ok(sys::CUDA_ARRAY3D_DESCRIPTOR {
        Width: shape.width as usize,
        Height: shape.height as usize,
        Depth: 0,
        Format: format,
        NumChannels: shape.channels,
        Flags: sys::CUDA_ARRAY3D_SURFACE_LDST,
    })
}

pub fn resource(array: Handle) -> sys::CUDA_RESOURCE_DESC {
    // SAFETY: zeros are valid for each field, and make the resource an array. Reserved bytes must be zero.
    let mut resource: sys::CUDA_RESOURCE_DESC = unsafe { std::mem::zeroed() };
    resource.res.array.hArray = with_exposed_provenance_mut(array.0);
    resource
}

pub fn sampling(sampler: &Sampler) -> sys::CUDA_TEXTURE_DESC {
    // SAFETY: zeros are valid for each field: no mipmaps, and a border of zeros.
    let mut texture: sys::CUDA_TEXTURE_DESC = unsafe { std::mem::zeroed() };
    texture.addressMode = [match sampler.address_mode {
        AddressMode::Clamp => CUaddress_mode::CU_TR_ADDRESS_MODE_CLAMP,
        AddressMode::Border => CUaddress_mode::CU_TR_ADDRESS_MODE_BORDER,
        AddressMode::Wrap => CUaddress_mode::CU_TR_ADDRESS_MODE_WRAP,
        AddressMode::Mirror => CUaddress_mode::CU_TR_ADDRESS_MODE_MIRROR,
    }; 3];
    texture.filterMode = match sampler.filter_mode {
        FilterMode::Nearest => CUfilter_mode::CU_TR_FILTER_MODE_POINT,
        FilterMode::Linear => CUfilter_mode::CU_TR_FILTER_MODE_LINEAR,
    };
    texture.flags = if sampler.normalized_coordinates { sys::CU_TRSF_NORMALIZED_COORDINATES } else { 0 };
    texture
}

/// Describes a copy of a whole array from tightly packed rows at `host` (if `upload`), or to them.
pub fn copy(array: Handle, host: u64, shape: ArrayShape, upload: bool) -> sys::CUDA_MEMCPY2D {
    let (array, host) = (with_exposed_provenance_mut(array.0), with_exposed_provenance_mut(host as usize));
    let (on_host, in_array) = (CUmemorytype::CU_MEMORYTYPE_HOST, CUmemorytype::CU_MEMORYTYPE_ARRAY);
    sys::CUDA_MEMCPY2D {
        srcXInBytes: 0,
        srcY: 0,
        srcMemoryType: if upload { on_host } else { in_array },
        srcHost: if upload { host as *const _ } else { null() },
        srcDevice: 0,
        srcArray: if upload { null_mut() } else { array },
        srcPitch: shape.row_bytes(),
        dstXInBytes: 0,
        dstY: 0,
        dstMemoryType: if upload { in_array } else { on_host },
        dstHost: if upload { null_mut() } else { host },
        dstDevice: 0,
        dstArray: if upload { array } else { null_mut() },
        dstPitch: shape.row_bytes(),
        WidthInBytes: shape.row_bytes(),
        Height: shape.height as usize,
    }
}
