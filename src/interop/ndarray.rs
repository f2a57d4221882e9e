//! Copies between ndarray's arrays and device vectors. It needs the feature `ndarray`.
//!
//! A vector has no shape. It holds an array's elements in row-major order, which is the order of
//! `array.iter()`. An array that is transposed, strided or broadcast is repacked on the host.
//!
//! ```
//! use ndarray::array;
//! use pitchstone::interop::ndarray::{copy_in, copy_out};
//! use pitchstone::prelude::*;
//!
//! let xs = copy_in(&Cuda::new()?, &array![[1, 2, 3], [4, 5, 6]].t())?;
//! assert_eq!(xs.copy_out()?, [1, 4, 2, 5, 3, 6]);
//! assert_eq!(copy_out(&xs, (3, 2))?, array![[1, 4], [2, 5], [3, 6]]);
//! # Ok::<(), pitchstone::Error>(())
//! ```

use std::borrow::Cow;

use ::ndarray::{Array, ArrayRef, Dimension, IntoDimension};
use pitchstone::prelude::*;
use pitchstone::{ErrorKind, Result};

use crate::__private::new_error;

/// Returns the elements of `array` in row-major order, copying them only if they are not stored that way.
fn packed<T: Element, D: Dimension>(array: &ArrayRef<T, D>) -> Result<Cow<'_, [T]>> {
    if let Some(elements) = array.as_slice() {
        return Ok(elements.into());
    }
    // A broadcast view may have far more elements than fit in memory, which must be an error and not an
    // abort.
    let mut elements = Vec::new();
    elements.try_reserve_exact(array.len()).map_err(|why| {
        new_error(
            ErrorKind::OutOfMemory,
            format!("cannot repack an array of shape {:?}: {why}", array.shape()),
        )
    })?;
    elements.extend(array.iter());
    Ok(elements.into())
}

fn check_shape(shape: &impl Dimension, len: usize) -> Result<()> {
    match shape.size_checked() {
        Some(size) if size == len => Ok(()),
        _ => Err(new_error(
            ErrorKind::InvalidInput,
            format!("a vector of {len} elements does not have the shape {shape:?}"),
        )),
    }
}

/// Returns a new vector that holds a copy of an array or a view.
pub fn copy_in<T: Element, D: Dimension>(cuda: &Cuda, array: &ArrayRef<T, D>) -> Result<CUDAVector<T>> {
    cuda.copy_in(&packed(array)?)
}

/// Copies an array or a view to a vector with the same number of elements, and waits until that is done.
pub fn copy_from<T: Element, D: Dimension>(
    vector: &mut impl Writable<Item = T>,
    array: &ArrayRef<T, D>,
) -> Result<()> {
    check_shape(&array.raw_dim(), vector.len())?;
    vector.view_mut().copy_from(&packed(array)?)
}

/// Returns the elements of `vector` as an array of the given shape. It waits as [`CUDAVector::copy_out`]
/// does.
pub fn copy_out<T: Element, S: IntoDimension>(
    vector: &impl Readable<Item = T>,
    shape: S,
) -> Result<Array<T, S::Dim>> {
    let shape = shape.into_dimension();
    check_shape(&shape, vector.len())?;
    Array::from_shape_vec(shape, vector.view().copy_out()?)
        .map_err(|why| new_error(ErrorKind::InvalidInput, why.to_string()))
}

/// Copies `vector` to an array or a view with the same number of elements. It waits as
/// [`CUDAVector::copy_out`] does.
pub fn copy_to<T: Element, D: Dimension>(
    vector: &impl Readable<Item = T>,
    array: &mut ArrayRef<T, D>,
) -> Result<()> {
    check_shape(&array.raw_dim(), vector.len())?;
    match array.as_slice_mut() {
        Some(elements) => vector.view().copy_to(elements),
        None => copy_out(vector, array.raw_dim()).map(|copy| array.assign(&copy)),
    }
}
