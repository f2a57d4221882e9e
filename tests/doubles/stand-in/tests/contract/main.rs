//! Tests of the stand-in driver through its C entry points. Each plants a mistake that must be caught, beside
//! the correct calls that must pass.

#![cfg(target_os = "linux")]

mod capture;
mod kernels;
mod machines;
mod memory;
mod nccl;
mod ordering;

use libloading::Library;
use pitchstone_stand_in::{Pose, StandIn};

const INVALID_VALUE: u32 = 1;
const NOT_READY: u32 = 600;
const NOT_SUPPORTED: u32 = 801;

const PINNED: u64 = 1;
const MANAGED: u64 = 2;

/// A `CUmemLocation`, by value.
const fn location(kind: u32, id: i32) -> u64 {
    kind as u64 | (id as u32 as u64) << 32
}
const HOST: u64 = location(2, 0);

const fn device(ordinal: i32) -> u64 {
    location(1, ordinal)
}

const fn node(id: i32) -> u64 {
    location(3, id)
}

fn at<T: ?Sized>(value: *const T) -> u64 {
    value.cast::<u8>().expose_provenance() as u64
}

struct Cuda {
    library: Library,
    driver: StandIn,
}

impl Cuda {
    /// A driver on which nothing has been called.
    fn load(driver: StandIn) -> Cuda {
        // SAFETY: it is loaded already.
        Cuda { library: unsafe { Library::new(driver.path()) }.unwrap(), driver }
    }

    /// A driver with device 0's context current.
    fn new(pose: Pose) -> Cuda {
        let cuda = Cuda::load(StandIn::new(pose));
        cuda.ok("cuInit", &[0]);
        cuda.enter(0);
        cuda
    }

    fn enter(&self, device: u64) -> u64 {
        let context = self.make("cuDevicePrimaryCtxRetain", &[device]);
        self.ok("cuCtxSetCurrent", &[context]);
        context
    }

    fn call(&self, name: &str, arguments: &[u64]) -> u32 {
        type Any = unsafe extern "C" fn(u64, u64, u64, u64, u64, u64, u64, u64, u64, u64, u64) -> u32;
        let [a, b, c, d, e, f, g, h, i, j, k] =
            std::array::from_fn(|n| arguments.get(n).copied().unwrap_or(0));
        // SAFETY: on 64-bit Linux every parameter of the driver's takes one word, and spare words are
        // ignored. The tests pass valid host pointers.
        unsafe { self.library.get::<Any>(name).unwrap()(a, b, c, d, e, f, g, h, i, j, k) }
    }

    #[track_caller]
    fn ok(&self, name: &str, arguments: &[u64]) {
        assert_eq!(self.call(name, arguments), 0, "{name}: {:?}", self.driver.violations());
    }

    /// For a call whose first parameter receives its result.
    fn try_make(&self, name: &str, arguments: &[u64]) -> Result<u64, u32> {
        let mut result = 0u64;
        match self.call(name, &[&[at(&raw mut result)], arguments].concat()) {
            0 => Ok(result),
            code => Err(code),
        }
    }

    #[track_caller]
    fn make(&self, name: &str, arguments: &[u64]) -> u64 {
        let result = self.try_make(name, arguments);
        assert!(result.is_ok(), "{name}: {result:?}, {:?}", self.driver.violations());
        result.unwrap()
    }

    /// Asserts that the call fails as a violation that says `words`, and gives its code.
    #[track_caller]
    fn refuses(&self, name: &str, arguments: &[u64], words: &str) -> u32 {
        let code = self.call(name, arguments);
        let violations = self.driver.violations();
        assert!(
            code != 0 && matches!(&violations[..], [one] if one.contains(words)),
            "{name}: {code}, {violations:?}"
        );
        code
    }

    #[track_caller]
    fn refuses_to_make(&self, name: &str, arguments: &[u64], words: &str) -> u32 {
        let mut result = 0u64;
        self.refuses(name, &[&[at(&raw mut result)], arguments].concat(), words)
    }

    fn stream(&self) -> u64 {
        self.make("cuStreamCreate", &[1])
    }

    fn allocate(&self, bytes: u64) -> u64 {
        self.make("cuMemAlloc_v2", &[bytes])
    }

    fn pool(&self, allocation_type: u64, location: u64) -> u64 {
        self.make("cuMemPoolCreate", &[at(&props(allocation_type, location))])
    }

    /// Orders `later`'s next work after all of `earlier`'s.
    fn order(&self, earlier: u64, later: u64) {
        let event = self.make("cuEventCreate", &[2]);
        self.ok("cuEventRecord", &[event, earlier]);
        self.ok("cuStreamWaitEvent", &[later, event, 0]);
        self.ok("cuEventDestroy_v2", &[event]);
    }

    /// One word, as `stream` sees it.
    fn read(&self, address: u64, stream: u64) -> u32 {
        let mut word = 0u32;
        self.ok("cuMemcpyDtoHAsync_v2", &[at(&raw mut word), address, 4, stream]);
        self.ok("cuStreamSynchronize", &[stream]);
        word
    }
}

/// A `CUmemPoolProps`.
fn props(allocation_type: u64, location: u64) -> [u64; 11] {
    [allocation_type, location, 0, 0, 0, 0, 0, 0, 0, 0, 0]
}
