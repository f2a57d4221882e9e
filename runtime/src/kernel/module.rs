//! Loading a module on a device, and finding its kernel function.

use std::sync::Arc;

use crate::Result;
use crate::device::{Device, Marks, Objects, Resource};
use crate::driver::{Code, Grid, Handle, Object};
use crate::error::refuse;

/// A loaded module with one kernel function. It stays loaded while any queued launch or graph uses it.
pub(super) struct Module {
    pub resource: Arc<Resource>,
    pub handle: Handle,
    /// The function and its launch shape. Each launch fills in the number of blocks.
    pub grid: Grid,
}

impl Module {
    /// Loads `code`, checks that the function can run with `threads` in a block, and opts in to its dynamic
    /// shared memory.
    pub fn load(
        device: &Arc<Device>,
        code: Code<'_>,
        threads: u32,
        dynamic_shared_bytes: u32,
    ) -> Result<Module> {
        let (driver, name) = (&*device.driver, code.symbol);
        let doing = |error: crate::Error| error.context(format!("cannot load `{name}`"));
        driver.bind()?;
        let module = driver.load_module(code).map_err(doing)?;
        // SAFETY: the module is new, and every launch lists the resource among its uses.
        let resource =
            Resource::new(device, Marks::default(), unsafe { Objects::new(vec![Object::Module(module)]) });
        let function = driver.function(module, name).map_err(doing)?;
        let most = driver.max_threads(function).map_err(doing)?;
        if threads > most {
            // If there is PTX, the caller has checked its launch bounds, so the limit must come from
            // registers.
            let is_opaque = code.compiled.is_some_and(|compiled| compiled.ptx.is_empty());
            let limit = if is_opaque { "registers, or `__launch_bounds__`," } else { "registers" };
            refuse!(
                InvalidInput,
                "`{name}` has {limit} for {most} threads a block, not {threads}; use fewer"
            );
        }
        if dynamic_shared_bytes > 0 {
            driver.allow_dynamic_shared(function, dynamic_shared_bytes).map_err(doing)?;
        }
        let (blocks_yz, threads_yz) = ([1; 2], [1; 2]);
        let grid = Grid { function, blocks: 0, blocks_yz, threads, threads_yz, dynamic_shared_bytes };
        Ok(Module { resource, handle: module, grid })
    }
}
