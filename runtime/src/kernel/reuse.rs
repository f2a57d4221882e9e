//! Kernels that a device keeps loaded, for library functions that are called again and again.

use std::any::TypeId;
use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use pitchstone_codegen::ir;
use pitchstone_dsl::KernelFn;

use super::Kernel;
use super::capture::Choices;
use super::launch::Loaded;
use crate::{Cuda, Result};

/// A program that makes new closures without end must not load kernels without end.
const MOST_KEPT: usize = 256;

/// A function's type and its threads, and what it recorded unless those say it all.
type Key = (TypeId, u32, Option<String>);

#[derive(Default)]
pub(crate) struct Reused(Mutex<HashMap<Key, Arc<Loaded>>>);

impl Reused {
    fn lock(&self) -> MutexGuard<'_, HashMap<Key, Arc<Loaded>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn find_or_load(
    cuda: &Cuda,
    key: Key,
    record: impl FnOnce() -> Result<ir::Kernel, ir::Fault>,
) -> Result<Arc<Loaded>> {
    if let Some(loaded) = cuda.kernels().lock().get(&key) {
        return Ok(loaded.clone());
    }
    let choices = Choices::new(key.1.into());
    let loaded = Arc::new(choices.load(cuda, choices.lower(record(), cuda.environment())?)?);
    // Unloading waits for the device, so it happens after the lock is released.
    let mut dropped = HashMap::new();
    let mut kept = cuda.kernels().lock();
    if kept.len() >= MOST_KEPT {
        std::mem::swap(&mut *kept, &mut dropped);
    }
    Ok(kept.entry(key).or_insert_with(|| loaded.clone()).clone())
}

/// As [`Cuda::capture`], but only once for each type, so `function` must always record the same.
pub fn reuse_by_type<F: KernelFn<A> + 'static, A>(
    cuda: &Cuda,
    threads: u32,
    function: F,
) -> Result<Kernel<F::Signature>> {
    let key = (TypeId::of::<F>(), threads, None);
    Ok(Kernel::new(cuda, find_or_load(cuda, key, || function.record(threads))?))
}

/// As [`Cuda::capture`], but it only records, unless what it records is new.
pub fn reuse_by_body<F: KernelFn<A> + 'static, A>(
    cuda: &Cuda,
    threads: u32,
    function: F,
) -> Result<Kernel<F::Signature>> {
    let recorded = function.record(threads);
    let described = recorded.as_ref().map(|kernel| {
        // Constants may stand in the text of a message and nowhere else.
        let panics = kernel.sites.iter().map(|site| site.fault([0; 2]).message);
        let prints = kernel.prints.iter().map(|print| (print.format)(&vec![0; print.words]));
        format!("{kernel:?}{:?}", panics.chain(prints).collect::<Vec<_>>())
    });
    let key = (TypeId::of::<F>(), threads, Some(described.unwrap_or_default()));
    Ok(Kernel::new(cuda, find_or_load(cuda, key, || recorded)?))
}
