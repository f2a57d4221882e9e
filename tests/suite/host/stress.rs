//! A randomised stress test. Eight threads share streams, pools and vectors, and check each vector against a
//! copy on the host.

use std::sync::Mutex;

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

use super::*;

const THREADS: u64 = 8;
const OPERATIONS: u64 = 100_000;
const LEN: usize = 24;

/// A vector and its expected contents, or `None` if a panic has poisoned it.
type Tracked = (CUDAVector<u32>, Option<Vec<u32>>);

struct World {
    cuda: Cuda,
    streams: Vec<Stream>,
    pools: Vec<Pool>,
    add: Add,
    look_up: LookUp,
    /// A vector that every thread reads, on every stream.
    constant: CUDAVector<u32>,
    /// The slots through which threads exchange vectors that still have work queued.
    exchange: Mutex<Vec<Tracked>>,
}

/// Retries `wait` until it stops reporting the panics of other launches on the same streams.
fn patiently<T>(mut wait: impl FnMut() -> Result<T>) -> Result<T> {
    loop {
        match wait() {
            Err(error) if error.to_string().starts_with("kernel `look_up") => {}
            outcome => return outcome,
        }
    }
}

fn check((vector, expected): &Tracked) {
    let got = patiently(|| vector.copy_out());
    assert_eq!(got.map_err(|error| error.kind()), expected.clone().ok_or(ErrorKind::Panic));
}

impl World {
    fn step(&self, random: &mut Xoshiro256PlusPlus, held: &mut [Tracked; 4]) -> Result<()> {
        let (first, value) = (random.random_range(0..4), random.random::<u32>());
        let [to, from] = held.get_disjoint_mut([first, (first + random.random_range(1..4)) % 4]).unwrap();
        let pool = &self.pools[random.random_range(0..self.pools.len())];
        match random.random_range(0..100) {
            0..15 => *to = (pool.filled(LEN, value)?, Some(vec![value; LEN])),
            15..20 => {
                let data: Vec<u32> = (0..LEN).map(|_| random.random()).collect();
                *to = (pool.copy_in(&data)?, Some(data));
            }
            20..30 => {
                let at = random.random_range(1..LEN);
                to.0.slice_mut(at..)?.fill(value)?;
                to.1.iter_mut().for_each(|model| model[at..].fill(value));
            }
            30..45 => {
                to.0.copy_from_async(&from.0)?;
                to.1.clone_from(&from.1);
            }
            45..60 => {
                launch!(to.0 <== self.add <> value <> from.0)?;
                to.1 = from.1.as_ref().map(|model| plus(value, model));
            }
            60..65 => *to = (self.add.call((value, &self.constant))?, Some(vec![value.wrapping_add(1); LEN])),
            65..72 => {
                // One index in seven is out of bounds, and panics.
                let index = random.random_range(0..LEN + 4);
                launch!(to.0 <== self.look_up <> from.0 <> pool.filled(LEN, index as u32)?)?;
                to.1 = from.1.as_ref().and_then(|model| Some(vec![*model.get(index)?; LEN]));
            }
            72..74 => {
                let graph = self
                    .cuda
                    .record(|| launch!(to.0 <== self.add <> 1 <> self.add.call((value, &from.0))?))?;
                graph.launch()?;
                to.1 = from.1.as_ref().map(|model| plus(value.wrapping_add(1), model));
            }
            74..76 => {
                let mut staged = self.cuda.host_vector(LEN, Placement::Local)?;
                staged.as_mut_slice()?.fill(value);
                self.cuda.stream()?.run(|| to.0.copy_from_async(&staged))?;
                to.1 = Some(vec![value; LEN]);
            }
            76..88 => {
                let mut exchange = self.exchange.lock().unwrap();
                let place = random.random_range(0..exchange.len());
                std::mem::swap(to, &mut exchange[place]);
            }
            88 => pool.trim(0)?,
            _ => check(to),
        }
        Ok(())
    }

    fn zeros(&self) -> Tracked {
        (self.cuda.vector(LEN).unwrap(), Some(vec![0; LEN]))
    }

    fn work(&self, seed: u64) -> Result<()> {
        let (mut random, mut held) =
            (Xoshiro256PlusPlus::seed_from_u64(seed), [(); 4].map(|()| self.zeros()));
        for _ in 0..OPERATIONS / THREADS {
            let stream = &self.streams[random.random_range(0..self.streams.len())];
            stream.run(|| self.step(&mut random, &mut held))?;
        }
        held.iter().for_each(check);
        Ok(())
    }
}

#[test]
fn eight_threads_end_with_right_values_and_nothing_live() -> Result<()> {
    let (cuda, seed) = (Cuda::new()?, random_seed());
    println!("PITCHSTONE_SEED={seed}");
    let own_pool = cuda.host_vector::<u8>(0, Placement::Local)?.pool().clone();
    let pools = vec![cuda.pool(), cuda.device_pool()?, cuda.pinned_pool(Location::Host)?, own_pool];
    let world = World {
        streams: vec![cuda.default_stream(), cuda.stream()?, cuda.stream()?, cuda.stream()?],
        pools: pools.clone(),
        add: cuda.capture(64, add)?,
        look_up: cuda.capture(64, look_up)?,
        constant: cuda.filled(LEN, 1)?,
        exchange: Mutex::default(),
        cuda: cuda.clone(),
    };
    world.exchange.lock().unwrap().extend((0..6).map(|_| world.zeros()));
    std::thread::scope(|scope| {
        let world = &world;
        let threads: Vec<_> = (0..THREADS).map(|i| scope.spawn(move || world.work(seed ^ i))).collect();
        threads.into_iter().try_for_each(|thread| thread.join().unwrap())
    })?;
    world.exchange.lock().unwrap().iter().for_each(check);

    drop(world);
    patiently(|| cuda.sync())?;
    for pool in pools {
        assert_eq!(pool.stats()?.used, 0, "{pool:?}");
    }
    Ok(())
}
