//! Random test data on the host, which `PITCHSTONE_SEED` makes repeatable.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::{Mutex, OnceLock, PoisonError};

use pitchstone_codegen::ir::{self, Field, Type};
use pitchstone_dsl::Element;
use pitchstone_dsl::element::declared::{Meaning, meanings};
use rand::rngs::Xoshiro256PlusPlus;
use rand::{Rng, RngExt, SeedableRng};

thread_local!(static GENERATOR: RefCell<Xoshiro256PlusPlus> = RefCell::new(generator()));

/// Returns the seed that [`random_vec`] uses in this process. Set `PITCHSTONE_SEED` to it to get the same
/// data again.
///
/// # Panics
///
/// If `PITCHSTONE_SEED` is not a number. [`Cuda::new`](crate::prelude::Cuda::new) returns that as an error.
pub fn random_seed() -> u64 {
    static SEED: OnceLock<u64> = OnceLock::new();
    *SEED.get_or_init(|| match pitchstone_runtime::__private::random_seed() {
        Ok(seed) => seed.unwrap_or_else(rand::random),
        Err(error) => panic!("{error}"),
    })
}

/// Creates the current thread's generator. It is seeded from the thread's name, so a test gets the same
/// numbers whichever other tests run beside it. Threads with the same name are told apart by a count.
fn generator() -> Xoshiro256PlusPlus {
    static THREADS_BY_NAME: Mutex<BTreeMap<String, u64>> = Mutex::new(BTreeMap::new());
    let (seed, name) = (random_seed(), std::thread::current().name().unwrap_or_default().to_owned());
    let mut hasher = DefaultHasher::new();
    (seed, &name).hash(&mut hasher);
    let mut threads_by_name = THREADS_BY_NAME.lock().unwrap_or_else(PoisonError::into_inner);
    threads_by_name.entry(name).and_modify(|count| *count += 1).or_default().hash(&mut hasher);
    Xoshiro256PlusPlus::seed_from_u64(hasher.finish())
}

/// Returns the bits of one random scalar.
fn scalar(generator: &mut Xoshiro256PlusPlus, ty: Type, meaning: Meaning) -> u64 {
    let digits = match ty {
        _ if meaning == Meaning::Char => return generator.random::<char>().into(),
        _ if let Meaning::Tag(variants) = meaning => return generator.random_range(0..variants.count as u64),
        Type::BF16 => 8,
        Type::F16 => 11,
        Type::F32 => f32::MANTISSA_DIGITS,
        Type::F64 => f64::MANTISSA_DIGITS,
        _ => return generator.next_u64() & ty.mask(),
    };
    // The fraction has no more bits than the type's significand, so the cast cannot round it up to 1.
    let fraction = (generator.next_u64() >> (64 - digits)) as f64 / (1u64 << digits) as f64;
    ir::cast(fraction.into(), ty).bits()
}

/// Returns `len` random elements. Integers and `char`s are uniform over their whole range, floats are uniform
/// in `0.0..1.0`, and the variants of an enum are equally likely.
///
/// Every run gets different numbers, unless `PITCHSTONE_SEED` is set; see [`random_seed`].
#[doc(alias = "mkRandomVec")]
pub fn random_vec<T: Element>(len: usize) -> Vec<T> {
    let meanings: Vec<Meaning> = meanings::<T>().into_iter().map(|(_, meaning)| meaning).collect();
    GENERATOR.with_borrow_mut(|generator| {
        let element = |_| {
            let mut next = 0;
            T::__from_scalars(0, &mut |Field { ty, .. }| {
                next += 1;
                scalar(generator, ty, meanings[next - 1])
            })
        };
        (0..len).map(element).collect()
    })
}
