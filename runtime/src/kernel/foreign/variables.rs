//! The `__device__` and `__constant__` variables of a foreign kernel's module.

use pitchstone_dsl::Element;

use super::{ForeignKernel, names};
use crate::Result;
use crate::device::Access;
use crate::driver::Transfer;
use crate::error::refuse;
use crate::memory::bytes;

impl<S> ForeignKernel<S> {
    /// Returns the address and size of the variable `name`.
    fn locate(&self, name: &str) -> Result<(u64, usize)> {
        let (function, driver) = (&self.function, &self.cuda.device_state().driver);
        let known = || function.variables.iter().map(String::as_str);
        let symbol = match names::matching(name, known())[..] {
            [] => name,
            [symbol] => symbol,
            ref several => {
                refuse!(InvalidInput, "`{name}` may be any of {}; name one", names::list(several.to_vec()))
            }
        };
        driver.bind()?;
        match driver.variable(function.module.handle, symbol)? {
            Some(found) => Ok(found),
            None => refuse!(
                InvalidInput,
                "there is no variable `{name}`; the code declares {}",
                names::list(known())
            ),
        }
    }

    /// Copies `values` to the start of a `__device__` or `__constant__` variable of the kernel's module. The
    /// copy follows the launches that are queued, and the call waits for it. Each loaded kernel has its own
    /// variables, even if others were loaded from the same code.
    ///
    /// # Safety
    ///
    /// With these values, later launches must still keep the promises that were made to
    /// [`Foreign::load`](super::Foreign::load).
    pub unsafe fn set_variable<T: Element>(&self, name: &str, values: &[T]) -> Result<()> {
        bytes::require_native::<T>(bytes::SHARE_NUMBERS)?;
        let ((to, capacity), data) = (self.locate(name)?, bytes::of_slice(values));
        let (from, bytes) = (data.as_ptr().expose_provenance() as u64, data.len());
        if bytes > capacity {
            refuse!(InvalidInput, "cannot copy {bytes} bytes to `{name}`, which has {capacity}");
        }
        let transfer = (bytes > 0).then_some(Transfer::Upload { to, from, bytes });
        // SAFETY: the variable has at least that size. It lives in the module, which every launch lists among
        // its uses.
        unsafe { self.function.module.resource.copy_blocking(transfer, Access::Write, false) }
    }

    /// Waits for the kernel's queued launches, and copies a `__device__` or `__constant__` variable of its
    /// module to the host. The variable's size must be a multiple of `T`'s.
    pub fn variable<T: Element>(&self, name: &str) -> Result<Vec<T>> {
        bytes::require_native::<T>(bytes::SHARE_NUMBERS)?;
        let ((from, bytes), resource) = (self.locate(name)?, &self.function.module.resource);
        if bytes == 0 || !bytes.is_multiple_of(T::__SIZE) {
            refuse!(InvalidInput, "`{name}` has {bytes} bytes, which elements of {} do not fill", T::__SIZE);
        }
        // A launch is ordered as a read of its module, although it may write a variable. So wait for every
        // use, as a write would.
        resource.report_all()?;
        // SAFETY: the copy writes every byte of the buffer that it is given, from a variable that lives in
        // the module.
        unsafe {
            bytes::receive(bytes / T::__SIZE, |to| {
                resource.copy_blocking(Some(Transfer::Download { to, from, bytes }), Access::Write, true)
            })
        }
    }
}
