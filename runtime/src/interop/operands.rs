//! cudarc's slices as arguments and outputs of a launch.

use std::sync::Arc;

use cudarc::driver::{CudaSlice, CudaStream, CudaView, CudaViewMut, DevicePtr, DevicePtrMut, DeviceSlice};
use pitchstone_dsl::{Element, Mutable, Pull, Push};

use super::cudarc::reject_restricted;
use crate::Result;
use crate::device::{Access, CudarcSlice};
use crate::kernel::args::{Arg, Outputs, Passed};
use crate::memory::bytes::{self, Restricted};

/// Fails if a kernel cannot safely access a cudarc slice of `T` in this way. Writing a `bool` is allowed,
/// because a kernel writes only 0 or 1. Writing a `char` is not, because a kernel copies one without
/// validating it.
fn check_element<T: Element>(access: Access) -> Result<()> {
    match access {
        Access::Read => bytes::require_native::<T>(bytes::SHARE_NUMBERS),
        _ => reject_restricted::<T>(&[Restricted::Char]),
    }
}

/// Implements `CudarcSlice` for each type, and each `$Trait<$parameter>` in `$roles`. `$slice` dereferences
/// `$this` to cudarc's own slice or view.
macro_rules! operands {
    ($method:ident, $roles:tt: $($type:ty => |$this:ident| $slice:expr;)*) => {$(
        impl<T> CudarcSlice for $type {
            fn len(&self) -> usize {
                let $this = self;
                DeviceSlice::len(&$slice)
            }

            fn own_stream(&self) -> &Arc<CudaStream> {
                let $this = self;
                DeviceSlice::stream(&$slice)
            }

            fn register_use(&mut self, stream: &CudaStream) -> u64 {
                let $this = self;
                $slice.$method(stream).0
            }
        }

        operands!($type: $roles);
    )*};
    ($type:ty: [$($Trait:ident<$parameter:ty> $access:ident),*]) => {$(
        #[diagnostic::do_not_recommend]
        impl<T: Element> $Trait<$parameter> for $type {
            fn pass<'a>(&'a mut self, to: &mut Passed<'a>) {
                to.cudarc_operand(self, Access::$access, check_element::<T>);
            }
        }
    )*};
}

operands! {
    device_ptr, [Arg<Pull<T>> Read, Arg<*const T> Read]:
    &CudaSlice<T> => |it| **it;
    &&CudaSlice<T> => |it| ***it;
    &&mut CudaSlice<T> => |it| ***it;
    CudaView<'_, T> => |it| *it;
    &CudaView<'_, T> => |it| **it;
    &&CudaView<'_, T> => |it| ***it;
    &CudaViewMut<'_, T> => |it| **it;
    &&mut CudaViewMut<'_, T> => |it| ***it;
}

operands! {
    device_ptr_mut, [Arg<Mutable<T>> Modify, Arg<*mut T> Modify, Outputs<Push<T>> Overwrite, Outputs<*mut T> Overwrite]:
    &mut CudaSlice<T> => |it| **it;
    CudaViewMut<'_, T> => |it| *it;
    &mut CudaViewMut<'_, T> => |it| **it;
}
