//! The cache of loaded kernels behind [`Cuda::capture_once`].

use std::any::{Any, TypeId};
use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use pitchstone_dsl::KernelFn;
use pitchstone_dsl::recorder::Purpose;

use super::launch::Loaded;
use super::{Kernel, block_size, count};
use crate::error::refuse;
use crate::{Cuda, Error, ErrorKind, Result};

/// The most kernels that stay loaded, so that a program which keeps making new keys does not leak them.
const CACHE_CAPACITY: usize = 256;

struct CacheEntry {
    function: TypeId,
    threads: i64,
    key: Box<dyn Any + Send>,
    loaded: Arc<Loaded>,
}

/// A least-recently-used cache of loaded kernels. The most recently used entry is last.
#[derive(Default)]
pub(crate) struct KernelCache(Mutex<Vec<CacheEntry>>);

impl KernelCache {
    fn lock(&self) -> MutexGuard<'_, Vec<CacheEntry>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn find<K: PartialEq + 'static>(&self, function: TypeId, threads: i64, key: &K) -> Option<Arc<Loaded>> {
        let mut all = self.lock();
        let at = all.iter().rposition(|entry| {
            (entry.function, entry.threads) == (function, threads) && entry.key.downcast_ref() == Some(key)
        })?;
        all[at..].rotate_left(1);
        all.last().map(|entry| entry.loaded.clone())
    }

    /// Adds an entry, and returns the one that it evicts, if any. Unloading a kernel waits for the device, so
    /// the caller drops that entry outside the lock.
    fn insert(&self, entry: CacheEntry) -> Option<CacheEntry> {
        let mut all = self.lock();
        all.push(entry);
        (all.len() > CACHE_CAPACITY).then(|| all.remove(0))
    }
}

impl Cuda {
    /// Captures a kernel as [`capture`](Cuda::capture) does, but returns the same kernel again for the same
    /// `key`, `threads` and type of `function`. A function can thus launch a kernel of its own without
    /// storing it anywhere.
    ///
    /// `key` must hold every host value that `function` depends on, because those become constants in the
    /// kernel. Use `()` if there are none, `to_bits()` for a float, and a [`Fingerprint`] for a closure. The
    /// 256 most recently used kernels stay loaded.
    pub fn capture_once<F: KernelFn<A> + 'static, A>(
        &self,
        key: impl Eq + Send + 'static,
        threads: impl TryInto<i64>,
        function: F,
    ) -> Result<Kernel<F::Signature>> {
        if size_of_val(&key) == 0 && size_of::<F>() > 0 {
            refuse!(
                InvalidInput,
                "this function holds host values or is a function pointer, so its type does not say which kernel \
                 it is; give `capture_once` a key that does"
            );
        }
        let (id, threads) = (TypeId::of::<F>(), count(threads));
        if let Some(loaded) = self.kernels().find(id, threads, &key) {
            return Ok(Kernel::new(self, loaded));
        }
        let kernel = self.capture(threads, function)?;
        self.kernels().insert(CacheEntry {
            function: id,
            threads,
            key: Box::new(key),
            loaded: kernel.loaded.clone(),
        });
        Ok(kernel)
    }
}

/// A key for [`Cuda::capture_once`] that identifies a kernel function by the code it records, including the
/// host values that it captures.
///
/// Taking a fingerprint runs the function as a capture does, but on the calling thread, and generates no
/// code. For a small function that takes a few microseconds.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Fingerprint(Vec<u8>);

impl Fingerprint {
    /// Returns the fingerprint of `function` for blocks of `threads` threads.
    pub fn of<A>(threads: u32, function: impl KernelFn<A>) -> Result<Fingerprint> {
        let kernel = function.record_to(Purpose::Compare, block_size(threads.into())?);
        let kernel = kernel.map_err(|fault| Error::new(ErrorKind::Capture, fault.to_string()))?;
        Ok(Fingerprint(kernel.fingerprint()))
    }
}

impl fmt::Debug for Fingerprint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Fingerprint").finish_non_exhaustive()
    }
}

/// Returns the kernels that [`Cuda::capture_once`] has cached, the most recently used last.
#[cfg(feature = "test-hooks")]
pub fn kept_kernels(cuda: &Cuda) -> Vec<(Arc<pitchstone_codegen::Program>, Option<super::Resources>)> {
    let describe = |CacheEntry { loaded, .. }: &CacheEntry| (loaded.program.clone(), loaded.resources);
    cuda.kernels().lock().iter().map(describe).collect()
}
