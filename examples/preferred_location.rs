//! Pools of managed (unified) memory with different preferred locations. The same kernel works on all of
//! them.
//!
//! `cargo run --example preferred_location -- host_numa:0` tries only the location that you name.

use pitchstone::prelude::*;

#[kernel]
fn squares(xs: Pull<u32>) -> Push<u32> {
    xs.map(|x| x * x).push()
}

fn main() -> pitchstone::Result<()> {
    let cuda = Cuda::new()?;
    let squares = cuda.capture(256, squares)?;
    let here = Location::Device(cuda.properties().ordinal);
    let choices = match std::env::args().nth(1) {
        Some(text) => vec![text.parse::<Location>()?.into()],
        None => vec![
            ManagedPoolOptions::new(),
            here.into(),
            ManagedPoolOptions::new().preferred_location(-1),
            // With no number, this is the node nearest the device.
            ManagedPoolOptions::new().preferred_location_type(LocationType::HostNuma),
        ],
    };

    let data: Vec<u32> = (0..50_000).collect();
    for options in choices {
        let pool = cuda.managed_pool(options)?;
        let (xs, mut out) = (pool.copy_in(&data)?, pool.vector(data.len())?);
        launch!(out <== squares <> xs)?;

        // The host reads managed memory in place, once the kernel has ended.
        assert!(out.as_slice()?.iter().zip(&data).all(|(&square, &x)| square == x * x));
        let place = pool.preferred_location().map_or("nowhere".into(), |location| location.to_string());
        println!("a pool that prefers {place}: right, with {} KiB in use", pool.stats()?.used >> 10);
    }
    Ok(())
}
