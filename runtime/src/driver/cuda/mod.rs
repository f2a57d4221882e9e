//! A GPU, through the CUDA driver library. The library is opened at run time, so nothing links against CUDA.
//!
//! `library` finds and initialises the driver, `symbols` declares its entry points, and `attributes` queries
//! a device. This file opens a [`Gpu`] and tracks its sticky error, and `calls` implements `Driver` for it.

mod arrays;
mod attributes;
mod calls;
mod context;
mod library;
mod symbols;

use std::sync::{Arc, OnceLock};

use context::Retained;
use cudarc::driver::CudaContext;
pub(crate) use library::Api;
pub(super) use symbols::groups;
use symbols::{Graphs, Pools, Textures};

use super::{Handle, lacks};
use crate::error::is_sticky;
use crate::properties::{Capabilities, Properties};
use crate::{Error, Result};

/// Calls an entry point of `$group`, and converts its `CUresult` to a `Result` with `$checker.check`.
macro_rules! call {
    ($checker:expr, $group:expr => $name:ident($($argument:expr),*)) => {
        $checker.check(stringify!($name), ($group.$name)($($argument),*))
    };
}
use call;

/// One GPU, in its primary context or in a context of cudarc's.
pub(crate) struct Gpu {
    api: Api,
    context: Handle,
    owner: Owner,
    properties: Properties,
    capabilities: Capabilities,
    nearest_nodes: Vec<Option<u32>>,
    /// The first sticky error: one that destroys the context, such as an illegal address. Every later call
    /// returns it.
    sticky: OnceLock<Error>,
}

/// The reference that keeps the context alive.
enum Owner {
    Primary(Box<Retained>),
    Cudarc { _context: Arc<CudaContext> },
}

impl Gpu {
    /// Opens GPU `ordinal` in its primary context.
    pub fn open(api: Api, ordinal: u32) -> Result<Gpu> {
        Gpu::new(api, ordinal, None)
    }

    /// Opens the GPU of a cudarc context, in that context.
    pub fn in_context(context: &Arc<CudaContext>) -> Result<Gpu> {
        Gpu::new(Api::of_cudarc()?, context.ordinal() as u32, Some(context.clone()))
    }

    fn new(api: Api, ordinal: u32, owner: Option<Arc<CudaContext>>) -> Result<Gpu> {
        let (device, properties) = (api.device(ordinal)?, api.properties(ordinal)?);
        let capabilities = api.capabilities(device)?;
        let nearest_nodes =
            (0..api.device_count).map(|other| api.nearest_node(api.device(other)?)).collect::<Result<_>>()?;
        let (context, owner) = match owner {
            Some(owner) => (Handle::of(owner.cu_ctx()), Owner::Cudarc { _context: owner }),
            None => Retained::new(api, device)
                .map(|(context, retained)| (context, Owner::Primary(retained.into())))?,
        };
        Ok(Gpu { api, context, owner, properties, capabilities, nearest_nodes, sticky: OnceLock::new() })
    }

    #[inline]
    fn check(&self, name: &str, code: u32) -> Result<()> {
        if code == 0 { Ok(()) } else { Err(self.failure(name, code)) }
    }

    /// Builds the error for a failed call, and stores it if it is sticky. After a sticky error, returns that
    /// one.
    #[cold]
    fn failure(&self, name: &str, code: u32) -> Error {
        let error = library::describe(self.api.text, name, code);
        if is_sticky(code) {
            self.sticky.get_or_init(|| error.clone());
            if let Owner::Primary(retained) = &self.owner {
                retained.mark_lost();
            }
        }
        self.sticky.get().cloned().unwrap_or(error)
    }

    fn pools(&self) -> Result<&Pools> {
        self.api.pools.as_ref().ok_or_else(|| lacks("memory pools"))
    }

    fn graphs(&self) -> Result<&Graphs> {
        self.api.graphs.as_ref().ok_or_else(|| lacks("graphs"))
    }

    fn textures(&self) -> Result<&Textures> {
        self.api.textures.as_ref().ok_or_else(|| lacks("textures"))
    }
}
