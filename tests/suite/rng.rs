//! Checks `Philox` against a published test vector, and against the moments of its distributions.

use pitchstone::prelude::*;
use pitchstone::rng::Philox;
use rand::{Rng, RngExt, SeedableRng};

/// The expected words are Random123's first known-answer test for Philox4x32-10, with a zero counter and a
/// zero key.
#[test]
fn the_first_words_are_the_published_ones() {
    let mut philox = Philox::new(0, 0);
    assert_eq!([philox.next_u32(), philox.next_u32()], [0x6627_e8d5, 0xe169_c58d]);
    assert_eq!(philox.next_u64(), 0x9b00_dbd8_bc57_ac4c);
    let mut bytes = [0; 5];
    Philox::from_seed([0; 16]).fill_bytes(&mut bytes);
    assert_eq!(bytes, [0xd5, 0xe8, 0x27, 0x66, 0x8d]);
    assert_eq!(Philox::new(0, 0).random::<u32>(), 0x6627_e8d5);
}

#[test]
fn generators_in_a_vector_go_on_as_the_hosts_do() -> pitchstone::Result<()> {
    let cuda = Cuda::new()?;
    let draw = kernel_fn!(|states: Mutable<Philox>| Pull::indices(states.len()).per_thread(|i| {
        let mut philox = states[i];
        for _ in 0..i % 5 {
            philox.next_u32();
        }
        let drawn = (philox.next_u64(), philox.uniform(), philox.normal());
        states[i] = philox;
        drawn
    }));
    let mut host: Vec<Philox> = (0..100).map(|i| Philox::new(u64::MAX - 5, i << 30)).collect();
    let (draw, mut states) = (cuda.capture(64, draw)?, cuda.copy_in(&host)?);
    for _ in 0..2 {
        for (i, (word, uniform, normal)) in draw.call((&mut states,))?.copy_out()?.into_iter().enumerate() {
            (0..i % 5).for_each(|_| _ = host[i].next_u32());
            assert_eq!((word, uniform), (host[i].next_u64(), host[i].uniform()));
            assert!((normal - host[i].normal()).abs() < 1e-5);
        }
    }
    assert_eq!(states.copy_out()?, host);
    Ok(())
}

/// Each sample moment must be within five standard errors of the true moment.
#[test]
fn the_distributions_have_their_moments() {
    const DRAWS: usize = 100_000;
    let moments = |draw: fn(&mut Philox) -> f32| {
        let mut philox = Philox::new(1, 2);
        let xs: Vec<f64> = (0..DRAWS).map(|_| draw(&mut philox).into()).collect();
        [1, 2, 4].map(|power| xs.iter().map(|x| x.powi(power)).sum::<f64>() / DRAWS as f64)
    };
    let near = |got: [f64; 3], expected: [(f64, f64); 3]| {
        let within = |(got, (mean, deviation)): (f64, (f64, f64))| {
            (got - mean).abs() < 5.0 * deviation / (DRAWS as f64).sqrt()
        };
        assert!(got.into_iter().zip(expected).all(within), "{got:?}");
    };
    near(moments(Philox::uniform), [(0.5, 0.29), (1.0 / 3.0, 0.3), (0.2, 0.27)]);
    near(moments(Philox::normal), [(0.0, 1.0), (1.0, 1.42), (3.0, 9.8)]);
}
