//! cudarc's slices as arguments and outputs of a launch.

use std::sync::Arc;

use cudarc::driver::{CudaSlice, CudaStream, CudaView, CudaViewMut, DevicePtr, DevicePtrMut, DeviceSlice};
use pitchstone_dsl::{Element, Mutable, Pull, Push};

use super::cudarc::{check_context, convert};
use super::raw;
use crate::device::{Access, Borrowed, Resource};
use crate::kernel::args::{Arg, Outputs, Passed};
use crate::{Cuda, Result};

/// One of cudarc's own types. Anybody may implement its `DevicePtr`, so that trait proves nothing.
pub(crate) trait Slice {
    fn len(&self) -> usize;

    fn home(&self) -> &Arc<CudaStream>;

    /// Has cudarc order and note a use on `stream`, and gives the address.
    fn touch(&mut self, stream: &CudaStream) -> u64;
}

/// Notes the end of our use with cudarc when it is dropped.
struct Touch<'a> {
    slice: &'a mut dyn Slice,
    home: Arc<CudaStream>,
}

impl Drop for Touch<'_> {
    fn drop(&mut self) {
        self.slice.touch(&self.home);
    }
}

/// Our use of a cudarc slice, which to cudarc is work on the slice's own stream.
pub(crate) struct Visit<'a> {
    /// It comes first, so that the stream follows our work before cudarc records its event.
    borrowed: Borrowed,
    touch: Touch<'a>,
    pub address: u64,
}

impl<'a> Visit<'a> {
    pub fn new(cuda: &Cuda, slice: &'a mut dyn Slice) -> Result<Visit<'a>> {
        let (device, home) = (cuda.device_state(), slice.home().clone());
        check_context(device, &home)?;
        let stream = raw::handle(home.cu_stream());
        device.check_guest(stream)?;
        let address = slice.touch(&home);
        home.context().check_err().map_err(convert)?;
        // SAFETY: the stream is of that context, and `touch` holds it for longer.
        let borrowed = unsafe { Borrowed::new(device, stream)? };
        Ok(Visit { borrowed, touch: Touch { slice, home }, address })
    }

    pub fn resource(&self) -> &Arc<Resource> {
        &self.borrowed.resource
    }

    pub fn end(self) -> Result<()> {
        let Visit { borrowed, touch, .. } = self;
        let (home, outcome) = (touch.home.clone(), borrowed.end());
        drop(touch);
        outcome.and_then(|()| home.context().check_err().map_err(convert))
    }
}

/// A slice among a launch's operands, whose address is not known yet.
pub(crate) struct Visitor<'a> {
    slice: &'a mut dyn Slice,
    access: Access,
    /// Its position among the operands.
    position: usize,
    /// Where its address goes: among the outputs if it is overwritten, else among the words.
    index: usize,
}

/// The visits of one launch.
pub(crate) struct Visits<'a>(Vec<(Visit<'a>, Access)>);

impl Visits<'_> {
    pub fn end(self) -> Result<()> {
        self.0.into_iter().try_for_each(|(visit, _)| visit.end())
    }
}

impl<'a> Passed<'a> {
    fn visitor(&mut self, slice: &'a mut dyn Slice, access: Access) {
        let len = slice.len() as u64;
        let index = if access == Access::Overwrite {
            self.outputs.push((0, len));
            self.outputs.len() - 1
        } else {
            self.words.extend([0, len]);
            self.words.len() - 2
        };
        self.visitors.push(Visitor { slice, access, position: self.count, index });
        self.count += 1;
    }

    /// Begins the visit of each of cudarc's slices, and fills in its address.
    pub(crate) fn receive(&mut self, cuda: &Cuda) -> Result<Visits<'a>> {
        let mut visits = Vec::new();
        for Visitor { slice, access, position, index } in std::mem::take(&mut self.visitors) {
            let visit = Visit::new(cuda, slice).map_err(|error| error.context(self.operand(position)))?;
            *(if access == Access::Overwrite {
                &mut self.outputs[index].0
            } else {
                &mut self.words[index]
            }) = visit.address;
            visits.push((visit, access));
        }
        Ok(Visits(visits))
    }

    /// The same operands, with the visits among their uses.
    pub(crate) fn with<'b>(&'b self, visits: &'b Visits<'_>) -> Passed<'b> {
        let theirs = visits.0.iter().map(|(visit, access)| visit.resource().used(*access));
        Passed {
            words: self.words.clone(),
            outputs: self.outputs.clone(),
            uses: self.uses.iter().copied().chain(theirs).collect(),
            visitors: Vec::new(),
            ..*self
        }
    }
}

/// Lets each type be passed as each `$Trait<$parameter>`. `$slice` finds cudarc's own type in `$this`.
macro_rules! operands {
    ($method:ident, $roles:tt: $($type:ty => |$this:ident| $slice:expr;)*) => {$(
        impl<T> Slice for $type {
            fn len(&self) -> usize {
                let $this = self;
                DeviceSlice::len(&$slice)
            }

            fn home(&self) -> &Arc<CudaStream> {
                let $this = self;
                DeviceSlice::stream(&$slice)
            }

            fn touch(&mut self, stream: &CudaStream) -> u64 {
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
                to.visitor(self, Access::$access);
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
