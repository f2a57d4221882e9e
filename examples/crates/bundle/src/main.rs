//! A program that needs CUDA's driver and no compiler: its build script has compiled its kernels.

#![forbid(unsafe_code)]

use kernels::Item;
use pitchstone::algorithms::sum;
use pitchstone::aot::include_bundle;
use pitchstone::prelude::*;

fn main() -> pitchstone::Result<()> {
    let cuda = Cuda::builder().bundle(&include_bundle!("kernels")?).build()?;
    let costs = cuda.capture(kernels::THREADS, kernels::costs)?;

    let prices = cuda.copy_in(&[5, 70])?;
    let items = cuda.copy_in(&[Item { kind: 1, count: 2 }, Item { kind: 0, count: 3 }])?;
    let total = sum(&costs.call((&prices, &items))?)?;
    println!("the total is {total}");
    assert_eq!(total, 2 * 70 + 3 * 5);

    let unknown = cuda.copy_in(&[Item { kind: 9, count: 1 }])?;
    let error = costs.call((&prices, &unknown))?.copy_out().unwrap_err().to_string();
    println!("with an unknown kind: {error}");
    assert!(error.contains("lib.rs:16:") && error.ends_with("the len is 2 but the index is 9"));
    Ok(())
}
