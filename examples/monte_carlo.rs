//! Prices a European call option by Monte Carlo, and compares that with the Black-Scholes formula: `cargo run
//! --example monte_carlo [PATHS]`.

use std::error::Error;

use pitchstone::prelude::*;
use pitchstone::rng::Philox;

const SPOT: f32 = 100.0;
const STRIKE: f32 = 105.0;
const RATE: f32 = 0.03;
const VOLATILITY: f32 = 0.2;

/// The number of time steps in the year before the option expires.
const STEPS: u32 = 12;

/// Simulates one path of the share's price, and returns the discounted payoff. Each path has its own stream
/// of random numbers, so no generator's state is kept in memory.
#[kernel(host)]
fn payoff(seed: u64, path: usize) -> f32 {
    let (mut philox, step) = (Philox::new(seed, path as u64), 1.0 / STEPS as f32);
    let mut growth = 0.0f32;
    for _ in 0..STEPS {
        growth += (RATE - VOLATILITY * VOLATILITY / 2.0) * step + VOLATILITY * step.sqrt() * philox.normal();
    }
    (SPOT * growth.exp() - STRIKE).max(0.0) * (-RATE).exp()
}

/// Sums the payoffs and their squares, for the mean and the standard error.
#[kernel]
fn moments(seed: u64, paths: usize) -> Push<(f64, f64)> {
    Pull::from_fn(paths, |path| payoff(seed, path) as f64).map(|x| (x, x * x)).grid_sum()
}

fn black_scholes() -> f64 {
    let [spot, strike, rate, volatility] = [SPOT, STRIKE, RATE, VOLATILITY].map(f64::from);
    // The normal distribution function, integrated by the midpoint rule from 0 to `x`.
    let density = |x: f64| (-x * x / 2.0).exp() / std::f64::consts::TAU.sqrt();
    let normal = |x: f64| {
        0.5 + (0..1000).map(|i| density((f64::from(i) + 0.5) * x / 1000.0) * x / 1000.0).sum::<f64>()
    };
    let d = ((spot / strike).ln() + rate) / volatility + volatility / 2.0;
    spot * normal(d) - strike * (-rate).exp() * normal(d - volatility)
}

fn main() -> Result<(), Box<dyn Error>> {
    let paths: usize = std::env::args().nth(1).map_or(Ok(20_000), |paths| paths.parse())?;
    let (cuda, seed) = (Cuda::new()?, 2011);
    let (sum, squares) = cuda.capture(256, moments)?.call((seed, paths))?.copy_out()?[0];
    let price = sum / paths as f64;
    let error = ((squares / paths as f64 - price * price) / paths as f64).sqrt();
    println!(
        "{paths} paths give {price:.3}, with a standard error of {error:.3}; the formula gives {:.3}",
        black_scholes()
    );

    if paths >= 1000 {
        assert!((price - black_scholes()).abs() < 5.0 * error);
    }
    if paths <= 1_000_000 {
        let on_host: f64 = (0..paths).map(|path| f64::from(payoff(seed, path))).sum();
        assert!((sum - on_host).abs() <= 1e-4 * on_host + 1e-3);
    }
    Ok(())
}
