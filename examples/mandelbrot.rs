//! Obsidian's Mandelbrot set, as a PNG: `cargo run --example mandelbrot [PATH] [SIZE]`.
//!
//! Without a path it writes to the temporary folder.

use std::error::Error;
use std::path::PathBuf;
use std::{env, fs};

use pitchstone::prelude::*;

const LIMIT: u32 = 512;

#[kernel]
fn shade(re: f32, im: f32) -> u8 {
    let (mut x, mut y, mut count) = (0.0, 0.0, 1);
    while x * x + y * y < 4.0 && count < LIMIT {
        (x, y) = (x * x - y * y + re, 2.0 * x * y + im);
        count += 1;
    }
    (count % 16 * 16) as u8
}

/// Draws the set, with a block for each row and a thread for each pixel.
#[kernel]
fn mandelbrot(size: usize) -> Push<u8> {
    let steps = Pull::from_fn(size, |i| i as f32 / size as f32);
    steps.per_block(|down| steps.map(|across| shade(-2.0 + 3.2 * across, 1.2 - 2.4 * down)))
}

fn shade_on_host(re: f32, im: f32) -> u8 {
    let orbit =
        std::iter::successors(Some((0.0, 0.0)), |(x, y)| Some((x * x - y * y + re, 2.0 * x * y + im)));
    let count = 1 + orbit.take(LIMIT as usize - 1).take_while(|(x, y)| x * x + y * y < 4.0).count();
    (count % 16 * 16) as u8
}

fn main() -> Result<(), Box<dyn Error>> {
    let path = env::args_os().nth(1).map_or_else(|| env::temp_dir().join("mandelbrot.png"), PathBuf::from);
    let size: u16 = env::args().nth(2).map_or(Ok(128), |size| size.parse())?;

    let cuda = Cuda::new()?;
    let pixels = cuda.capture(64, mandelbrot)?.call((usize::from(size),))?.copy_out()?;

    // A kernel rounds as Rust does, so even the chaotic edge agrees pixel for pixel.
    let steps = || (0..size).map(|i| f32::from(i) / f32::from(size));
    let row = |down: f32| steps().map(move |across| shade_on_host(-2.0 + 3.2 * across, 1.2 - 2.4 * down));
    assert!(steps().flat_map(row).eq(pixels.iter().copied()), "the host draws another picture");

    let mut file = Vec::new();
    let mut writer = png::Encoder::new(&mut file, size.into(), size.into()).write_header()?;
    writer.write_image_data(&pixels)?;
    writer.finish()?;
    fs::write(&path, file).map_err(|error| format!("could not write {}: {error}", path.display()))?;
    println!("wrote {size} x {size} pixels to {}", path.display());
    Ok(())
}
