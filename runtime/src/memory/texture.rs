//! Images that kernels sample and write.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use pitchstone_dsl::element;

use super::bytes;
use crate::device::{Access, Marks, Objects, Resource};
use crate::driver::{ArrayShape, Handle, Object, Transfer};
use crate::error::refuse;
use crate::{AddressMode, Cuda, FilterMode, Result, Sampler, Texel};

/// An image in a CUDA array, with the [`Sampler`] through which kernels read it.
///
/// A kernel's `Texture<T>` parameter takes `&texture`, and has the methods of
/// [`TextureExp`](crate::TextureExp). A [`Surface<T>`](crate::Surface) parameter takes `&mut texture`.
/// Dropping a texture waits for the work that uses it.
pub struct Texture<T> {
    pub(crate) resource: Arc<Resource>,
    array: Handle,
    shape: ArrayShape,
    pub(crate) sampled: u64,
    pub(crate) surface: u64,
    texel: PhantomData<T>,
}

impl Cuda {
    /// Creates a texture of one row that holds `texels`.
    pub fn texture_1d<T: Texel>(&self, texels: &[T], sampler: Sampler) -> Result<Texture<T>> {
        self.texture_2d(texels.len(), 1, texels, sampler)
    }

    /// Creates a texture that holds `texels`, in row-major order.
    pub fn texture_2d<T: Texel>(
        &self,
        width: usize,
        height: usize,
        texels: &[T],
        sampler: Sampler,
    ) -> Result<Texture<T>> {
        if !self.capabilities().textures {
            refuse!(Unsupported, "this driver has no textures");
        }
        let (widest, highest) = self.properties().max_texture;
        if !(1..=widest as usize).contains(&width) || !(1..=highest as usize).contains(&height) {
            refuse!(
                InvalidInput,
                "a texture cannot be {width} x {height}; use from 1 x 1 to {widest} x {highest}"
            );
        }
        if let (AddressMode::Wrap | AddressMode::Mirror, false) =
            (sampler.address_mode, sampler.normalized_coordinates)
        {
            refuse!(InvalidInput, "`{:?}` needs `normalized_coordinates(true)`", sampler.address_mode);
        }
        if sampler.filter_mode == FilterMode::Linear && element::layout::<T::Sample>().fields[0].ty.is_int() {
            refuse!(
                InvalidInput,
                "32-bit integers cannot be blended; use `FilterMode::Nearest`, or `f32` texels"
            );
        }
        let fields = element::layout::<T>().fields;
        let (channel, channels) = (fields[0].ty, fields.len() as u32);
        let shape = ArrayShape { channel, channels, width: width as u32, height: height as u32 };
        check_texels(shape, texels.len())?;

        let (device, mut objects) = (self.device_state(), Vec::new());
        device.driver.bind()?;
        let mut make = || -> Result<_> {
            let array = device.driver.create_array(shape)?;
            objects.push(Object::Array(array));
            let sampled = device.driver.create_texture(array, &sampler)?;
            objects.push(Object::Texture(sampled));
            let surface = device.driver.create_surface(array)?;
            objects.push(Object::Surface(surface));
            Ok((array, sampled, surface))
        };
        let made = make();
        // SAFETY: the objects are new, and every copy and launch lists the resource among its uses.
        let resource = Resource::new(device, Marks::default(), unsafe { Objects::new(objects) });
        let (array, sampled, surface) = made.map_err(|error| error.context("cannot make a texture"))?;
        let mut texture = Texture { resource, array, shape, sampled, surface, texel: PhantomData };
        texture.copy_from(texels)?;
        Ok(texture)
    }
}

fn check_texels(ArrayShape { width, height, .. }: ArrayShape, given: usize) -> Result<()> {
    if u64::from(width) * u64::from(height) != given as u64 {
        refuse!(InvalidInput, "{given} texels do not make a texture of {width} x {height}");
    }
    Ok(())
}

impl<T: Texel> Texture<T> {
    /// Returns the number of texels in each row.
    pub fn width(&self) -> usize {
        self.shape.width as usize
    }

    /// Returns the number of rows.
    pub fn height(&self) -> usize {
        self.shape.height as usize
    }

    /// Replaces all texels, in row-major order, and waits for the copy.
    pub fn copy_from(&mut self, texels: &[T]) -> Result<()> {
        check_texels(self.shape, texels.len())?;
        let texels = bytes::of_slice(texels);
        let from = texels.as_ptr().expose_provenance() as u64;
        let transfer = Transfer::ToArray { array: self.array, from, shape: self.shape };
        // SAFETY: the bytes fill the array exactly.
        unsafe { self.resource.copy_blocking(Some(transfer), Access::Overwrite, false) }
    }

    /// Waits for the work that writes the texture, and copies its texels to the host in row-major order.
    pub fn copy_out(&self) -> Result<Vec<T>> {
        let transfer = |to| Some(Transfer::FromArray { array: self.array, to, shape: self.shape });
        // SAFETY: the copy writes every byte of the buffer that it is given.
        unsafe {
            bytes::receive(self.width() * self.height(), |to| {
                self.resource.copy_blocking(transfer(to), Access::Read, true)
            })
        }
    }
}

impl<T: Texel> fmt::Debug for Texture<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Texture<{}>({} x {})", std::any::type_name::<T>(), self.width(), self.height())
    }
}
